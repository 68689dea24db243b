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
    streams::{Feed, FeedPage, Subscription, message},
};

/// An empty comment, which clients ignore.
const COMMENT: &str = ":\n\n";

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
    let subscription = Subscription::open(server.clone(), execution.as_deref(), request).await?;
    let mut reader = ViewReader::new(name, execution);
    // The first frame is drawn before the response begins, so that an error gets its status.
    let unsent = server.api.read_view(subscription.caller(), &mut reader).await?;
    Ok(subscription.respond(ViewFeed { reader, encoding, unsent, last_sent: None }))
}

struct ViewFeed<E> {
    reader: ViewReader,
    encoding: E,
    unsent: Option<ViewFrame>,
    last_sent: Option<ViewFrame>,
}

impl<E: Encoding> Feed for ViewFeed<E> {
    const KEEPS_ORDER: bool = true;

    async fn read(&mut self, api: &Api, caller: &Caller) -> Result<FeedPage> {
        let Some(frame) = self.unsent.take() else {
            let frame = api.read_view(caller, &mut self.reader).await?;
            self.unsent =
                frame.filter(|frame| !self.last_sent.as_ref().is_some_and(|sent| looks_same(sent, frame)));
            // A new frame waits for the next page, so that the queued progress comes first. The frame may hold
            // the outcome of that attempt.
            let text = if self.unsent.is_some() { COMMENT.into() } else { String::new() };
            return Ok(FeedPage { text, is_last: false });
        };
        let mut text = self.encoding.frame(&frame);
        let is_last = frame.ended;
        if is_last {
            text += &message(Some("end"), None, &serde_json::json!({"executionId": frame.execution_id}));
        }
        self.last_sent = Some(frame);
        Ok(FeedPage { text, is_last })
    }

    fn progress(&mut self, delta: &Delta) -> String {
        match &self.last_sent {
            Some(frame) if frame.root.shows_progress_of(&delta.step) => self.encoding.progress(delta),
            _ => String::new(),
        }
    }
}

fn looks_same(sent: &ViewFrame, frame: &ViewFrame) -> bool {
    sent.digest == frame.digest && sent.ended == frame.ended && sent.root == frame.root
}
