//! What stands before every route: who is asking, whether there is room, and how much they may send.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{MatchedPath, Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use loom_api::{Action, Caller, Error, ErrorCode, Result};
use loom_engine::{
    capacity::{FairPool, PoolFull, PoolPermit},
    notify::SpanId,
};
use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use super::{Server, Settings};

/// A body up to this size is not counted, so that large ones cannot crowd it out.
const SMALL: usize = 64 << 10;
/// A body must arrive at least this fast, in bytes a second, after the client timeout.
const SLOWEST: u64 = 64 << 10;
/// Room for the fields around a payload.
const ENVELOPE: u64 = 64 << 10;
/// The largest body with modules in it.
const PACKAGE: u64 = 1 << 30;

/// What clients hold at the moment.
pub(super) struct Load {
    requests: FairPool,
    /// In KiB.
    memory: FairPool,
}

/// A place among the requests under way.
#[derive(Clone)]
pub(super) struct Place(#[expect(dead_code, reason = "held, to be given back")] Arc<PoolPermit>);

/// Bytes that count against the server's memory until they are dropped.
#[derive(Default)]
struct Counted {
    bytes: Vec<u8>,
    kib: usize,
    held: Vec<PoolPermit>,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Load {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            requests: FairPool::new(settings.max_requests),
            memory: FairPool::new(settings.body_memory >> 10),
        }
    }
}

fn take(pool: &FairPool, party: Option<&str>, count: usize, what: &str) -> Result<PoolPermit> {
    pool.try_take(party, count as u32).map_err(|shortage| match (shortage, party) {
        (PoolFull::Share, Some(party)) => {
            ErrorCode::TooMany.with(format!("{party} has too {what} under way; try again shortly"))
        }
        _ => {
            ErrorCode::Unavailable.with(format!("the server has as {what} as it can hold; try again shortly"))
        }
    })
}

impl Server {
    pub(super) async fn authenticate(&self, headers: &HeaderMap) -> Result<Caller> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let bearer = text("authorization")
            .and_then(|it| it.split_once(' '))
            .filter(|it| it.0.eq_ignore_ascii_case("bearer"));
        let Some((_, token)) = bearer else {
            return Err(ErrorCode::Unauthenticated
                .with("give a token, as `Authorization: Bearer TOKEN` or in LOOM_TOKEN"));
        };
        let is_it = |own: &&String| blake3::hash(own.as_bytes()) == blake3::hash(token.as_bytes());
        let own = self.settings.token.as_ref().filter(is_it).map(|_| Caller::operator("env:LOOM_TOKEN"));
        let caller = self.api.authenticate(token).await?.or(own);
        let caller = caller
            .ok_or_else(|| ErrorCode::Unauthenticated.with("the token is not valid, or was revoked"))?;
        Ok(Caller { span: text("traceparent").and_then(SpanId::parse), ..caller })
    }

    /// `party` may have only half of the places.
    pub(super) fn admit(&self, party: Option<&str>) -> Result<Place> {
        if self.api.is_stopping() {
            return Err(ErrorCode::Unavailable.with("the server is stopping"));
        }
        Ok(Place(Arc::new(take(&self.load.requests, party, 1, "many requests")?)))
    }

    /// Makes room for `counted` to have `size` bytes. One body alone always fits.
    fn reserve(&self, party: Option<&str>, counted: &mut Counted, size: usize) -> Result<()> {
        let needed = if size > SMALL { self.load.memory.limit_for(party).min(size >> 10) } else { 0 };
        if needed > counted.kib {
            counted.held.push(take(&self.load.memory, party, needed - counted.kib, "much data")?);
            counted.kib = needed;
        }
        Ok(())
    }

    /// Part of an answer, counted until the client has taken it.
    pub(super) fn counted(&self, caller: &Caller, bytes: Vec<u8>) -> Result<Bytes> {
        let mut counted = Counted::default();
        self.reserve(caller.grant.tenant.as_deref(), &mut counted, bytes.len())?;
        Ok(Bytes::from_owner(Counted { bytes, ..counted }))
    }

    /// The same, for a request that may have changed something.
    pub(super) fn counted_afterwards(&self, caller: &Caller, bytes: Vec<u8>) -> Result<Bytes> {
        let refusal = |error| ErrorCode::Unavailable.with(format!("it was done, but {error} for the answer"));
        self.counted(caller, bytes).map_err(refusal)
    }

    /// The largest body that `caller` may send to a route that takes code, or to another.
    pub(super) fn body_limit(&self, caller: &Caller, takes_code: bool) -> u64 {
        let payload = self.api.engine.limits().payload.0.saturating_add(ENVELOPE);
        if takes_code && caller.may(Some(Action::Operate)).is_ok() { payload.max(PACKAGE) } else { payload }
    }

    pub(super) async fn read_body(&self, party: Option<&str>, mut body: Body, limit: u64) -> Result<Bytes> {
        let (began, mut counted) = (Instant::now(), Counted::default());
        loop {
            let length = counted.bytes.len();
            let size = body.size_hint().lower().saturating_add(length as u64);
            if size > limit {
                return Err(ErrorCode::TooLarge
                    .with(format!("the body is {size} bytes or more, over the limit of {limit}")));
            }
            let due = Instant::now().min(began + Duration::from_secs(length as u64 / SLOWEST));
            let frame = timeout_at(due + self.settings.client_timeout, body.frame())
                .await
                .map_err(|_| ErrorCode::TooSlow.with("the body came too slowly"))?;
            let Some(frame) = frame else { return Ok(Bytes::from_owner(counted)) };
            let data = frame.map_err(|error| ErrorCode::Invalid.with(error))?.into_data().unwrap_or_default();
            self.reserve(party, &mut counted, length + data.len())?;
            counted.bytes.extend_from_slice(&data);
        }
    }
}

