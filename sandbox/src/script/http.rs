//! The native functions behind `fetch`, on `wasi:http`.
//!
//! Several requests can be open at once. The SDK gives each an id. Only `wait` blocks.

use std::{cell::RefCell, collections::BTreeMap};

use http::StatusCode;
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
        streams::{InputStream, OutputStream, StreamError},
    },
};

use super::convert::{Bytes, Text, failure_to_js, object, throw_failure};
use crate::loom::kernel::{
    http_answers,
    types::{Failure, FailureKind},
};

const MAX_READ_BYTES: u64 = 64 << 10;

enum OpenRequest {
    AwaitingResponse(FutureIncomingResponse),
    /// The body must outlive its stream, so the stream is declared first and dropped first.
    ReadingBody {
        stream: InputStream,
        _body: IncomingBody,
    },
}

/// A request's body that is still being written. It may stay open after the response has arrived.
/// The body must outlive its stream, so the stream is declared first and dropped first.
struct Upload {
    stream: OutputStream,
    body: OutgoingBody,
}

thread_local! {
    static UPLOADS: RefCell<BTreeMap<u32, Upload>> = RefCell::default();
    static REQUESTS: RefCell<BTreeMap<u32, OpenRequest>> = RefCell::default();
}

pub fn register(native: &Object<'_>) -> Result<()> {
    native.set("httpSend", Func::from(send))?;
    native.set("httpWrite", Func::from(write))?;
    native.set("httpEndBody", Func::from(end_body))?;
    native.set("httpRead", Func::from(read))?;
    native.set("httpClose", Func::from(close))?;
    native.set("wait", Func::from(wait))?;
    native.set("responseFailure", Func::from(response_failure))?;
    native.set("responseText", Func::from(response_text))
}

/// On the web, each character of a header's value stands for one byte.
fn header_entries(pairs: Vec<Vec<Text>>) -> http_answers::Headers {
    let bytes = |Text(value): &Text| value.chars().map(|character| character as u8).collect();
    pairs.iter().map(|pair| (pair[0].0.clone(), bytes(&pair[1]))).collect()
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

/// Starts a request. If it has a body, the SDK then calls `write` and `end_body`.
fn send<'js>(ctx: Ctx<'js>, id: u32, head: Object<'js>, has_body: bool) -> Result<()> {
    let request = new_request(&ctx, &head)?;
    let body = has_body.then(|| request.body().expect("the body is taken only once"));
    let response = outgoing_handler::handle(request, None).map_err(|error| throw_http_error(&ctx, error))?;
    if let Some(body) = body {
        let stream = body.write().expect("the stream is taken only once");
        UPLOADS.with_borrow_mut(|uploads| uploads.insert(id, Upload { stream, body }));
    }
    REQUESTS.with_borrow_mut(|requests| requests.insert(id, OpenRequest::AwaitingResponse(response)));
    Ok(())
}

/// Writes as many of `bytes` as the host has room for, and returns their number.
/// Returns `None` if the body is closed. If the request has failed, reading the response reports the reason.
fn write(id: u32, Bytes(bytes): Bytes) -> Option<usize> {
    UPLOADS.with_borrow(|uploads| {
        let stream = &uploads.get(&id)?.stream;
        let room = stream.check_write().ok()?;
        let length = bytes.len().min(room.try_into().unwrap_or(usize::MAX));
        if length > 0 {
            stream.write(&bytes[..length]).ok()?;
        }
        Some(length)
    })
}

/// Closes a request's body. The host breaks off a request whose body is not complete.
fn end_body(id: u32, is_complete: bool) {
    let Some(Upload { stream, body }) = UPLOADS.with_borrow_mut(|uploads| uploads.remove(&id)) else {
        return;
    };
    drop(stream);
    if is_complete {
        // If this fails, so does the request, and reading the response reports the reason.
        _ = OutgoingBody::finish(body, None);
    }
}

fn new_request<'js>(ctx: &Ctx<'js>, head: &Object<'js>) -> Result<OutgoingRequest> {
    let malformed = |part| {
        throw(ctx, FailureKind::Permanent, "http.malformed", format!("the request's {part} is not valid"))
    };
    let headers = header_entries(head.get("headers")?);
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
                headers.push(vec![name, value.into_iter().map(char::from).collect()]);
            }
            let status = response.status();
            // WASI does not pass on the server's own words.
            let reason = StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
            let head =
                object!(ctx, { "status": status, "statusText": reason.unwrap_or(""), "headers": headers });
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

/// Blocks until one of the requests `reads` may have something to read, one of the requests `writes` may have
/// room for more of its body, or `timeout_ms` has passed.
fn wait(reads: Vec<u32>, writes: Vec<u32>, timeout_ms: Option<f64>) {
    let subscribe = |request: &OpenRequest| match request {
        OpenRequest::AwaitingResponse(future) => future.subscribe(),
        OpenRequest::ReadingBody { stream, .. } => stream.subscribe(),
    };
    let mut pollables: Vec<Pollable> =
        REQUESTS.with_borrow(|requests| reads.iter().map(|id| subscribe(&requests[id])).collect());
    UPLOADS.with_borrow(|uploads| pollables.extend(writes.iter().map(|id| uploads[id].stream.subscribe())));
    if let Some(ms) = timeout_ms {
        pollables.push(monotonic_clock::subscribe_duration((ms * 1e6) as u64));
    }
    poll(&pollables.iter().collect::<Vec<_>>());
}
