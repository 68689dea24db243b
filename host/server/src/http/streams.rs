//! Server-sent events.
//!
//! A stream reads a page of the store when its client is ready for one, and holds nothing open in
//! between. So a client that stalls keeps one page of memory, until it is cut off.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{Path, Request, State},
    response::{IntoResponse, Response},
};
use http::{HeaderMap, header};
use loom_api::{
    Caller, ErrorCode, Result,
    operations::{Events, SurfaceView},
};
use loom_engine::notify::{Delta, Watch};
use loom_journal::{ExecutionId, Json, Sequence, Status, Surfaces};
use serde::{Deserialize, Serialize};
use tokio::{sync::broadcast, time::Instant};

use super::{
    Server,
    guard::{HttpResult, Place},
    routes::query,
};

/// How often a quiet stream shows that it is alive, and any stream's token is checked again.
const HEARTBEAT: Duration = Duration::from_secs(5);

struct Stream {
    server: Arc<Server>,
    caller: Caller,
    headers: HeaderMap,
    watch: Watch,
    /// The next event to read.
    execution: ExecutionId,
    from: Sequence,
    subject: Subject,
    heartbeat: Instant,
    has_ended: bool,
    _place: Place,
}

enum Subject {
    Events(broadcast::Receiver<Delta>),
    /// Its name, the fold so far, and what was last sent.
    Surface(String, Surfaces, Option<SurfaceView>),
}

/// One message. Its JSON is on one line, so no value can end it early.
fn message(kind: Option<&str>, id: Option<String>, data: &impl Serialize) -> String {
    let field =
        |name, value: Option<&str>| value.map(|value| format!("{name}: {value}\n")).unwrap_or_default();
    format!("{}{}data: {}\n\n", field("event", kind), field("id", id.as_deref()), Json::of(data).minified())
}

/// The generation and the sequence, which unlike an execution's id can go in a header.
fn position(execution: &ExecutionId, sequence: Sequence) -> Option<String> {
    Some(format!("{}:{sequence}", execution.split().1.unwrap_or(0)))
}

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

    let from = query::<Query>(&request)?.from.unwrap_or(Sequence(0));
    let mut stream = Stream::new(server, &id, request, |watch| Subject::Events(watch.deltas())).await?;
    stream.from = from;
    if let Some(last) = stream.headers.get("last-event-id") {
        let numbers = last.to_str().ok().and_then(|last| last.split_once(':'));
        let numbers = numbers.and_then(|(generation, sequence)| {
            generation.parse::<u64>().ok().zip(sequence.parse::<u32>().ok())
        });
        let foreign = || ErrorCode::Invalid.with("Last-Event-ID is not an id that this stream gave");
        let (generation, sequence) = numbers.ok_or_else(foreign)?;
        let row = stream
            .server
            .api
            .engine
            .history()
            .locate(&format!("{}~{generation}", stream.execution.chain()))
            .await?;
        if row.tip.0 < sequence.into() {
            return Err(foreign().into());
        }
        (stream.execution, stream.from) = (row.id, Sequence(sequence.into()).next());
    }
    Ok(stream.into_response())
}

pub(super) async fn surface(
    State(server): State<Arc<Server>>,
    Path((id, name)): Path<(String, String)>,
    request: Request,
) -> HttpResult {
    Ok(Stream::new(server, &id, request, |_| Subject::Surface(name, Surfaces::default(), None))
        .await?
        .into_response())
}

impl Stream {
    async fn new(
        server: Arc<Server>,
        id: &str,
        request: Request,
        subject: impl FnOnce(&Watch) -> Subject,
    ) -> Result<Self> {
        let (mut head, _) = request.into_parts();
        let (caller, _place) =
            head.extensions.remove::<Caller>().zip(head.extensions.remove()).expect("it is guarded");
        let execution = server.api.locate(&caller, id).await?.id;
        let (watch, from, heartbeat) =
            (server.api.engine.watch(&execution), Sequence(0), Instant::now() + HEARTBEAT);
        let subject = subject(&watch);
        Ok(Self {
            server,
            caller,
            headers: head.headers,
            watch,
            execution,
            from,
            subject,
            heartbeat,
            has_ended: false,
            _place,
        })
    }

