//! A small blocking HTTP client for tools, built on `wasi:http`.
//!
//! The host decides which origins a tool may reach, and it does not follow redirects. It replaces each
//! secret's placeholder with the real value as it sends a request, and it decompresses each response.

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{ErrorCode, Fields, IncomingBody, Method, OutgoingBody, OutgoingRequest, Scheme};
use wasip2::io::streams::{InputStream, StreamError};

use crate::bindings::http_answers;
use crate::{Failure, Result, json};

/// WASI accepts at most this many bytes in one blocking write.
const MAX_WRITE_BYTES: usize = 4096;
const MAX_READ_BYTES: u64 = 64 << 10;

/// A request builder. Call [`send`](Self::send) to send the request.
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Option<Vec<u8>>,
}

/// An HTTP response. The status and headers have arrived, and the body is read on demand.
pub struct Response {
    /// The HTTP status code.
    pub status: u16,
    headers: Vec<(String, Vec<u8>)>,
    /// The body must outlive its stream. Fields drop in declaration order, so the stream comes first.
    stream: InputStream,
    _body: IncomingBody,
}

/// Starts building a request with any method.
pub fn request(method: &str, url: &str) -> Request {
    Request { method: method.into(), url: url.into(), headers: Vec::new(), body: None }
}

/// Starts building a GET request.
pub fn get(url: &str) -> Request {
    request("GET", url)
}

/// Starts building a POST request.
pub fn post(url: &str) -> Request {
    request("POST", url)
}

fn malformed(what: &str) -> Failure {
    Failure::permanent("http.malformed", format!("the request's {what} is not valid"))
}

/// Converts a `wasi:http` error into a failure.
///
/// It is safe to call a network error transient. The host changes the kind to unknown if this request was
/// sent, or if an earlier request took effect.
fn transport_failure(error: ErrorCode) -> Failure {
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

    /// Sets the body to `value` as JSON, and adds the matching `content-type` header.
    ///
    /// # Panics
    ///
    /// Panics if JSON cannot represent `value`.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Self {
        self.header("content-type", "application/json").body(json::encode(value))
    }

    /// Sends the request, and waits for the response's status and headers.
    ///
    /// An error status such as 404 is still `Ok`. Call [`Response::success`] to turn it into a failure.
    pub fn send(mut self) -> Result<Response> {
        let url = self.url.split('#').next().unwrap_or_default();
        let (scheme, rest) = match url.split_once("://") {
            Some(("https", rest)) => (Scheme::Https, rest),
            Some(("http", rest)) => (Scheme::Http, rest),
            _ => {
                let message = "the request's URL must start with http:// or https://";
                return Err(Failure::permanent("http.malformed", message));
            }
        };
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let path = if path.starts_with('/') { path.into() } else { format!("/{path}") };
        if let Some(body) = &self.body {
            self.headers.push(("content-length".into(), body.len().to_string().into()));
        }

        let headers = Fields::from_list(&self.headers).map_err(|_| malformed("header"))?;
        let request = OutgoingRequest::new(headers);
        request.set_method(&Method::Other(self.method)).map_err(|()| malformed("method"))?;
        request.set_scheme(Some(&scheme)).map_err(|()| malformed("URL"))?;
        request.set_authority(Some(authority)).map_err(|()| malformed("URL"))?;
        request.set_path_with_query(Some(&path)).map_err(|()| malformed("URL"))?;
        let body = self.body.map(|bytes| (request.body().expect("taken once"), bytes));
        let pending = outgoing_handler::handle(request, None).map_err(transport_failure)?;
        if let Some((body, bytes)) = body {
            let stream = body.write().expect("taken once");
            // A write fails only if the whole request has failed. `pending` then reports the cause.
            if bytes.chunks(MAX_WRITE_BYTES).all(|chunk| stream.blocking_write_and_flush(chunk).is_ok()) {
                drop(stream);
                OutgoingBody::finish(body, None).map_err(transport_failure)?;
            }
        }
        pending.subscribe().block();
        let result = pending.get().expect("the response is ready").expect("taken once");
        let response = result.map_err(transport_failure)?;
        let status = response.status();
        let headers = response.headers().entries();
        let body = response.consume().expect("taken once");
        Ok(Response { status, headers, stream: body.stream().expect("taken once"), _body: body })
    }
}

impl Response {
    /// Returns the value of the first header called `name`, ignoring case.
    ///
    /// Returns `None` if there is no such header, or if its value is not UTF-8.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        str::from_utf8(value).ok()
    }

    /// Returns the response if its status is 2xx. Otherwise fails with `http.<status>`, as a `url` tool does.
    ///
    /// The failure's message quotes the body. If the body is JSON, it also becomes the failure's data.
    pub fn success(self) -> Result<Self> {
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let explanation = self.stream.read(MAX_READ_BYTES).unwrap_or_default();
        Err(Failure::from_host(http_answers::refusal(self.status, &self.headers, &explanation)))
    }

    /// Returns the next chunk of the body as soon as it arrives, or `None` at the end of the body.
    pub fn chunk(&mut self) -> Result<Option<Vec<u8>>> {
        match self.stream.blocking_read(MAX_READ_BYTES) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(StreamError::Closed) => Ok(None),
            Err(StreamError::LastOperationFailed(error)) => {
                let code = wasip2::http::types::http_error_code(&error);
                Err(transport_failure(code.unwrap_or(ErrorCode::HttpResponseIncomplete)))
            }
        }
    }

    /// Reads the rest of the body.
    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk()? {
            body.extend(chunk);
        }
        Ok(body)
    }

    /// Reads the rest of the body as text, in the charset that the response declares. The default is UTF-8.
    pub fn text(mut self) -> Result<String> {
        let headers = std::mem::take(&mut self.headers);
        http_answers::text(&headers, &self.bytes()?, false).map_err(Failure::from_host)
    }

    /// Reads the rest of the body and parses it as JSON.
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        Ok(json::decode(&self.text()?)?)
    }
}
