//! One request and its answer, on their way through the broker.

use std::{sync::atomic::Ordering, time::Duration};

use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri, header};
use loom_engine::attempt::{Exchange, Refusal};
use loom_journal::{FailureKind, payload::EgressDenial};
use loom_manifest::Size;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};

use super::{
    Granted, allowlist::Origin, answer, inbound::Asked, outbound::Stopped, remedy, route::Unreached,
};

/// For a request that names none. Some servers, such as GitHub's, refuse a request without one.
const USER_AGENT: HeaderValue = HeaderValue::from_static(concat!("loom/", env!("CARGO_PKG_VERSION")));

pub(super) async fn within<T>(
    limit: Option<Duration>,
    error: Error,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(limit.unwrap_or(Duration::MAX), work).await.unwrap_or(Err(error))
}

pub(super) fn content_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

impl Granted {
    pub fn max_body(&self) -> Size {
        self.call.spec.access.max_body.unwrap_or(self.call.limits.payload)
    }

    pub(super) fn deny(&self, target: &str, why: &str) -> Error {
        let scrub = |text| self.grant.secrets.scrub(text);
        let (target, message) =
            (scrub(target.into()), scrub(format!("`{}` may not reach {target}: {why}", self.call.tool)));
        self.call.note_denial(EgressDenial { target, message });
        self.note_unsent(FailureKind::Permanent);
        Error::HttpRequestDenied
    }

    /// Notes that a request has ended without reaching a server, and so has written nothing.
    fn note_unsent(&self, kind: FailureKind) {
        self.call.note_exchange(false, Exchange::Refused(Refusal { kind, retry_after_ms: None }));
    }

    /// The request's origin, if it names just one.
    fn origin(&self, request: &http::request::Parts) -> Result<Origin, Error> {
        let origin = Origin::of(&request.uri).map_err(|problem| self.deny("that URL", problem))?;
        let agrees = |host: &HeaderValue| {
            host.to_str().is_ok_and(|host| Origin::new(origin.is_https, host).as_ref() == Ok(&origin))
        };
        // In the name's own case, as lower case would hide a secret from the scrubber.
        let host = request.uri.host().unwrap_or_default();
        if self.grant.secrets.patterns.scrub(host.as_bytes()) != host.as_bytes() {
            Err(self.deny("that host", "its name holds a secret"))
        } else if !request.headers.get_all(header::HOST).iter().all(agrees) {
            Err(self.deny(&origin.to_string(), "its Host header names another host"))
        } else if request.method == Method::CONNECT {
            Err(self.deny(&origin.to_string(), "a CONNECT could lead anywhere"))
        } else {
            Ok(origin)
        }
    }

    fn unreached(&self, origin: &Origin, why: Unreached) -> Error {
        let spec = &self.call.spec;
        let (why, line) = match why {
            Unreached::Failed(error) => return error,
            Unreached::Unlisted => ("it is not on the allowlist".into(), remedy::egress(spec, origin)),
            Unreached::Private(address) => (
                format!("it resolves to the private address {address}"),
                remedy::private_network(spec, ipnet::IpNet::from(address).to_string()),
            ),
        };
        self.deny(&origin.to_string(), &format!("{why}. {}", remedy::allow(&self.call.tool, &line)))
    }

    pub async fn send(
        self,
        request: Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<Response<WasiBody>, Error> {
        let (mut head, body) = request.into_parts();
        let (origin, secrets, most) = (self.origin(&head)?, &self.grant.secrets, self.max_body().0);
        let route = self.grant.route.clone().filter(|it| it.allowlist.iter().any(|it| it.allows(&origin)));
        let route = route.ok_or_else(|| self.unreached(&origin, Unreached::Unlisted))?;
        if let Some(length) = content_length(&head.headers).filter(|length| *length > most) {
            return Err(Error::HttpRequestBodySize(Some(length)));
        }
        // Waiting could never end, as only the tool itself can close its other requests.
        let place =
            self.grant.requests.clone().try_acquire_owned().map_err(|_| Error::ConnectionLimitReached)?;

        let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        head.uri =
            Uri::try_from(format!("{}{query}", head.uri.path())).map_err(|_| Error::HttpRequestUriInvalid)?;
        // Anything else would be read as a request for another origin.
        if !head.uri.path().starts_with('/') || head.uri.authority().is_some() {
            return Err(Error::HttpRequestUriInvalid);
        }
        let patterns = secrets.patterns_for(&origin);
        let is_change = !head.method.is_safe();
        let is_head = head.method == Method::HEAD;
        self.check_head(&origin, &head)?;
        let stopped = Stopped::default();
        let body = self.outbound(&origin, &mut head, body, &stopped).await?;
        secrets.reveal(&origin, &mut head).map_err(|_| Error::HttpRequestUriInvalid)?;
        head.headers
            .insert(header::HOST, origin.authority().try_into().map_err(|_| Error::HttpRequestUriInvalid)?);
        let span = HeaderValue::try_from(self.call.span.to_string()).expect("it is hex");
        head.headers.entry("traceparent").or_insert(span);
        head.headers.entry(header::USER_AGENT).or_insert(USER_AGENT);
        if !patterns.is_empty() {
            // The tool could ask for a coding that the broker cannot undo, or for a secret in ranges
            // too short to recognise.
            head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            head.headers.remove(header::RANGE);
        }
        let connection = route.connection_for(&self.call, &origin, options.connect_timeout).await;
        let connected = connection.map_err(|why| self.unreached(&origin, why));
        let mut sender = connected.inspect_err(|error| {
            if !matches!(error, Error::HttpRequestDenied) {
                self.note_unsent(FailureKind::Transient);
            }
        })?;

        self.call.wait_for_lease().await;
        self.call.begin_request();
        let exchange = async {
            sender.try_send_request(Request::from_parts(head, body)).await.map_err(|mut error| {
                let refusal = stopped.lock().take();
                // A server cannot act on a request that never left, or whose body the broker cut short.
                if error.take_message().is_some() || refusal.is_some() {
                    self.call.end_request();
                    self.note_unsent(if refusal.is_some() {
                        FailureKind::Permanent
                    } else {
                        FailureKind::Transient
                    });
                }
                refusal.unwrap_or_else(|| Error::Hyper(error.into_error()))
            })
        };
        let response = within(options.first_byte_timeout, Error::ConnectionReadTimeout, exchange).await?;
        route.recycle(origin, sender);
        let refusal = answer::refusal(response.status(), response.headers());
        self.call.note_exchange(is_change, refusal.map_or(Exchange::Accepted, Exchange::Refused));
        if response.status().is_redirection() {
            self.grant.was_redirected.store(true, Ordering::Relaxed);
        }
        self.inbound(response, Asked { is_head, patterns, patience: options.between_bytes_timeout, place })
            .await
    }
}