pub(super) fn json_response(body: impl Into<Body>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body.into()).into_response()
}

pub(super) fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("answers have only string keys")
}

/// An API error as a response. `Error` belongs to another crate, so it cannot implement `IntoResponse`.
pub(super) struct HttpError(pub(super) Error);

pub(super) type HttpResult<T = Response> = std::result::Result<T, HttpError>;

impl<E: Into<Error>> From<E> for HttpError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let mut response = json_response(to_json(&serde_json::json!({"error": self.0})));
        *response.status_mut() = StatusCode::from_u16(self.0.code as u16).expect("each code is a status");
        let hint = match self.0.code {
            ErrorCode::Unauthenticated => Some((header::WWW_AUTHENTICATE, "Bearer")),
            ErrorCode::TooMany | ErrorCode::Unavailable => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(hint.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

/// Lets in only a request with a valid token, and gives its route the [`Caller`] and the [`Place`].
pub(super) async fn require_token(
    State(server): State<Arc<Server>>,
    mut request: Request,
    next: Next,
) -> HttpResult {
    let caller = server.authenticate(request.headers()).await?;
    let (name, place) = (caller.name.clone(), server.admit(caller.grant.tenant.as_deref())?);
    request.extensions_mut().insert(caller);
    request.extensions_mut().insert(place.clone());
    let mut response = next.run(request).await;
    response.extensions_mut().insert(name);
    drop(place);
    Ok(response)
}

/// Counts and logs every request, and tells browsers to take nothing for what it is not.
pub(super) async fn account(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let (method, began) = (request.method().clone(), Instant::now());
    let mut response = next.run(request).await;
    let (status, took) = (response.status().as_u16(), began.elapsed());
    server.telemetry.metrics.request(&route, status, took);
    let (token, ms) = (response.extensions().get::<Arc<str>>().map(|it| &**it), took.as_millis() as u64);
    if status == 500 || status == 403 {
        tracing::warn!(%method, route, status, token, ms, "a request was refused");
    } else {
        tracing::debug!(%method, route, status, token, ms, "a request was answered");
    }
    let always = [(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::CACHE_CONTROL, "no-store")];
    response.headers_mut().extend(always.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
