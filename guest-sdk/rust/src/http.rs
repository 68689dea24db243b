//! A small blocking HTTP client for tools, over `wasi:http`.
//!
//! The host decides what a tool may reach, follows no redirect, and swaps each secret's
//! placeholder for its value on the way out. It also decompresses each answer.

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{ErrorCode, Fields, IncomingBody, Method, OutgoingBody, OutgoingRequest, Scheme};
use wasip2::io::streams::{InputStream, StreamError};

use crate::bindings::http_answers;
use crate::{Failure, Result, json};

/// The most that one blocking write may hold.
const WRITE: usize = 4096;
const READ: u64 = 64 << 10;

/// A request that has not been sent.
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Option<Vec<u8>>,
}

/// An answer whose body has yet to be read.
pub struct Response {
    /// Its status code.
    pub status: u16,
    headers: Vec<(String, Vec<u8>)>,
    /// Declared before the body, which must outlive it.
    stream: InputStream,
    _body: IncomingBody,
}

/// Begins a request with any method.
pub fn request(method: &str, url: &str) -> Request {
    Request { method: method.into(), url: url.into(), headers: Vec::new(), body: None }
}

/// Begins a GET.
pub fn get(url: &str) -> Request {
    request("GET", url)
}

/// Begins a POST.
pub fn post(url: &str) -> Request {
    request("POST", url)
}

fn malformed(what: &str) -> Failure {
    Failure::permanent("http.malformed", format!("the request's {what} is not valid"))
}

/// The host makes a transient failure unknown if this request was sent, or an earlier one took effect.
fn unanswered(error: ErrorCode) -> Failure {
    match error {
        ErrorCode::HttpRequestDenied => Failure::permanent("http.denied", "the host refused the request"),
        ErrorCode::HttpRequestBodySize(_) | ErrorCode::HttpResponseBodySize(_) => {
            Failure::permanent("http.too_large", "the body is over the tool's `max-body`")
        }
        ErrorCode::HttpResponseContentCoding(Some(why)) => {
            Failure::transient("http.undecodable", format!("the answer cannot be decoded: {why}"))
        }
        error => Failure::transient("http.network", format!("the request got no answer: {error}")),
    }
}

impl Request {
    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: Some(body.into()), ..self }
    }

    /// Sets a JSON body.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Self {
        self.header("content-type", "application/json").body(json::encode(value))
    }

    /// Sends it, and waits for the head of the answer. Any status is an answer.
    pub fn send(mut self) -> Result<Response> {
        let url = self.url.split('#').next().unwrap_or_default();
        let (scheme, rest) = match url.split_once("://") {
            Some(("https", rest)) => (Scheme::Https, rest),
            Some(("http", rest)) => (Scheme::Http, rest),
            _ => return Err(malformed("URL, which must start with http:// or https://,")),
        };
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let path = if path.starts_with('/') { path.into() } else { format!("/{path}") };
        self.headers
            .extend(self.body.as_ref().map(|body| ("content-length".into(), body.len().to_string().into())));

        let request =
            OutgoingRequest::new(Fields::from_list(&self.headers).map_err(|_| malformed("header"))?);
        request.set_method(&Method::Other(self.method)).map_err(|()| malformed("method"))?;
        (request.set_scheme(Some(&scheme)))
            .and(request.set_authority(Some(authority)))
            .and(request.set_path_with_query(Some(&path)))
            .map_err(|()| malformed("URL"))?;
        let body = self.body.map(|bytes| (request.body().expect("taken once"), bytes));
        let answer = outgoing_handler::handle(request, None).map_err(unanswered)?;
        if let Some((body, bytes)) = body {
            let stream = body.write().expect("taken once");
            // A write fails only if the request has, and then the answer says why.
            if bytes.chunks(WRITE).all(|chunk| stream.blocking_write_and_flush(chunk).is_ok()) {
                drop(stream);
                OutgoingBody::finish(body, None).map_err(unanswered)?;
            }
        }
        answer.subscribe().block();
        let response = answer.get().expect("it is ready").expect("taken once").map_err(unanswered)?;
        let (status, headers, body) =
            (response.status(), response.headers().entries(), response.consume().expect("taken once"));
        Ok(Response { status, headers, stream: body.stream().expect("taken once"), _body: body })
    }
}

impl Response {
    /// The first header of this name, if it is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(&self.headers.iter().find(|header| header.0.eq_ignore_ascii_case(name))?.1).ok()
    }

    /// Turns any status but 2xx into the failure `http.<status>`, as a `url` tool does.
    /// Its message quotes the body, and a JSON body is its data.
    pub fn success(self) -> Result<Self> {
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let explanation = self.stream.read(READ).unwrap_or_default();
        Err(Failure::from_host(http_answers::refusal(self.status, &self.headers, &explanation)))
    }

    /// The next piece of the body as soon as it arrives, or `None` at its end.
    pub fn chunk(&mut self) -> Result<Option<Vec<u8>>> {
        match self.stream.blocking_read(READ) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(StreamError::Closed) => Ok(None),
            Err(StreamError::LastOperationFailed(error)) => {
                let code = wasip2::http::types::http_error_code(&error);
                Err(unanswered(code.unwrap_or(ErrorCode::HttpResponseIncomplete)))
            }
        }
    }

    /// The rest of the body.
    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk()? {
            body.extend(chunk);
        }
        Ok(body)
    }

    /// The rest of the body, decoded by the charset that the answer declares, or else as UTF-8.
    pub fn text(mut self) -> Result<String> {
        let headers = std::mem::take(&mut self.headers);
        http_answers::text(&headers, &self.bytes()?, false).map_err(Failure::from_host)
    }

    /// The rest of the body, as JSON.
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        Ok(json::decode(&self.text()?)?)
    }
}
