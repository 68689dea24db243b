//! What stands before every route: who is asking, whether there is room, and how much they may send.

use std::{collections::HashMap, sync::Arc, time::Duration};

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
use loom_engine::SpanId;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout_at},
};

use super::{Server, Settings};
use crate::{Action, Caller, Error, ErrorCode, Result};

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
    requests: Arc<Semaphore>,
    /// Each tenant's or webhook's part of those.
    shares: Mutex<HashMap<String, Arc<Semaphore>>>,
    /// In KiB.
    memory: Arc<Semaphore>,
}

/// A place among the requests under way.
#[derive(Clone)]
pub(super) struct Place(
    #[expect(dead_code, reason = "held, to be given back")] Arc<[Option<OwnedSemaphorePermit>; 2]>,
);

/// Bytes that count against the server's memory until they are dropped.
struct Counted(Vec<u8>, #[expect(dead_code, reason = "held, to be given back")] Option<OwnedSemaphorePermit>);

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Load {
    pub(super) fn new(settings: &Settings) -> Self {
        let (requests, memory) =
            (Semaphore::new(settings.max_requests), Semaphore::new(settings.body_memory >> 10));
        Self { requests: requests.into(), shares: Mutex::default(), memory: memory.into() }
    }
}

fn full(what: &str) -> Error {
    ErrorCode::Unavailable.with(format!("the server has as {what} as it can hold; try again shortly"))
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
        let share = party.map(|party| {
            let new = || Arc::new(Semaphore::new(self.settings.max_requests.div_ceil(2)));
            let share = self.load.shares.lock().entry(party.into()).or_insert_with(new).clone();
            let refusal = |_| {
                ErrorCode::TooMany.with(format!("{party} has too many requests under way; try again shortly"))
            };
            share.try_acquire_owned().map_err(refusal)
        });
        let share = share.transpose()?;
        let place = self.load.requests.clone().try_acquire_owned().map_err(|_| full("many requests"))?;
        Ok(Place(Arc::new([share, Some(place)])))
    }

    /// Counts `size` bytes in all, of which `held` has some already. One body alone always fits.
    fn reserve(&self, held: &mut Option<OwnedSemaphorePermit>, size: usize) -> Result<()> {
        let needed = if size > SMALL { size.min(self.settings.body_memory) >> 10 } else { 0 };
        if let more @ 1.. = needed.saturating_sub(held.as_ref().map_or(0, OwnedSemaphorePermit::num_permits))
        {
            let more = self
                .load
                .memory
                .clone()
                .try_acquire_many_owned(more as u32)
                .map_err(|_| full("much data"))?;
            match held {
                Some(held) => held.merge(more),
                None => *held = Some(more),
            }
        }
        Ok(())
    }

    /// Part of an answer, counted until the client has taken it.
    pub(super) fn counted(&self, bytes: Vec<u8>) -> Result<Bytes> {
        let mut held = None;
        self.reserve(&mut held, bytes.len())?;
        Ok(Bytes::from_owner(Counted(bytes, held)))
    }

    /// The largest body that `caller` may send to a route that takes code, or to another.
    pub(super) fn body_limit(&self, caller: &Caller, takes_code: bool) -> u64 {
        let payload = self.api.engine.limits().payload.0.saturating_add(ENVELOPE);
        if takes_code && caller.may(Some(Action::Operate)).is_ok() { payload.max(PACKAGE) } else { payload }
    }

    pub(super) async fn read_body(&self, mut body: Body, limit: u64) -> Result<Bytes> {
        let (began, mut bytes, mut held) = (Instant::now(), Vec::new(), None);
        loop {
            let size = body.size_hint().lower().saturating_add(bytes.len() as u64);
            if size > limit {
                return Err(ErrorCode::TooLarge
                    .with(format!("the body is {size} bytes or more, over the limit of {limit}")));
            }
            let deadline =
                began + self.settings.client_timeout + Duration::from_secs(bytes.len() as u64 / SLOWEST);
            let frame = timeout_at(deadline, body.frame())
                .await
                .map_err(|_| ErrorCode::TooSlow.with("the body came too slowly"))?;
            let Some(frame) = frame else { return Ok(Bytes::from_owner(Counted(bytes, held))) };
            let data = frame.map_err(|error| ErrorCode::Invalid.with(error))?.into_data().unwrap_or_default();
            self.reserve(&mut held, bytes.len() + data.len())?;
            bytes.extend_from_slice(&data);
        }
    }
}

pub(super) fn json_response(body: impl Into<Body>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body.into()).into_response()
}

pub(super) fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("answers have only string keys")
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut response = json_response(to_json(&serde_json::json!({"error": self})));
        *response.status_mut() = StatusCode::from_u16(self.code as u16).expect("each code is a status");
        let hint = match self.code {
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
) -> Result<Response> {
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
