//! The stream of a view. A2UI's stream is the same stream in another [`Encoding`].

use std::sync::Arc;

use axum::{
    extract::{Path, Request, State},
    routing::get,
};
use http::Method;
use loom_api::{
    Action, Api, Caller, Result,
    operations::{ViewFrame, ViewReader},
};
use loom_engine::notify::Delta;
use serde::Deserialize;

use super::{
    error::HttpResult,
    json::parse_query,
    openapi::{Access, RouteInfo},
    routes::{CustomRoute, EVENT_STREAM},
    server::Server,
    streams::{Feed, FeedPage, HEARTBEAT, Subscription, message},
};

pub(super) fn routes() -> Vec<CustomRoute> {
    vec![CustomRoute {
        info: RouteInfo {
            method: Method::GET,
            path: "/v1/views/{name}/stream",
            access: Access::Scoped(Some(Action::Watch)),
            media_type: EVENT_STREAM,
            summary: "Streams a view's whole frame each time it changes, and the progress that the view shows. Give the execution as `?execution=`.",
        },
        handler: get(stream),
    }]
}

/// How a view's stream is written. Each method returns server-sent events, and may return none.
pub(super) trait Encoding: Send + 'static {
    /// Called with the first frame, and then with each frame that differs from the last.
    fn frame(&mut self, frame: &ViewFrame) -> String;

    /// Called with the progress that a `stream` component of the last frame shows.
    fn progress(&mut self, delta: &Delta) -> String;
}

/// Sends frames and progress as they are.
struct Plain;

impl Encoding for Plain {
    fn frame(&mut self, frame: &ViewFrame) -> String {
        message(None, None, frame)
    }

    fn progress(&mut self, delta: &Delta) -> String {
        message(Some("progress"), None, delta)
    }
}

async fn stream(State(server): State<Arc<Server>>, Path(name): Path<String>, request: Request) -> HttpResult {
    open(server, name, request, Plain).await
}

/// Streams the view `name` of the execution in the request's query.
pub(super) async fn open(
    server: Arc<Server>,
    name: String,
    request: Request,
    encoding: impl Encoding,
) -> HttpResult {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Query {
        execution: Option<String>,
    }

    let Query { execution } = parse_query(request.uri())?;
    let caller: &Caller = request.extensions().get().expect("`require_token` adds the caller");
    let mut reader = ViewReader::new(name, execution.clone());
    // The first frame is drawn before the response begins, so that an error gets its status.
    let unsent = server.api.read_view(caller, &mut reader).await?;
    let awaits_entity = reader.awaits_entity();
    let followed = execution.filter(|_| !awaits_entity);
    let subscription = Subscription::open(server, followed.as_deref(), request).await?;
    let feed = ViewFeed { reader, encoding, unsent, last_sent: None, awaits_entity, must_pause: false };
    Ok(subscription.respond(feed))
}

struct ViewFeed<E> {
    reader: ViewReader,
    encoding: E,
    unsent: Option<ViewFrame>,
    last_sent: Option<ViewFrame>,
    /// True if the stream was opened on an entity that did not exist. Such a stream polls, and gets no progress.
    awaits_entity: bool,
    /// True if the next page must be empty, which makes the subscription wait.
    must_pause: bool,
}

impl<E: Encoding> ViewFeed<E> {
    /// Returns the next page, unless it takes a read of the store.
    fn ready_page(&mut self) -> Option<FeedPage> {
        if std::mem::take(&mut self.must_pause) {
            return Some(FeedPage::default());
        }
        let frame = self.unsent.take()?;
        let mut text = self.encoding.frame(&frame);
        let is_last = frame.ended;
        if is_last {
            text += &message(Some("end"), None, &serde_json::json!({"executionId": frame.execution_id}));
        }
        // Under load a total changes all the time, so its queries would otherwise run back to back.
        self.must_pause = frame.execution_id.is_none();
        self.last_sent = Some(frame);
        Some(FeedPage { text, is_last })
    }
}

impl<E: Encoding> Feed for ViewFeed<E> {
    const KEEPS_ORDER: bool = true;

    async fn read(&mut self, api: &Api, caller: &Caller) -> Result<FeedPage> {
        if let Some(page) = self.ready_page() {
            return Ok(page);
        }
        self.unsent = api.read_view(caller, &mut self.reader).await?;
        // A new frame waits for the next page, so that the queued progress comes first. The frame may hold the
        // outcome of that attempt.
        let text = if self.unsent.is_some() { HEARTBEAT.into() } else { String::new() };
        // Closing with no `end` makes the client reconnect, and its new stream follows the entity's commits.
        let is_last = self.awaits_entity && !self.reader.awaits_entity();
        Ok(FeedPage { text, is_last })
    }

    fn progress(&mut self, delta: &Delta) -> String {
        match &self.last_sent {
            Some(frame) if frame.root.shows_progress_of(&delta.step) => self.encoding.progress(delta),
            _ => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use loom_journal::{Digest, Sequence};
    use loom_manifest::view::Drawing;

    use super::*;

    #[test]
    fn only_a_view_across_executions_pauses_after_each_frame() {
        for execution in [None, Some("o")] {
            let frame = ViewFrame {
                name: "v".into(),
                sequence: Sequence(0),
                digest: Digest::of(&[]),
                ended: false,
                root: Drawing::empty().root,
                execution_id: execution.map(Into::into),
            };
            let mut feed = ViewFeed {
                reader: ViewReader::new("v".into(), execution.map(Into::into)),
                encoding: Plain,
                unsent: Some(frame),
                last_sent: None,
                awaits_entity: false,
                must_pause: false,
            };
            assert!(feed.ready_page().unwrap().text.starts_with("data: "));
            if execution.is_none() {
                assert_eq!(feed.ready_page().unwrap().text, "");
            }
            assert!(feed.ready_page().is_none());
        }
    }
}
