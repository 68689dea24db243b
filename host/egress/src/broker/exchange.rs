//! The path of one request and its response through the broker.

use std::sync::atomic::Ordering;

use http::{HeaderValue, Method, Request, Response, Uri, header, request::Parts};
use ipnet::IpNet;
use loom_engine::attempt::Exchange;
use loom_journal::FailureKind;

use super::{GrantedCall, remedy, response::RequestFacts};
use crate::{
    answer,
    body::{Body, content_length},
    client::{SendError, Timeouts},
    error::Error,
    policy::Origin,
};

/// The default `User-Agent`. Some servers, such as GitHub's, refuse a request that has none.
const USER_AGENT: HeaderValue = HeaderValue::from_static(concat!("loom/", env!("CARGO_PKG_VERSION")));

impl GrantedCall {
    /// Sends a request, if the tool's settings allow it, and notes on the attempt what became of it.
    ///
    /// The request's URI must be absolute. The response's body is decompressed and scrubbed of secrets as it is read.
    pub async fn send(&self, request: Request<Body>, timeouts: Timeouts) -> Result<Response<Body>, Error> {
        let (mut head, body) = request.into_parts();
        let origin = self.check_origin(&head)?;
        let Some(client) = self.grant.route.as_ref().and_then(|route| route.client_for(&origin)) else {
            let fix = remedy::add_origin(&self.call, &origin);
            return Err(self.deny(&origin.to_string(), &format!("it is not on the allowlist. {fix}")));
        };
        if let Some(length) = content_length(&head.headers)
            && length > self.max_body().0
        {
            return Err(Error::RequestBodySize(length));
        }
        // A wait for a permit might never end, as only the tool itself can close its other requests.
        let permit =
            self.grant.request_permits.clone().try_acquire_owned().map_err(|_| Error::TooManyRequests)?;
        let facts = RequestFacts {
            is_head: head.method == Method::HEAD,
            secret_patterns: self.secrets().patterns_for(&origin),
            between_bytes_timeout: timeouts.between_bytes,
            permit,
        };
        let is_write = !head.method.is_safe();

        head.uri = path_and_query(&head.uri)?;
        let body = self.swap_in_secrets(&origin, &mut head, body).await?;
        self.set_own_headers(&origin, &mut head, !facts.secret_patterns.is_empty())?;

        let open = match client.send(&self.call, &origin, Request::from_parts(head, body), timeouts).await {
            Ok(open) => open,
            Err(error) => return Err(self.note_failure(&origin, error)),
        };
        let status = open.response.status();
        let refusal = answer::refusal(status, open.response.headers());
        self.call.note_exchange(is_write, refusal.map_or(Exchange::Accepted, Exchange::Failed));
        if status.is_redirection() {
            self.grant.was_redirected.store(true, Ordering::Relaxed);
        }
        self.receive(open, facts).await
    }

    /// Returns the request's origin. Denies a request that could lead to any other origin.
    fn check_origin(&self, head: &Parts) -> Result<Origin, Error> {
        let origin = Origin::of(&head.uri).map_err(|why| self.deny("that URL", why))?;
        let names_origin = |host: &HeaderValue| {
            host.to_str().is_ok_and(|host| Origin::new(origin.is_https, host).as_ref() == Ok(&origin))
        };
        // The origin's host is in lower case, which would hide a secret from the search.
        let host_as_written = head.uri.host().unwrap_or_default();
        if self.secrets().has_value_in(host_as_written.as_bytes()) {
            Err(self.deny("that host", "its name holds a secret"))
        } else if !head.headers.get_all(header::HOST).iter().all(names_origin) {
            Err(self.deny(&origin.to_string(), "its Host header names another host"))
        } else if head.method == Method::CONNECT {
            Err(self.deny(&origin.to_string(), "a CONNECT could lead anywhere"))
        } else {
            Ok(origin)
        }
    }

    fn set_own_headers(
        &self,
        origin: &Origin,
        head: &mut Parts,
        must_scrub_response: bool,
    ) -> Result<(), Error> {
        let headers = &mut head.headers;
        headers.insert(header::HOST, origin.authority().try_into().map_err(|_| Error::InvalidUri)?);
        let span =
            HeaderValue::try_from(self.call.span.to_string()).expect("a span is hex digits and dashes");
        headers.entry("traceparent").or_insert(span);
        headers.entry(header::USER_AGENT).or_insert(USER_AGENT);
        if must_scrub_response {
            // Otherwise the tool could ask for a coding that the broker cannot undo, or fetch a secret in ranges
            // that are too short to recognise.
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            headers.remove(header::RANGE);
        }
        Ok(())
    }

    /// Notes on the attempt why a request got no response, and returns the error for the tool.
    fn note_failure(&self, origin: &Origin, error: SendError) -> Error {
        match error {
            SendError::PrivateAddress(address) => {
                let fix = remedy::add_private_network(&self.call, IpNet::from(address));
                self.deny(
                    &origin.to_string(),
                    &format!("it resolves to the private address {address}. {fix}"),
                )
            }
            // The request stays open on the attempt, so the attempt's result is unknown.
            SendError::Failed(error) if error.may_have_been_delivered() => error,
            SendError::Failed(error @ (Error::Denied | Error::RequestBodySize(_))) => {
                self.note_undelivered(FailureKind::Permanent);
                error
            }
            SendError::Failed(error) => {
                self.note_undelivered(FailureKind::Transient);
                error
            }
        }
    }
}

/// Drops the scheme and the authority from `uri`.
fn path_and_query(uri: &Uri) -> Result<Uri, Error> {
    let text = match uri.query() {
        Some(query) => format!("{}?{query}", uri.path()),
        None => uri.path().into(),
    };
    let relative = Uri::try_from(text).map_err(|_| Error::InvalidUri)?;
    // A server would read anything else as a request for another origin.
    if !relative.path().starts_with('/') || relative.authority().is_some() {
        return Err(Error::InvalidUri);
    }
    Ok(relative)
}
