//! Server-sent events: the stream of a chain's events, and the stream of a surface.
//!
//! A stream reads one page from the store when its client is ready for it, and holds nothing open in
//! between. So a stalled client keeps one page in memory, until the client timeout disconnects it.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{Path, Request, State},
    response::{IntoResponse, Response},
};
use http::{HeaderMap, HeaderName, HeaderValue, header};
use loom_api::{
    Api, Caller, ErrorCode, Result,
    operations::{Events, SurfaceView},
    views::StreamPosition,
};
use loom_engine::notify::{Delta, Watch};
use loom_journal::{ExecutionId, Json, Sequence, Surfaces};
use serde::{Deserialize, Serialize};
use tokio::{sync::broadcast, time::Instant};

use super::{capacity::RequestPermit, error::HttpResult, json::parse_query, server::Server};

/// How often a stream sends a heartbeat and checks its token again.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
/// An empty comment, which clients ignore.
const HEARTBEAT: &str = ":\n\n";

pub(super) async fn events(
    State(server): State<Arc<Server>>,
    Path(id): Path<String>,
    request: Request,
) -> HttpResult {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Query {
        from: Option<Sequence>,
    }

    let query: Query = parse_query(request.uri())?;
    let mut stream =
        SseStream::open(server, &id, request, |watch| Feed::Events(EventFeed { deltas: watch.deltas() }))
            .await?;
    if let Some(last_event_id) = stream.headers.get("last-event-id") {
        stream.cursor = cursor_after(&stream.server.api, &stream.cursor.execution, last_event_id).await?;
    } else if let Some(from) = query.from {
        stream.cursor.next = from;
    }
    Ok(stream.into_response())
}

pub(super) async fn surface(
    State(server): State<Arc<Server>>,
    Path((id, name)): Path<(String, String)>,
    request: Request,
) -> HttpResult {
    let feed = SurfaceFeed { name, surfaces: Surfaces::default(), last_sent: None };
    Ok(SseStream::open(server, &id, request, |_| Feed::Surface(feed)).await?.into_response())
}

/// The next event that a stream will read.
struct Cursor {
    execution: ExecutionId,
    next: Sequence,
}

/// Returns where a stream resumes, in the chain that `member` belongs to.
async fn cursor_after(api: &Api, member: &ExecutionId, last_event_id: &HeaderValue) -> Result<Cursor> {
    let invalid = || ErrorCode::Invalid.with("Last-Event-ID is not an id that this stream sent");
    let last = last_event_id.to_str().ok().and_then(StreamPosition::parse).ok_or_else(invalid)?;
    let row = api.engine().history().locate(&last.execution_in(member)).await?;
    if row.tip < last.sequence {
        return Err(invalid());
    }
    Ok(Cursor { execution: row.id, next: last.sequence.next() })
}

/// One client's stream.
struct SseStream {
    server: Arc<Server>,
    caller: Caller,
    /// The request's headers, from which the token is checked again.
    headers: HeaderMap,
    watch: Watch,
    cursor: Cursor,
    feed: Feed,
    next_heartbeat: Instant,
    has_ended: bool,
    _permit: RequestPermit,
}

/// What a stream sends.
enum Feed {
    Events(EventFeed),
    Surface(SurfaceFeed),
}

/// The result of one read of the store.
struct FeedPage {
    /// The messages to send. It is empty if nothing is new.
    text: String,
    next: Sequence,
    has_execution_ended: bool,
    /// The execution that the ended one continued as.
    successor: Option<ExecutionId>,
}

impl SseStream {
    async fn open(
        server: Arc<Server>,
        id: &str,
        request: Request,
        make_feed: impl FnOnce(&Watch) -> Feed,
    ) -> Result<Self> {
        let (mut head, _body) = request.into_parts();
        let caller: Caller = head.extensions.remove().expect("`require_token` adds the caller");
        let permit = head.extensions.remove().expect("`require_token` adds the permit");
        let execution = server.api.locate(&caller, id).await?.id;
        let watch = server.api.engine().watch(&execution);
        Ok(Self {
            server,
            caller,
            headers: head.headers,
            feed: make_feed(&watch),
            watch,
            cursor: Cursor { execution, next: Sequence(0) },
            next_heartbeat: Instant::now() + HEARTBEAT_INTERVAL,
            has_ended: false,
            _permit: permit,
        })
    }

    fn into_response(self) -> Response {
        let chunks = futures_util::stream::unfold(self, |mut stream| async move {
            // An error closes the stream without an `end` message, so the client reconnects.
            let text = stream.next_chunk().await.ok()??;
            let chunk = stream.server.capacity.count_response(&stream.caller, text.into()).ok()?;
            Some((Ok::<_, Infallible>(chunk), stream))
        });
        let headers = [
            (header::CONTENT_TYPE, "text/event-stream"),
            (HeaderName::from_static("x-accel-buffering"), "no"),
        ];
        (headers, Body::from_stream(chunks)).into_response()
    }

