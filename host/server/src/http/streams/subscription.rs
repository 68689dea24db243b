//! One client's stream.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::Request,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, HeaderName, header};
use loom_api::{Api, Caller, Result, operations::VisibleProgress};
use loom_engine::notify::{Delta, Watch};
use loom_journal::ExecutionId;
use tokio::{
    sync::broadcast,
    time::{Instant, sleep},
};

use super::feed::{Feed, HEARTBEAT};
use crate::http::{capacity::RequestPermit, server::Server};

/// How often a stream sends a heartbeat and checks its token again.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
/// How often a stream reads its feed if it follows no execution.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A long chain may have any number of descendants.
const MAX_REMEMBERED_EXECUTIONS: usize = 256;

/// A request for a stream, which has been authenticated and admitted.
pub(in crate::http) struct Subscription {
    server: Arc<Server>,
    caller: Caller,
    /// The request's headers, from which the token is checked again.
    headers: HeaderMap,
    followed: Option<Followed>,
    next_heartbeat: Instant,
    has_ended: bool,
    _permit: RequestPermit,
}

/// The execution that a stream follows.
struct Followed {
    id: ExecutionId,
    watch: Watch,
    deltas: broadcast::Receiver<Delta>,
    filter: ProgressFilter,
}

/// Decides which deltas a stream passes to its feed.
struct ProgressFilter {
    chain: ExecutionId,
    /// What the caller may see of each execution that has reported progress.
    visible: HashMap<ExecutionId, VisibleProgress>,
}

impl ProgressFilter {
    async fn allows(&mut self, api: &Api, caller: &Caller, delta: &Delta) -> Result<bool> {
        let id = &delta.execution_id;
        // A watch covers a whole family, including the ancestors and the siblings of the chain.
        if id.generation_within(&self.chain).is_none() {
            return Ok(false);
        }
        if !self.visible.contains_key(id) {
            if self.visible.len() == MAX_REMEMBERED_EXECUTIONS {
                self.visible.clear();
            }
            self.visible.insert(id.clone(), api.visible_progress(caller, id).await?);
        }
        Ok(self.visible[id].includes(&delta.step))
    }
}

impl Subscription {
    /// Follows the execution `id`, if the caller may see it. A stream with no execution polls its feed.
    pub(in crate::http) async fn open(
        server: Arc<Server>,
        id: Option<&str>,
        request: Request,
    ) -> Result<Self> {
        let (mut head, _body) = request.into_parts();
        let caller: Caller = head.extensions.remove().expect("`require_token` adds the caller");
        let permit = head.extensions.remove().expect("`require_token` adds the permit");
        let mut followed = None;
        if let Some(id) = id {
            let id = server.api.locate(&caller, id).await?.id;
            let watch = server.api.engine().watch(&id);
            let filter = ProgressFilter { chain: id.chain(), visible: HashMap::new() };
            followed = Some(Followed { id, deltas: watch.deltas(), watch, filter });
        }
        Ok(Self {
            server,
            caller,
            headers: head.headers,
            followed,
            next_heartbeat: Instant::now() + HEARTBEAT_INTERVAL,
            has_ended: false,
            _permit: permit,
        })
    }

    pub(in crate::http) fn caller(&self) -> &Caller {
        &self.caller
    }

    /// The execution that the request's id referred to when the stream was opened.
    pub(in crate::http) fn execution(&self) -> Option<&ExecutionId> {
        self.followed.as_ref().map(|followed| &followed.id)
    }

    /// Returns the response that streams `feed`.
    pub(in crate::http) fn respond(self, feed: impl Feed) -> Response {
        let chunks = futures_util::stream::unfold((self, feed), |(mut stream, mut feed)| async move {
            // An error closes the stream without an `end` message, so the client reconnects.
            let text = stream.next_chunk(&mut feed).await.ok()??;
            let chunk = stream.server.capacity.count_response(&stream.caller, text.into()).ok()?;
            Some((Ok::<_, Infallible>(chunk), (stream, feed)))
        });
        let headers = [
            (header::CONTENT_TYPE, "text/event-stream"),
            (HeaderName::from_static("x-accel-buffering"), "no"),
        ];
        (headers, Body::from_stream(chunks)).into_response()
    }

    /// Waits until there is something to send. Returns `None` once the feed has ended or the node is stopping.
    async fn next_chunk<F: Feed>(&mut self, feed: &mut F) -> Result<Option<String>> {
        while !self.has_ended && !self.server.api.is_stopping() {
            if self.next_heartbeat <= Instant::now() {
                self.server.authenticate(&self.headers).await?;
                self.next_heartbeat = Instant::now() + HEARTBEAT_INTERVAL;
                return Ok(Some(HEARTBEAT.into()));
            }
            let page = feed.read(&self.server.api, &self.caller).await?;
            self.has_ended = page.is_last;
            let mut text = match (F::KEEPS_ORDER, page.is_last) {
                (false, _) => self.drain_progress(feed).await? + &page.text,
                (true, false) => page.text + &self.drain_progress(feed).await?,
                (true, true) => page.text,
            };
            if text.is_empty() && !self.has_ended {
                text = self.wait(feed).await?;
            }
            if !text.is_empty() {
                return Ok(Some(text));
            }
        }
        Ok(None)
    }

    /// Waits until the feed may have something new, or until it has progress to send. Returns that progress.
    async fn wait(&mut self, feed: &mut impl Feed) -> Result<String> {
        let api = &self.server.api;
        let Some(followed) = &mut self.followed else {
            tokio::select! {
                () = sleep(POLL_INTERVAL) => {}
                () = api.stopping() => {}
            }
            return Ok(String::new());
        };
        let mut commit = Box::pin(api.wait_for_commit(&mut followed.watch, self.next_heartbeat));
        let mut text = String::new();
        // Progress that is not sent must not cause a read of the feed.
        while text.is_empty() {
            let delta = tokio::select! {
                biased;
                Ok(delta) = followed.deltas.recv() => delta,
                _ = &mut commit => return Ok(text),
            };
            if followed.filter.allows(api, &self.caller, &delta).await? {
                text = feed.progress(&delta);
            }
        }
        drop(commit);
        Ok(text + &self.drain_progress(feed).await?)
    }

    /// Returns the messages for the queued deltas.
    async fn drain_progress(&mut self, feed: &mut impl Feed) -> Result<String> {
        let mut text = String::new();
        let Some(Followed { deltas, filter, .. }) = &mut self.followed else { return Ok(text) };
        for _ in 0..deltas.len() {
            if let Ok(delta) = deltas.try_recv()
                && filter.allows(&self.server.api, &self.caller, &delta).await?
            {
                text += &feed.progress(&delta);
            }
        }
        Ok(text)
    }
}