    fn into_response(self) -> Response {
        let pieces = futures_util::stream::unfold(self, |mut stream| async move {
            // A fault ends it with no `end`, and the client comes back.
            let piece = stream.next().await.ok().flatten()?;
            Some((Ok::<_, Infallible>(stream.server.counted(&stream.caller, piece.into()).ok()?), stream))
        });
        let headers = [
            (header::CONTENT_TYPE, "text/event-stream"),
            (header::HeaderName::from_static("x-accel-buffering"), "no"),
        ];
        (headers, Body::from_stream(pieces)).into_response()
    }

    async fn next(&mut self) -> Result<Option<String>> {
        while !self.has_ended && !self.server.api.is_stopping() {
            if self.heartbeat <= Instant::now() {
                self.server.authenticate(&self.headers).await?;
                self.heartbeat = Instant::now() + HEARTBEAT;
                return Ok(Some(":\n\n".into()));
            }
            let piece = self.read().await?;
            if !piece.is_empty() {
                return Ok(Some(piece));
            }
            let news = self.server.api.news(&mut self.watch, self.heartbeat);
            match &mut self.subject {
                Subject::Events(deltas) => tokio::select! {
                    biased;
                    Ok(delta) = deltas.recv() => return Ok(Some(self.progress(Some(delta)))),
                    _ = news => {}
                },
                Subject::Surface(..) => drop(news.await),
            }
        }
        Ok(None)
    }

    /// `first` and the deltas that are waiting, of this chain's own steps.
    fn progress(&mut self, first: Option<Delta>) -> String {
        let Subject::Events(deltas) = &mut self.subject else { return String::new() };
        let waiting = (0..deltas.len()).filter_map(|_| deltas.try_recv().ok());
        let own = first
            .into_iter()
            .chain(waiting)
            .filter(|delta| delta.execution_id.chain() == self.execution.chain());
        own.map(|delta| message(Some("progress"), None, &delta)).collect()
    }

    /// What the store has that the client has not.
    async fn read(&mut self) -> Result<String> {
        let api = self.server.api.clone();
        let (mut piece, next, successor) = match &mut self.subject {
            Subject::Events(_) => {
                let events = Events {
                    id: self.execution.exactly(),
                    from: Some(self.from),
                    archived: Some(true),
                    ..Events::default()
                };
                let page = api.call(&self.caller, events).await?;
                // An attempt's progress comes before its outcome, so any that this page outran goes first.
                let mut piece = self.progress(None);
                piece.extend(
                    page.events.iter().map(|it| message(None, position(&it.execution_id, it.sequence), it)),
                );
                (piece, page.next, page.ended.then_some(page.successor))
            }
            Subject::Surface(name, surfaces, sent) => {
                let row = api.engine.history().locate(&self.execution.exactly()).await?;
                let mut piece = String::new();
                if row.tip >= self.from {
                    api.fold_surfaces(&row, self.from, surfaces).await?;
                    let view = SurfaceView::new(&row, surfaces, name);
                    let is_same = |sent: &SurfaceView| {
                        sent.published == view.published && sent.state.get() == view.state.get()
                    };
                    if !sent.as_ref().is_some_and(is_same) {
                        piece = message(None, position(&row.id, row.tip), &view);
                        *sent = Some(view);
                    }
                }
                let successor =
                    (row.listing.status == Status::Continued && !row.is_imported).then(|| row.id.successor());
                (
                    piece,
                    row.tip.next(),
                    (row.listing.status.is_terminal() || row.is_imported).then_some(successor),
                )
            }
        };
        self.from = next;
        match successor {
            Some(Some(successor)) => {
                (self.execution, self.from) = (successor, Sequence(0));
                // So that the successor is read at once.
                piece += ":\n\n";
            }
            Some(None) => {
                self.has_ended = true;
                piece += &message(Some("end"), None, &serde_json::json!({"executionId": self.execution}));
            }
            None => {}
        }
        Ok(piece)
    }
}