    /// Waits until there is something to send. Returns `None` once the chain has ended or the node is stopping.
    async fn next_chunk(&mut self) -> Result<Option<String>> {
        while !self.has_ended && !self.server.api.is_stopping() {
            if self.next_heartbeat <= Instant::now() {
                self.server.authenticate(&self.headers).await?;
                self.next_heartbeat = Instant::now() + HEARTBEAT_INTERVAL;
                return Ok(Some(HEARTBEAT.into()));
            }
            let text = self.read().await?;
            if !text.is_empty() {
                return Ok(Some(text));
            }
            let commit = self.server.api.wait_for_commit(&mut self.watch, self.next_heartbeat);
            match &mut self.feed {
                Feed::Events(feed) => tokio::select! {
                    biased;
                    Ok(delta) = feed.deltas.recv() => {
                        return Ok(Some(feed.drain_progress(Some(delta), &self.cursor.execution)));
                    }
                    _ = commit => {}
                },
                Feed::Surface(_) => {
                    commit.await;
                }
            }
        }
        Ok(None)
    }

    /// Returns the messages for what is new in the store, and advances the cursor past them.
    async fn read(&mut self) -> Result<String> {
        let page = match &mut self.feed {
            Feed::Events(feed) => feed.read(&self.server.api, &self.caller, &self.cursor).await?,
            Feed::Surface(feed) => feed.read(&self.server.api, &self.cursor).await?,
        };
        let mut text = page.text;
        self.cursor.next = page.next;
        if let Some(successor) = page.successor {
            self.cursor = Cursor { execution: successor, next: Sequence(0) };
            // With something to send, the stream does not wait, and so reads the successor at once.
            text += HEARTBEAT;
        } else if page.has_execution_ended {
            self.has_ended = true;
            text += &message(Some("end"), None, &serde_json::json!({"executionId": self.cursor.execution}));
        }
        Ok(text)
    }
}

/// Sends each committed event, and the progress of running tools.
struct EventFeed {
    deltas: broadcast::Receiver<Delta>,
}

impl EventFeed {
    async fn read(&mut self, api: &Api, caller: &Caller, cursor: &Cursor) -> Result<FeedPage> {
        let request = Events {
            id: cursor.execution.with_generation(),
            from: Some(cursor.next),
            archived: Some(true),
            ..Events::default()
        };
        let page = api.call(caller, request).await?;
        // This page may hold an attempt's outcome, and that attempt's progress must be sent before it.
        let mut text = self.drain_progress(None, &cursor.execution);
        for event in &page.events {
            text += &message(None, Some(StreamPosition::of(&event.execution_id, event.sequence)), event);
        }
        Ok(FeedPage { text, next: page.next, has_execution_ended: page.ended, successor: page.successor })
    }

    /// Returns the messages for `first` and for the queued deltas. The watch covers a whole family, so this
    /// keeps only the deltas from the chain of `execution`.
    fn drain_progress(&mut self, first: Option<Delta>, execution: &ExecutionId) -> String {
        let queued = (0..self.deltas.len()).filter_map(|_| self.deltas.try_recv().ok());
        let mut text = String::new();
        for delta in first.into_iter().chain(queued) {
            if delta.execution_id.chain() == execution.chain() {
                text += &message(Some("progress"), None, &delta);
            }
        }
        text
    }
}

/// Sends a surface's whole value each time it changes.
struct SurfaceFeed {
    name: String,
    /// The fold of the events before the cursor.
    surfaces: Surfaces,
    last_sent: Option<SurfaceView>,
}

impl SurfaceFeed {
    async fn read(&mut self, api: &Api, cursor: &Cursor) -> Result<FeedPage> {
        let row = api.engine().history().locate(&cursor.execution.with_generation()).await?;
        let mut text = String::new();
        if row.tip >= cursor.next {
            let view = api.read_surface(&row, &self.name, cursor.next, &mut self.surfaces).await?;
            let is_unchanged = self
                .last_sent
                .as_ref()
                .is_some_and(|sent| sent.published == view.published && sent.state.get() == view.state.get());
            if !is_unchanged {
                text = message(None, Some(StreamPosition::of(&row.id, row.tip)), &view);
                self.last_sent = Some(view);
            }
        }
        Ok(FeedPage {
            text,
            next: row.tip.next(),
            has_execution_ended: row.is_closed(),
            successor: api.engine().history().successor_of(&row).await?,
        })
    }
}

/// Formats one message. Its JSON is on one line, so no value can end the message early.
fn message(event: Option<&str>, id: Option<StreamPosition>, data: &impl Serialize) -> String {
    let event = event.map(|event| format!("event: {event}\n")).unwrap_or_default();
    let id = id.map(|id| format!("id: {id}\n")).unwrap_or_default();
    format!("{event}{id}data: {}\n\n", Json::of(data).minified())
}
