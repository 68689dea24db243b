//! `url` tools: the input is POSTed through the broker, and a 2xx body is the output.

use std::{sync::Arc, time::SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, header};
use http_body_util::{BodyExt, Full};
use loom_egress::{
    Broker, Granted,
    answer::{self, Invalid},
    secrets::expand,
};
use loom_engine::{
    attempt::{Report, Runner, ToolCall},
    tools::{Provider, ToolProvider},
};
use loom_journal::{Failure, FailureKind, Json, code, excerpt};
use loom_manifest::{Endpoint, ToolKind, ToolSpec};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};

#[derive(Default)]
pub(crate) struct UrlTool {
    broker: Broker,
}

impl Provider for UrlTool {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::Url(_))
    }

    fn check(&self, spec: &ToolSpec) -> Result<(), String> {
        check_endpoint(spec)
    }
}

#[async_trait]
impl ToolProvider for UrlTool {
    async fn prepare(&self, spec: &Arc<ToolSpec>) -> Result<Runner, String> {
        let grant = Arc::new(self.broker.grant(spec)?);
        Ok(Box::new(|call| Box::pin(post(Granted { call, grant }))))
    }
}

fn endpoint(spec: &ToolSpec) -> &Endpoint {
    spec.kind.endpoint().expect("this provider handles only kinds that have a `url`")
}

/// Checks the URL, headers, secrets and certificates of a tool that has a `url`.
pub(crate) fn check_endpoint(spec: &ToolSpec) -> Result<(), String> {
    headers(spec)?;
    Broker::check(spec)
}

/// The entry's own headers, with placeholders for its secrets.
fn headers(spec: &ToolSpec) -> Result<HeaderMap, String> {
    let parse = |(name, value): (&String, &String)| {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(expand(value)).ok());
        let is_free =
            |(name, _): &(HeaderName, _)| !wasmtime_wasi_http::DEFAULT_FORBIDDEN_HEADERS.contains(name);
        header
            .filter(is_free)
            .ok_or_else(|| format!("the header {name:?} is not valid, or is not a tool's to set"))
    };
    endpoint(spec).headers.iter().map(parse).collect()
}

/// A request to the entry's `url` with its headers, and with a JSON body.
pub(crate) fn request(call: &ToolCall, method: Method, body: Bytes) -> Request<WasiBody> {
    let (url, length) = (expand(&endpoint(&call.spec).url), body.len());
    let body = Full::new(body).map_err(|never| match never {}).boxed_unsync();
    let mut request = Request::builder()
        .method(method)
        .uri(url)
        .body(body)
        .expect("the URL was checked when it was deployed");
    let sent = request.headers_mut();
    sent.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    sent.extend(headers(&call.spec).unwrap_or_default());
    sent.insert(header::CONTENT_LENGTH, length.into());
    sent.insert("idempotency-key", call.idempotency_key.to_string().try_into().expect("it is hex"));
    request
}

async fn post(attempt: Granted) -> Report {
    if let Err(failure) = attempt.check_input() {
        return Report::Interrupted(failure);
    }
    let request =
        request(&attempt.call, Method::POST, Bytes::copy_from_slice(attempt.call.input.text().as_bytes()));
    let exchange = async {
        let response = attempt.clone().send(request, RequestOptions::default()).await?;
        if response.status().is_success() {
            let (head, body) = response.into_parts();
            Ok(output(&head.headers, &body.collect().await?.to_bytes()))
        } else {
            Ok(Report::Failed(refusal(response)))
        }
    };
    exchange.await.unwrap_or_else(|error| broken(&attempt, &error))
}

pub(crate) fn broken(attempt: &Granted, error: &Error) -> Report {
    let too_large = |what, size: &Option<u64>| {
        let (size, most) = (size.unwrap_or_default(), attempt.max_body().0);
        Failure::permanent(
            code::LIMIT,
            format!(
                "the step's {what} is {size} bytes, over the limit of {most} (`max-body`, or `limits.payload`)"
            ),
        )
    };
    let cause: &dyn std::error::Error = match error {
        Error::HttpRequestDenied => {
            return Report::Interrupted(Failure::permanent(code::DENIED, "the request was refused"));
        }
        Error::HttpRequestBodySize(size) => return Report::Interrupted(too_large("input", size)),
        Error::HttpResponseBodySize(size) => return Report::Unusable(too_large("output", size)),
        Error::HttpResponseContentCoding(why) => {
            return Report::Interrupted(answer::undecodable(
                FailureKind::Transient,
                why.as_deref().unwrap_or_default(),
            ));
        }
        Error::Hyper(error) => error,
        Error::Connect(error) | Error::Tls(error) => error,
        error => error,
    };
    let cause = std::iter::successors(Some(cause), |error| error.source()).last().unwrap_or(cause);
    let message = attempt.grant.secrets.scrub(format!("the request got no answer: {cause}"));
    Report::Interrupted(Failure::new(FailureKind::Transient, code::NETWORK, message))
}

fn output(headers: &HeaderMap, body: &[u8]) -> Report {
    let parsed = answer::text(headers, body, Invalid::Refuse).and_then(|text| match text.trim_ascii() {
        "" => Ok(Json::null()),
        text => Json::parse(text).map_err(|error| error.to_string()),
    });
    parsed.map(Report::Output).unwrap_or_else(|error| {
        let body = excerpt(&answer::text(headers, body, Invalid::Replace).unwrap_or_default());
        let message =
            format!("the server accepted the request, but its answer is not JSON ({error}): {body:?}");
        Report::Unusable(Failure::new(FailureKind::Unknown, code::INVALID, message))
    })
}

/// The failure for an answer that is not 2xx.
pub(crate) fn refusal(response: Response<WasiBody>) -> Failure {
    let (head, mut body) = response.into_parts();
    // The broker has waited for the explanation already, and it is the first piece.
    let first = body.frame().now_or_never().flatten().and_then(|frame| frame.ok()?.into_data().ok());
    answer::failure(head.status, &head.headers, &first.unwrap_or_default(), Some(SystemTime::now()))
}
