//! Spans, sent to a collector as OTLP over HTTP, in its JSON encoding. They hold names and codes, and no value.

use std::{env, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue, Request, header};
use http_body_util::Full;
use loom_engine::notify::{Ended, EndedKind};
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};

use crate::client::{Http, causes, http_for};

/// A slow collector loses spans, and holds no execution up.
const QUEUE: usize = 16_384;
const BATCH: usize = 1024;
const GATHER: Duration = Duration::from_millis(200);
const TIMEOUT: Duration = Duration::from_secs(5);

/// Where spans go.
#[derive(Clone, Debug)]
pub struct Collector {
    url: String,
    headers: HeaderMap,
    service: String,
}

impl Collector {
    /// The one that OpenTelemetry's standard variables name, if any.
    pub fn from_env() -> Result<Option<Self>, String> {
        let variable = |name: &str| env::var(format!("OTEL_{name}")).ok().filter(|value| !value.is_empty());
        let base = || {
            variable("EXPORTER_OTLP_ENDPOINT").map(|base| format!("{}/v1/traces", base.trim_end_matches('/')))
        };
        let Some(url) = variable("EXPORTER_OTLP_TRACES_ENDPOINT").or_else(base) else { return Ok(None) };
        let header = |pair: &str| {
            let (name, value) = pair.split_once('=')?;
            let value: Vec<_> = percent_encoding::percent_decode_str(value.trim()).collect();
            HeaderName::try_from(name.trim()).ok().zip(HeaderValue::try_from(value).ok())
        };
        let headers = variable("EXPORTER_OTLP_HEADERS").unwrap_or_default();
        let headers: Option<HeaderMap> = headers.split_terminator(',').map(header).collect();
        let headers = headers.ok_or("OTEL_EXPORTER_OTLP_HEADERS is not a list like name=value,name=value")?;
        Ok(Some(Self { url, headers, service: variable("SERVICE_NAME").unwrap_or("loom".into()) }))
    }

    async fn send(&self, http: &Http, spans: Vec<Value>) -> Result<(), String> {
        let resource = json!({"attributes": [attribute("service.name", &*self.service)]});
        let body = json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": "loom"}, "spans": spans}]}]});
        let request = Request::post(&self.url).header(header::CONTENT_TYPE, "application/json");
        let mut request = request.body(Full::from(body.to_string())).map_err(|error| error.to_string())?;
        request.headers_mut().extend(self.headers.clone());
        let answer = timeout(TIMEOUT, http.request(request)).await.map_err(|_| "it did not answer")?;
        let status = answer.map_err(|error| causes(&error))?.status();
        if status.is_success() { Ok(()) } else { Err(format!("it answered {status}")) }
    }
}

enum Item {
    Span(Box<Ended>),
    Flush(oneshot::Sender<()>),
}

pub(super) struct Exporter(mpsc::Sender<Item>);

impl Exporter {
    pub(super) fn start(collector: Collector) -> Result<Self, String> {
        let (http, (sender, mut queue)) = (http_for(&collector.url)?, mpsc::channel(QUEUE));
        tokio::spawn(async move {
            let mut items = Vec::new();
            while queue.recv_many(&mut items, BATCH).await > 0 {
                let (mut spans, mut flushes) = (Vec::new(), Vec::new());
                items.drain(..).for_each(|item| match item {
                    Item::Span(ended) => spans.extend(span(&ended)),
                    Item::Flush(done) => flushes.push(done),
                });
                let count = spans.len();
                if count > 0
                    && let Err(why) = collector.send(&http, spans).await
                {
                    tracing::warn!("{count} spans did not reach the collector: {why}");
                }
                flushes.into_iter().for_each(|done| done.send(()).unwrap_or_default());
                if count < BATCH {
                    sleep(GATHER).await;
                }
            }
        });
        Ok(Self(sender))
    }

    /// False if there is no room for it.
    pub(super) fn add(&self, ended: Ended) -> bool {
        matches!(ended.kind, EndedKind::Attempt { .. })
            || self.0.try_send(Item::Span(Box::new(ended))).is_ok()
    }

    pub(super) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let _ = timeout(TIMEOUT, async { (self.0.send(Item::Flush(done)).await, flushed.await) }).await;
    }
}

fn attribute(key: &str, value: impl Into<Value>) -> Value {
    match value.into() {
        Value::Number(number) => json!({"key": key, "value": {"intValue": number.to_string()}}),
        text => json!({"key": key, "value": {"stringValue": text}}),
    }
}

fn span(ended: &Ended) -> Option<Value> {
    const INTERNAL: u8 = 1;
    const ERROR: u8 = 2;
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
        "kind": INTERNAL,
        "startTimeUnixNano": format!("{}000000", ended.started_at),
        "endTimeUnixNano": format!("{}000000", ended.ended_at),
        "attributes": attributes,
        "status": {"code": if ended.failure.is_some() { ERROR } else { 0 }},
    }))
}
