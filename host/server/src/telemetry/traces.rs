//! Sending spans to a collector, as OTLP over HTTP in its JSON encoding.

use std::time::Duration;

use http::{Request, header};
use http_body_util::Full;
use loom_engine::notify::{Ended, EndedKind};
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};

use super::collector::Collector;
use crate::http_client::{self, HttpClient, describe_error};

/// When this many spans are queued, new ones are dropped. So a slow collector never holds up an execution.
const QUEUE_CAPACITY: usize = 16_384;
const MAX_BATCH: usize = 1024;
/// After a batch that was not full, the exporter waits this long for more spans to gather.
const BATCH_DELAY: Duration = Duration::from_millis(200);
/// The time limit on one request to the collector, and on a flush.
const TIMEOUT: Duration = Duration::from_secs(5);

// The values of OTLP's enums.
const SPAN_KIND_INTERNAL: u8 = 1;
const STATUS_UNSET: u8 = 0;
const STATUS_ERROR: u8 = 2;

/// The handle of the task that sends spans.
pub(super) struct SpanExporter {
    queue: mpsc::Sender<QueueItem>,
}

enum QueueItem {
    Span(Box<Ended>),
    /// Asks for a signal once every span before it has been handled.
    Flush(oneshot::Sender<()>),
}

impl SpanExporter {
    pub(super) fn start(collector: Collector) -> Result<Self, String> {
        let http = http_client::for_url(&collector.url)?;
        let (queue, receiver) = mpsc::channel(QUEUE_CAPACITY);
        tokio::spawn(export(http, collector, receiver));
        Ok(Self { queue })
    }

    /// Queues the span of an execution or a step. An attempt has no span. Returns false if a span was dropped.
    pub(super) fn enqueue(&self, ended: Ended) -> bool {
        if matches!(ended.kind, EndedKind::Attempt { .. }) {
            return true;
        }
        self.queue.try_send(QueueItem::Span(Box::new(ended))).is_ok()
    }

    pub(super) async fn flush(&self) {
        let (done, is_done) = oneshot::channel();
        let flushed = async {
            let _ = self.queue.send(QueueItem::Flush(done)).await;
            let _ = is_done.await;
        };
        let _ = timeout(TIMEOUT, flushed).await;
    }
}

/// Sends the queued spans in batches, until the queue closes. A batch that fails is not sent again.
async fn export(http: HttpClient, collector: Collector, mut queue: mpsc::Receiver<QueueItem>) {
    let mut items = Vec::new();
    while queue.recv_many(&mut items, MAX_BATCH).await > 0 {
        let mut spans = Vec::new();
        let mut flushes = Vec::new();
        for item in items.drain(..) {
            match item {
                QueueItem::Span(ended) => spans.extend(encode_span(&ended)),
                QueueItem::Flush(done) => flushes.push(done),
            }
        }
        let count = spans.len();
        if count > 0
            && let Err(reason) = send_batch(&http, &collector, spans).await
        {
            tracing::warn!("{count} spans did not reach the collector: {reason}");
        }
        for done in flushes {
            let _ = done.send(());
        }
        if count < MAX_BATCH {
            sleep(BATCH_DELAY).await;
        }
    }
}

async fn send_batch(http: &HttpClient, collector: &Collector, spans: Vec<Value>) -> Result<(), String> {
    let body = json!({
        "resourceSpans": [{
            "resource": {"attributes": [attribute("service.name", &*collector.service_name)]},
            "scopeSpans": [{"scope": {"name": "loom"}, "spans": spans}],
        }],
    });
    let mut request = Request::post(&collector.url)
        .header(header::CONTENT_TYPE, "application/json")
        .body(Full::from(body.to_string()))
        .map_err(|error| error.to_string())?;
    request.headers_mut().extend(collector.headers.clone());
    match timeout(TIMEOUT, http.request(request)).await {
        Ok(Ok(response)) if response.status().is_success() => Ok(()),
        Ok(Ok(response)) => Err(format!("it responded with {}", response.status())),
        Ok(Err(error)) => Err(describe_error(&error)),
        Err(_) => Err("the request timed out".into()),
    }
}

/// Returns `None` for an attempt.
fn encode_span(ended: &Ended) -> Option<Value> {
    let mut attributes =
        vec![attribute("loom.execution", &*ended.execution.0), attribute("loom.flow", &*ended.flow)];
    attributes.extend(ended.failure.as_deref().map(|code| attribute("error.type", code)));
    let name = match &ended.kind {
        EndedKind::Execution(status) => {
            attributes.push(attribute("loom.status", status.name()));
            format!("flow {}", ended.flow)
        }
        EndedKind::Step { id, tool, attempts } => {
            attributes.extend([attribute("loom.step", &**id), attribute("loom.attempts", *attempts)]);
            format!("step {tool}")
        }
        EndedKind::Attempt { .. } => return None,
    };
    let (span, parent) = ended.spans();
    Some(json!({
        "traceId": format!("{:032x}", span.trace),
        "spanId": format!("{:016x}", span.span),
        "parentSpanId": parent.map(|parent| format!("{parent:016x}")).unwrap_or_default(),
        "name": name,
        "kind": SPAN_KIND_INTERNAL,
        "startTimeUnixNano": format!("{}000000", ended.started_at),
        "endTimeUnixNano": format!("{}000000", ended.ended_at),
        "attributes": attributes,
        "status": {"code": if ended.failure.is_some() { STATUS_ERROR } else { STATUS_UNSET }},
    }))
}

fn attribute(key: &str, value: impl Into<Value>) -> Value {
    match value.into() {
        Value::Number(number) => json!({"key": key, "value": {"intValue": number.to_string()}}),
        text => json!({"key": key, "value": {"stringValue": text}}),
    }
}
