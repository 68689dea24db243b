//! Requests over `wasi:http`, several at a time. Only `send` and `wait` block.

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

use super::{Bytes, Text, object};
use crate::loom::kernel::{
    http_answers,
    types::{Failure, FailureKind},
};

/// The most that one blocking write may hold.
const WRITE: usize = 4096;
const READ: u64 = 64 << 10;

enum Exchange {
    Sent(FutureIncomingResponse),
    /// The stream is dropped first, as the body must outlive it.
    Answered {
        stream: InputStream,
        _body: IncomingBody,
    },
}

thread_local! {
    static OPEN: RefCell<BTreeMap<u32, Exchange>> = RefCell::default();
}

pub fn add(native: &Object<'_>) -> Result<()> {
    native.set("send", Func::from(send))?;
    native.set("take", Func::from(take))?;
    native.set("hangUp", Func::from(|id: u32| drop(OPEN.with_borrow_mut(|open| open.remove(&id)))))?;
    native.set("wait", Func::from(wait))?;
    native.set("refusal", Func::from(refusal))?;
    native.set("answerText", Func::from(answer_text))
}

/// A failure as a `WireFailure`.
pub fn lower_failure<'js>(ctx: &Ctx<'js>, failure: Failure) -> Result<Object<'js>> {
    let kind = match failure.kind {
        FailureKind::Permanent => "permanent",
        FailureKind::Transient => "transient",
        FailureKind::Unknown => "unknown",
    };
    Ok(object!(ctx, {
        "code": failure.code,
        "message": failure.message,
        "data": failure.data,
        "kind": kind,
        "retryAfterMs": failure.retry_after_ms.map(|ms| ms as f64),
    }))
}

fn header_entries(pairs: Vec<Vec<Text>>) -> http_answers::Headers {
    pairs.iter().map(|pair| (pair[0].0.clone(), pair[1].0.clone().into_bytes())).collect()
}

fn refusal(ctx: Ctx<'_>, status: u16, headers: Vec<Vec<Text>>, Bytes(start): Bytes) -> Result<Object<'_>> {
    lower_failure(&ctx, http_answers::refusal(status, &header_entries(headers), &start))
}

/// Lossy, as `Response.text` is on the web.
fn answer_text(ctx: Ctx<'_>, headers: Vec<Vec<Text>>, Bytes(body): Bytes) -> Result<String> {
    http_answers::text(&header_entries(headers), &body, true)
        .or_else(|failure| Err(ctx.throw(lower_failure(&ctx, failure)?.into_value())))
}

/// Throws a failure in the form that `next` gives one.
fn throw(ctx: &Ctx<'_>, kind: &str, code: &str, message: &str) -> Error {
    let failure = || Ok(object!(ctx, { "kind": kind, "code": code, "message": message }));
    failure().map_or_else(|error| error, |failure| ctx.throw(failure.into_value()))
}

/// The host makes a transient failure unknown if the request was sent.
fn unanswered(ctx: &Ctx<'_>, error: ErrorCode) -> Error {
    match error {
        ErrorCode::HttpRequestDenied => {
            throw(ctx, "permanent", "http.denied", "the host refused the request")
        }
        ErrorCode::HttpRequestBodySize(_) | ErrorCode::HttpResponseBodySize(_) => {
            throw(ctx, "permanent", "http.too_large", "the body is over the tool's `max-body`")
        }
        ErrorCode::HttpResponseContentCoding(Some(why)) => {
            throw(ctx, "transient", "http.undecodable", &format!("the answer cannot be decoded: {why}"))
        }
        error => throw(ctx, "transient", "http.network", &format!("the request got no answer: {error}")),
    }
}

fn send<'js>(ctx: Ctx<'js>, id: u32, head: Object<'js>, body: Option<Bytes>) -> Result<()> {
    let malformed =
        |what| throw(&ctx, "permanent", "http.malformed", &format!("the request's {what} is not valid"));
    let mut headers = header_entries(head.get("headers")?);
    headers.extend(body.as_ref().map(|body| ("content-length".into(), body.0.len().to_string().into())));
    let request = OutgoingRequest::new(Fields::from_list(&headers).map_err(|_| malformed("header"))?);
    request.set_method(&Method::Other(head.get("method")?)).map_err(|()| malformed("method"))?;
    (request.set_scheme(Some(&if head.get("isSecure")? { Scheme::Https } else { Scheme::Http })))
        .and(request.set_authority(Some(&head.get::<_, String>("host")?)))
        .and(request.set_path_with_query(Some(&head.get::<_, String>("path")?)))
        .map_err(|()| malformed("URL"))?;
    let body = body.map(|bytes| (bytes.0, request.body().expect("taken once")));
    let answer = outgoing_handler::handle(request, None).map_err(|error| unanswered(&ctx, error))?;
    if let Some((bytes, body)) = body {
        let stream = body.write().expect("taken once");
        let is_written = bytes.chunks(WRITE).all(|chunk| stream.blocking_write_and_flush(chunk).is_ok());
        drop(stream);
        // If it is not, the request has failed, and its answer says why.
        if is_written {
            OutgoingBody::finish(body, None).map_err(|error| unanswered(&ctx, error))?;
        }
    }
    OPEN.with_borrow_mut(|open| open.insert(id, Exchange::Sent(answer)));
    Ok(())
}

/// What has arrived: the head, then pieces of the body, then `null`. `undefined` if nothing has.
fn take(ctx: Ctx<'_>, id: u32) -> Result<Value<'_>> {
    OPEN.with_borrow_mut(|open| match open.get_mut(&id) {
        Some(Exchange::Sent(answer)) => {
            let Some(answer) = answer.get() else { return ().into_js(&ctx) };
            let response = answer.expect("taken once").map_err(|error| unanswered(&ctx, error))?;
            let headers = response.headers().entries().into_iter();
            let headers = headers.map(|(name, value)| vec![name, String::from_utf8_lossy(&value).into()]);
            let head = object!(ctx, { "status": response.status(), "headers": headers.collect::<Vec<_>>() });
            let body = response.consume().expect("taken once");
            open.insert(id, Exchange::Answered { stream: body.stream().expect("taken once"), _body: body });
            Ok(head.into_value())
        }
        Some(Exchange::Answered { stream, .. }) => match stream.read(READ) {
            Ok(bytes) => (!bytes.is_empty()).then_some(Bytes(bytes)).into_js(&ctx),
            Err(StreamError::Closed) => Ok(Value::new_null(ctx.clone())),
            Err(StreamError::LastOperationFailed(error)) => {
                Err(unanswered(&ctx, http_error_code(&error).unwrap_or(ErrorCode::HttpResponseIncomplete)))
            }
        },
        None => Ok(Value::new_null(ctx.clone())),
    })
}

/// Blocks until one of these exchanges may have something to take, or for `ms`.
fn wait(ids: Vec<u32>, ms: Option<f64>) {
    let subscribe = |exchange: &Exchange| match exchange {
        Exchange::Sent(answer) => answer.subscribe(),
        Exchange::Answered { stream, .. } => stream.subscribe(),
    };
    let mut all: Vec<Pollable> = OPEN.with_borrow(|open| ids.iter().map(|id| subscribe(&open[id])).collect());
    all.extend(ms.map(|ms| monotonic_clock::subscribe_duration((ms * 1e6) as u64)));
    poll(&all.iter().collect::<Vec<_>>());
}
