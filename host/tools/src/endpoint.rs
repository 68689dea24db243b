//! What `url` tools and MCP tools share: making a request to the tool's `url`, and reporting how it failed.

use std::time::SystemTime;

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, header};
use http_body_util::BodyExt;
use loom_egress::{Body, Broker, CONNECTION_HEADERS, Error, GrantedCall, answer, body, secrets::expand};
use loom_engine::attempt::{Report, ToolCall};
use loom_journal::{Failure, FailureKind, code};
use loom_manifest::{Endpoint, ToolSpec};

fn endpoint(spec: &ToolSpec) -> &Endpoint {
    spec.kind.endpoint().expect("`url` and MCP tools have a `url`")
}

/// Checks the tool's URL, headers, secrets and certificates.
pub(crate) fn check(spec: &ToolSpec) -> Result<(), String> {
    configured_headers(spec)?;
    Broker::check(spec)
}

/// The tool's `headers`, with a placeholder for each secret.
fn configured_headers(spec: &ToolSpec) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (name, value) in &endpoint(spec).headers {
        match (HeaderName::try_from(name), HeaderValue::try_from(expand(value))) {
            (Ok(name), Ok(value)) if name != header::HOST && !CONNECTION_HEADERS.contains(&name) => {
                headers.append(name, value);
            }
            _ => return Err(format!("the header {name:?} is not valid, or a tool may not set it")),
        }
    }
    Ok(headers)
}

/// A request to the tool's `url`, with the tool's `headers` and a JSON body.
pub(crate) fn request(call: &ToolCall, method: Method, json: Bytes) -> Request<Body> {
    let length = json.len();
    let mut request = Request::builder()
        .method(method)
        .uri(expand(&endpoint(&call.spec).url))
        .body(body::full(json))
        .expect("the URL was checked when the tool was deployed");
    let headers = request.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.extend(configured_headers(&call.spec).unwrap_or_default());
    headers.insert(header::CONTENT_LENGTH, length.into());
    headers.insert("idempotency-key", call.idempotency_key.to_string().try_into().expect("a key is hex"));
    request
}

/// The report for a request that got no answer, or whose answer broke off.
pub(crate) fn report_error(attempt: &GrantedCall, error: &Error) -> Report {
    let too_large = |what: &str, size: u64| {
        let limit = attempt.max_body().0;
        let message = format!(
            "the step's {what} is {size} bytes, over the limit of {limit} (`max-body`, or `limits.payload`)"
        );
        Failure::permanent(code::LIMIT, message)
    };
    match error {
        Error::Denied => Report::Interrupted(Failure::permanent(code::DENIED, "the request was refused")),
        Error::RequestBodySize(size) => Report::Interrupted(too_large("input", *size)),
        Error::ResponseBodySize(size) => Report::Unusable(too_large("output", *size)),
        Error::Undecodable(why) => Report::Interrupted(answer::undecodable(FailureKind::Transient, why)),
        _ => {
            let message =
                attempt.secrets().scrub(format!("the request got no answer: {}", root_cause(error)));
            Report::Interrupted(Failure::new(FailureKind::Transient, code::NETWORK, message))
        }
    }
}

fn root_cause(mut error: &dyn std::error::Error) -> &dyn std::error::Error {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}

/// The failure for an answer that is not 2xx.
pub(crate) fn failure_for_status(response: Response<Body>) -> Failure {
    let (head, mut body) = response.into_parts();
    // The broker has already waited for the start of the body, and has made that the first frame.
    let body_start = match body.frame().now_or_never() {
        Some(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
        _ => Bytes::new(),
    };
    answer::failure(head.status, &head.headers, &body_start, Some(SystemTime::now()))
}
