//! The native functions behind `fetch`, on `wasi:http`.
//!
//! Several requests can be open at once. The SDK gives each an id. Only `send` and `wait` block.

use std::{cell::RefCell, collections::BTreeMap};

use rquickjs::{Ctx, Error, IntoJs, Object, Result, Value, function::Func};
use wasip2::{
    clocks::monotonic_clock,
    http::{
        outgoing_handler,
        types::{
            ErrorCode, Fields, FutureIncomingResponse, IncomingBody, Method, OutgoingBody, OutgoingRequest,
            Scheme, http_error_code,
        },
    },
    io::{
        poll::{Pollable, poll},
        streams::{InputStream, StreamError},
    },
};

use super::convert::{Bytes, Text, failure_to_js, object, throw_failure};
use crate::loom::kernel::{
    http_answers,
    types::{Failure, FailureKind},
};

/// WASI allows no more than this in one blocking write.
const MAX_WRITE_BYTES: usize = 4096;
const MAX_READ_BYTES: u64 = 64 << 10;

enum OpenRequest {
    AwaitingResponse(FutureIncomingResponse),
    /// The body must outlive its stream, so the stream is declared first and dropped first.
    ReadingBody {
        stream: InputStream,
        _body: IncomingBody,
    },
}

thread_local! {
    static REQUESTS: RefCell<BTreeMap<u32, OpenRequest>> = RefCell::default();
}

pub fn register(native: &Object<'_>) -> Result<()> {
    native.set("httpSend", Func::from(send))?;
    native.set("httpRead", Func::from(read))?;
    native.set("httpClose", Func::from(close))?;
    native.set("wait", Func::from(wait))?;
    native.set("responseFailure", Func::from(response_failure))?;
    native.set("responseText", Func::from(response_text))
}

fn header_entries(pairs: Vec<Vec<Text>>) -> http_answers::Headers {
    pairs.iter().map(|pair| (pair[0].0.clone(), pair[1].0.clone().into_bytes())).collect()
}

fn response_failure(
    ctx: Ctx<'_>,
    status: u16,
    headers: Vec<Vec<Text>>,
    Bytes(body_start): Bytes,
) -> Result<Object<'_>> {
    failure_to_js(&ctx, http_answers::refusal(status, &header_entries(headers), &body_start))
}

/// Decodes a body. Invalid bytes become U+FFFD, as they do in `Response.text` on the web.
fn response_text(ctx: Ctx<'_>, headers: Vec<Vec<Text>>, Bytes(body): Bytes) -> Result<String> {
    http_answers::text(&header_entries(headers), &body, true).map_err(|failure| throw_failure(&ctx, failure))
}

fn throw(ctx: &Ctx<'_>, kind: FailureKind, code: &str, message: String) -> Error {
    throw_failure(ctx, Failure { code: code.into(), message, data: None, kind, retry_after_ms: None })
}

/// Throws the failure for `error`. If the request was sent, the host turns a transient failure into an
/// unknown result.
fn throw_http_error(ctx: &Ctx<'_>, error: ErrorCode) -> Error {
    use FailureKind::{Permanent, Transient};
    match error {
        ErrorCode::HttpRequestDenied => {
            throw(ctx, Permanent, "http.denied", "the host refused the request".into())
        }
        ErrorCode::HttpRequestBodySize(_) | ErrorCode::HttpResponseBodySize(_) => {
            throw(ctx, Permanent, "http.too_large", "the body is over the tool's `max-body`".into())
        }
        ErrorCode::HttpResponseContentCoding(Some(why)) => {
            throw(ctx, Transient, "http.undecodable", format!("the answer cannot be decoded: {why}"))
        }
        error => throw(ctx, Transient, "http.network", format!("the request got no answer: {error}")),
    }
}

fn send<'js>(ctx: Ctx<'js>, id: u32, head: Object<'js>, body: Option<Bytes>) -> Result<()> {
    let request = new_request(&ctx, &head, body.as_ref())?;
    let outgoing_body = body.is_some().then(|| request.body().expect("the body is taken only once"));
    let response = outgoing_handler::handle(request, None).map_err(|error| throw_http_error(&ctx, error))?;
    if let Some(outgoing_body) = outgoing_body
        && let Some(Bytes(bytes)) = body
    {
        let stream = outgoing_body.write().expect("the stream is taken only once");
        let is_written =
            bytes.chunks(MAX_WRITE_BYTES).all(|chunk| stream.blocking_write_and_flush(chunk).is_ok());
        drop(stream);
        // A failed write means that the request has failed. Reading the response then reports the reason.
        if is_written {
            OutgoingBody::finish(outgoing_body, None).map_err(|error| throw_http_error(&ctx, error))?;
        }
    }
    REQUESTS.with_borrow_mut(|requests| requests.insert(id, OpenRequest::AwaitingResponse(response)));
    Ok(())
}

