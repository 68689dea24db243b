//! One request and its answer, on their way through the broker.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body, Frame, Incoming};
use loom_engine::{
    Exchange, Refusal, Size,
    manifest::{SecretSpec, ToolSpec},
};
use loom_journal::{FailureKind, payload::EgressDenial};
use tokio::sync::OwnedSemaphorePermit;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};

use super::{
    Granted,
    allowlist::Origin,
    route::Unreached,
    scrub::{Patterns, Scrubber},
};

/// A line of TOML: `key`, with `more` added to its list.
fn line(key: &str, list: &[String], more: String) -> String {
    format!("{key} = {:?}", [list, &[more]].concat())
}

/// A further line of TOML that keeps each secret to the hosts that it has now, if one is needed.
fn bound_secrets(spec: &ToolSpec) -> String {
    let bind = |secret: &SecretSpec| match secret {
        SecretSpec::Name(name) => format!("{{ name = {name:?}, hosts = {:?} }}", spec.egress),
        SecretSpec::Bound { name, hosts } => format!("{{ name = {name:?}, hosts = {hosts:?} }}"),
    };
    match spec.secrets.iter().any(|secret| matches!(secret, SecretSpec::Name(_))) {
        true => format!("\nsecrets = [{}]", spec.secrets.iter().map(bind).collect::<Vec<_>>().join(", ")),
        false => String::new(),
    }
}

async fn within<T>(
    limit: Option<Duration>,
    error: Error,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(limit.unwrap_or(Duration::MAX), work).await.unwrap_or(Err(error))
}

fn content_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

impl Granted {
    pub(crate) fn max_body(&self) -> Size {
        self.call.spec.max_body.unwrap_or(self.call.limits.payload)
    }

