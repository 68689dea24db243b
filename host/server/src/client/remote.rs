//! Calling operations on a server over HTTP.

use std::{
    collections::BTreeMap,
    fs::File,
    future::ready,
    io::Write,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use http::{HeaderValue, Method, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use loom_api::{Error, ErrorCode, Operation, Result, operations::Show, views::Value};
use loom_engine::notify::Delta;
use loom_journal::{ExecutionId, Json};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use sse_stream::{Sse, SseStream};

use crate::http_client::{self, HttpClient, describe_error};

/// How often a GET is retried at an unavailable server that has responded before. It may be restarting.
const MAX_RETRIES: u32 = 60;
const RETRY_DELAY: Duration = Duration::from_millis(500);

pub(super) struct RemoteClient {
    http: HttpClient,
    url: String,
    authorization: HeaderValue,
    /// True once a request has succeeded.
    has_responded: AtomicBool,
}

#[derive(Deserialize)]
struct ErrorBody {
    error: Error,
}

impl RemoteClient {
    pub(super) fn new(url: &str, token: &str) -> std::result::Result<Self, String> {
        let authorization = HeaderValue::try_from(format!("Bearer {}", token.trim()))
            .map_err(|_| "LOOM_TOKEN contains characters that a token cannot have")?;
        Ok(Self {
            http: http_client::for_url(url)?,
            url: url.trim_end_matches('/').into(),
            authorization,
            has_responded: AtomicBool::new(false),
        })
    }

    pub(super) async fn call<O: Operation>(&self, operation: O) -> Result<O::Output> {
        let EncodedRequest { target, body } = EncodedRequest::of(&operation);
        let mut retries = 0;
        let response = loop {
            let may_retry =
                O::ROUTE.method == Method::GET && self.has_responded.load(Relaxed) && retries < MAX_RETRIES;
            match self.fetch(O::ROUTE.method, &target, body.clone()).await {
                Err(error) if may_retry && error.code == ErrorCode::Unavailable => retries += 1,
                result => break result?,
            }
            tokio::time::sleep(RETRY_DELAY).await;
        };
        serde_json::from_slice(&response).map_err(|error| self.unavailable(&error))
    }

    pub(super) async fn progress(&self, id: &ExecutionId) -> Result<BoxStream<'static, Delta>> {
        // The stream also carries the log, so start it at the log's end.
        let from = self.call(Show { id: id.to_string(), limit: Some(0), ..Show::default() }).await?.sequence;
        let target =
            format!("/v1/executions/{}/stream?from={from}", utf8_percent_encode(&id.0, NON_ALPHANUMERIC));
        let response = self.send(Method::GET, &target, Bytes::new()).await?;
        let events = SseStream::new(response.into_body()).take_while(|event| ready(event.is_ok()));
        Ok(events.filter_map(|event| ready(event.ok().and_then(parse_progress))).boxed())
    }

    pub(super) async fn backup(&self, path: &Path, of_keys: bool) -> Result<()> {
        let cannot_write =
            |error| ErrorCode::Unavailable.with(format!("cannot write {}: {error}", path.display()));
        let target = if of_keys { "/v1/backup/keys" } else { "/v1/backup" };
        let mut response = self.send(Method::GET, target, Bytes::new()).await?;
        let mut file = File::options().write(true).open(path).map_err(cannot_write)?;
        while let Some(frame) = response.frame().await {
            let frame = frame.map_err(|error| self.unavailable(&error))?;
            file.write_all(&frame.into_data().unwrap_or_default()).map_err(cannot_write)?;
        }
        file.sync_all().map_err(cannot_write)
    }

    /// Sends a request, and returns the whole body of its response.
    async fn fetch(&self, method: Method, target: &str, body: Bytes) -> Result<Bytes> {
        let response = self.send(method, target, body).await?;
        self.read_body(response).await
    }

    /// Sends a request. A response whose status is not a success becomes an error.
    async fn send(&self, method: Method, target: &str, body: Bytes) -> Result<Response<Incoming>> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{target}", self.url))
            .header(header::AUTHORIZATION, &self.authorization)
            .header(header::CONTENT_TYPE, "application/json")
            .body(Full::new(body))
            .map_err(|error| ErrorCode::Invalid.with(error))?;
        let response = self.http.request(request).await.map_err(|error| self.unavailable(&error))?;
        let status = response.status();
        if status.is_success() {
            self.has_responded.store(true, Relaxed);
            return Ok(response);
        }
        match serde_json::from_slice(&self.read_body(response).await?) {
            Ok(ErrorBody { error }) => Err(error),
            // The body is not one of Loom's errors, so it comes from a proxy.
            Err(_) => {
                Err(ErrorCode::Unavailable.with(format!("the server at {} answered {status}", self.url)))
            }
        }
    }

    async fn read_body(&self, response: Response<Incoming>) -> Result<Bytes> {
        Ok(response.collect().await.map_err(|error| self.unavailable(&error))?.to_bytes())
    }

    fn unavailable(&self, cause: &(dyn std::error::Error + 'static)) -> Error {
        let cause = describe_error(cause);
        ErrorCode::Unavailable.with(format!("no usable answer from the server at {}: {cause}", self.url))
    }
}

fn parse_progress(event: Sse) -> Option<Delta> {
    if event.event.as_deref() != Some("progress") {
        return None;
    }
    serde_json::from_str(&event.data?).ok()
}

/// An operation as an HTTP request.
struct EncodedRequest {
    /// The path and the query.
    target: String,
    body: Bytes,
}

impl EncodedRequest {
    /// Puts each field that the route names in the path. The rest go in the query of a GET, or the body of a POST.
    fn of<O: Operation>(operation: &O) -> Self {
        let mut fields: BTreeMap<String, Value> =
            serde_json::from_str(Json::of(operation).text()).expect("an operation is a JSON object");
        let mut segments = Vec::new();
        for segment in O::ROUTE.path.split('/') {
            if let Some(name) = segment.strip_prefix('{')
                && let Some(value) = fields.remove(name.trim_end_matches('}'))
            {
                segments.push(utf8_percent_encode(&unquoted(&value), NON_ALPHANUMERIC).to_string());
            } else {
                segments.push(segment.into());
            }
        }
        let path = segments.join("/");
        if O::ROUTE.method == Method::GET {
            let pairs: Vec<_> = fields.iter().map(|(name, value)| (name, unquoted(value))).collect();
            let query = serde_urlencoded::to_string(pairs).expect("pairs of strings can be encoded");
            Self { target: format!("{path}?{query}"), body: Bytes::new() }
        } else {
            Self { target: path, body: serde_json::to_vec(&fields).expect("the fields are JSON").into() }
        }
    }
}

/// Returns the contents of a JSON string, or the JSON text of any other value.
fn unquoted(value: &Value) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned())
}