fn new_request<'js>(ctx: &Ctx<'js>, head: &Object<'js>, body: Option<&Bytes>) -> Result<OutgoingRequest> {
    let malformed = |part| {
        throw(ctx, FailureKind::Permanent, "http.malformed", format!("the request's {part} is not valid"))
    };
    let mut headers = header_entries(head.get("headers")?);
    if let Some(Bytes(bytes)) = body {
        headers.push(("content-length".into(), bytes.len().to_string().into()));
    }
    let request = OutgoingRequest::new(Fields::from_list(&headers).map_err(|_| malformed("header"))?);
    request.set_method(&Method::Other(head.get("method")?)).map_err(|()| malformed("method"))?;

    let scheme = if head.get("isSecure")? { Scheme::Https } else { Scheme::Http };
    let host: String = head.get("host")?;
    let path: String = head.get("path")?;
    request.set_scheme(Some(&scheme)).map_err(|()| malformed("URL"))?;
    request.set_authority(Some(&host)).map_err(|()| malformed("URL"))?;
    request.set_path_with_query(Some(&path)).map_err(|()| malformed("URL"))?;
    Ok(request)
}

/// Returns the next part of a response: first its head, then each chunk of its body, then `null`.
/// Returns `undefined` if nothing new has arrived, and `null` if the request has been closed.
fn read(ctx: Ctx<'_>, id: u32) -> Result<Value<'_>> {
    REQUESTS.with_borrow_mut(|requests| match requests.get_mut(&id) {
        Some(OpenRequest::AwaitingResponse(future)) => {
            let Some(result) = future.get() else { return Ok(Value::new_undefined(ctx.clone())) };
            let result = result.expect("the response is taken only once");
            let response = result.map_err(|error| throw_http_error(&ctx, error))?;
            let mut headers = Vec::new();
            for (name, value) in response.headers().entries() {
                headers.push(vec![name, String::from_utf8_lossy(&value).into()]);
            }
            let head = object!(ctx, { "status": response.status(), "headers": headers });
            let body = response.consume().expect("the body is taken only once");
            let stream = body.stream().expect("the stream is taken only once");
            requests.insert(id, OpenRequest::ReadingBody { stream, _body: body });
            Ok(head.into_value())
        }
        Some(OpenRequest::ReadingBody { stream, .. }) => match stream.read(MAX_READ_BYTES) {
            Ok(bytes) if bytes.is_empty() => Ok(Value::new_undefined(ctx.clone())),
            Ok(bytes) => Bytes(bytes).into_js(&ctx),
            Err(StreamError::Closed) => Ok(Value::new_null(ctx.clone())),
            Err(StreamError::LastOperationFailed(error)) => {
                let code = http_error_code(&error).unwrap_or(ErrorCode::HttpResponseIncomplete);
                Err(throw_http_error(&ctx, code))
            }
        },
        None => Ok(Value::new_null(ctx.clone())),
    })
}

fn close(id: u32) {
    REQUESTS.with_borrow_mut(|requests| requests.remove(&id));
}

/// Blocks until one of the requests `ids` may have something to read, or until `timeout_ms` has passed.
fn wait(ids: Vec<u32>, timeout_ms: Option<f64>) {
    let subscribe = |request: &OpenRequest| match request {
        OpenRequest::AwaitingResponse(future) => future.subscribe(),
        OpenRequest::ReadingBody { stream, .. } => stream.subscribe(),
    };
    let mut pollables: Vec<Pollable> =
        REQUESTS.with_borrow(|requests| ids.iter().map(|id| subscribe(&requests[id])).collect());
    if let Some(ms) = timeout_ms {
        pollables.push(monotonic_clock::subscribe_duration((ms * 1e6) as u64));
    }
    poll(&pollables.iter().collect::<Vec<_>>());
}