    fn deny(&self, target: &str, why: &str) -> Error {
        let scrub = |text| self.grant.secrets.scrub(text);
        let (target, message) =
            (scrub(target.into()), scrub(format!("`{}` may not reach {target}: {why}", self.call.tool)));
        self.call.deny(EgressDenial { target, message });
        Error::HttpRequestDenied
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
            Unreached::Unlisted => (
                "it is not on the allowlist".into(),
                line("egress", &spec.egress, origin.to_string()) + &bound_secrets(spec),
            ),
            Unreached::Private(address) => {
                let range = ipnet::IpNet::from(address).to_string();
                (
                    format!("it resolves to the private address {address}"),
                    line("private-networks", &spec.private_networks, range),
                )
            }
        };
        self.deny(
            &origin.to_string(),
            &format!(
                "{why}. To allow it, put this under {}: {line}",
                loom_engine::manifest::tool_header(&self.call.tool)
            ),
        )
    }

    pub(crate) async fn send(
        self,
        request: Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<Response<WasiBody>, Error> {
        let (mut head, body) = request.into_parts();
        let (origin, secrets, most) = (self.origin(&head)?, &self.grant.secrets, self.max_body().0);
        let route = self.grant.route.clone().ok_or_else(|| self.unreached(&origin, Unreached::Unlisted))?;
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
        let (patterns, is_change) = (secrets.patterns_for(&origin), !head.method.is_safe());
        secrets.reveal(&origin, &mut head).map_err(|_| Error::HttpRequestUriInvalid)?;
        head.headers
            .insert(header::HOST, origin.authority().try_into().map_err(|_| Error::HttpRequestUriInvalid)?);
        let span = HeaderValue::try_from(self.call.span.to_string()).expect("it is hex");
        head.headers.entry("traceparent").or_insert(span);
        if !patterns.is_empty() {
            // A compressed answer, or one in pieces, could not be scrubbed.
            head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            head.headers.remove(header::RANGE);
        }
        let connection =
            async { route.connection(&origin).await.map_err(|why| self.unreached(&origin, why)) };
        let connected = within(options.connect_timeout, Error::ConnectionTimeout, connection).await;
        let mut sender = connected.inspect_err(|error| {
            let is_denied = matches!(error, Error::HttpRequestDenied);
            let kind = if is_denied { FailureKind::Permanent } else { FailureKind::Transient };
            self.call.exchanged(is_change, Exchange::Refused(Refusal { kind, retry_after_ms: None }));
        })?;

        self.call.cleared().await;
        self.call.asking();
        let exchange = async {
            sender.try_send_request(Request::from_parts(head, self.outbound(body))).await.map_err(
                |mut error| {
                    // It comes back if it never left.
                    error.take_message().inspect(|_| self.call.answered());
                    Error::Hyper(error.into_error())
                },
            )
        };
        let response = within(options.first_byte_timeout, Error::ConnectionReadTimeout, exchange).await?;
        route.recycle(origin, sender);
        let refusal = super::answer::refusal(response.status(), response.headers());
        self.call.exchanged(is_change, refusal.map_or(Exchange::Accepted, Exchange::Refused));
        self.inbound(response, patterns, options.between_bytes_timeout, place)
    }

    /// A request's body, metered and capped.
    fn outbound(&self, body: WasiBody) -> WasiBody {
        let (call, most) = (self.call.clone(), self.max_body().0);
        let metered = body.map_frame(move |frame| {
            call.count_bytes(frame.data_ref().map_or(0, Bytes::len));
            frame
        });
        let capped = http_body_util::Limited::new(metered, most.try_into().unwrap_or(usize::MAX));
        capped
            .map_err(|error| error.downcast().map_or(Error::HttpRequestBodySize(None), |error| *error))
            .boxed_unsync()
    }

    /// An answer, metered, capped and scrubbed.
    fn inbound(
        &self,
        response: Response<Incoming>,
        patterns: Arc<Patterns>,
        patience: Option<Duration>,
        place: OwnedSemaphorePermit,
    ) -> Result<Response<WasiBody>, Error> {
        let (mut head, body) = response.into_parts();
        if !patterns.is_empty() {
            let is_plain = |name, plain: &str| {
                head.headers
                    .get_all(name)
                    .iter()
                    .all(|it| it.as_bytes().eq_ignore_ascii_case(plain.as_bytes()))
            };
            if !is_plain(header::CONTENT_ENCODING, "identity")
                || !is_plain(header::TRANSFER_ENCODING, "chunked")
            {
                return Err(Error::HttpResponseContentCoding(None));
            }
            head.headers.remove(header::CONTENT_LENGTH);
            for value in head.headers.values_mut() {
                *value = HeaderValue::from_bytes(&patterns.scrub(value.as_bytes()))
                    .map_err(|_| Error::HttpProtocolError)?;
            }
        }
        self.call.answered();

        let reader = Reader {
            attempt: self.clone(),
            body,
            scrubber: Scrubber::new(patterns),
            received: 0,
            patience,
            _place: place,
        };
        let frames = futures_util::stream::try_unfold(Some(reader), async |reader| {
            let Some(mut reader) = reader else { return Ok(None) };
            let (bytes, is_last) = reader.read().await?;
            Ok((!bytes.is_empty()).then(|| (Frame::data(bytes.into()), (!is_last).then_some(reader))))
        });
        Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()))
    }
}

struct Reader {
    attempt: Granted,
    body: Incoming,
    scrubber: Scrubber,
    received: u64,
    patience: Option<Duration>,
    _place: OwnedSemaphorePermit,
}

impl Reader {
    /// Some bytes, and whether they are the last. Only the last may be none.
    async fn read(&mut self) -> Result<(Vec<u8>, bool), Error> {
        let call = &self.attempt.call;
        loop {
            let size = self.received.saturating_add(self.body.size_hint().lower());
            if size > self.attempt.max_body().0 {
                // The request has taken effect, and the tool cannot learn with what result.
                call.asking();
                return Err(Error::HttpResponseBodySize(Some(size)));
            }
            let frame = async { self.body.frame().await.transpose().map_err(Error::Hyper) };
            let Some(frame) = within(self.patience, Error::ConnectionReadTimeout, frame)
                .await
                .inspect_err(|_| call.asking())?
            else {
                return Ok((self.scrubber.finish(), true));
            };
            let data = frame.into_data().unwrap_or_default();
            call.count_bytes(data.len());
            self.received += data.len() as u64;
            if self.received <= self.attempt.max_body().0
                && let bytes = self.scrubber.push(&data)
                && !bytes.is_empty()
            {
                return Ok((bytes, false));
            }
        }
    }
}
