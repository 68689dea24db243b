//! The limits on requests in progress, and on the memory and time that their bodies take.
//!
//! A *party* is a tenant or a webhook. Each party may use at most half of the requests and half of the memory.

use std::{sync::Arc, time::Duration};

use axum::body::Body;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use loom_api::{Caller, Error, ErrorCode, Result};
use loom_engine::capacity::{FairPool, PoolFull, PoolPermit};
use tokio::time::{Instant, timeout_at};

use super::{
    end_user_limits::{EndUserLimits, EndUserPermit},
    settings::Settings,
};

/// A body up to this size does not count against the memory limit, so large bodies cannot crowd it out.
const SMALL_BODY_BYTES: usize = 64 << 10;
/// Once the client timeout has passed, a body must have arrived at this rate or faster.
const MIN_BYTES_PER_SECOND: u64 = 64 << 10;

/// What a server's clients are using at the moment.
pub(super) struct Capacity {
    requests: FairPool,
    end_users: EndUserLimits,
    memory_kib: FairPool,
    client_timeout: Duration,
}

/// Counts a request as in progress until every clone is dropped.
#[derive(Clone)]
pub(super) struct RequestPermit {
    _request: Arc<PoolPermit>,
    _end_user: Option<Arc<EndUserPermit>>,
}

/// A body that counts against the memory limit until it is dropped.
#[derive(Default)]
struct CountedBody {
    bytes: Vec<u8>,
    reserved_kib: usize,
    reservations: Vec<PoolPermit>,
}

impl AsRef<[u8]> for CountedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Capacity {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            requests: FairPool::new(settings.max_requests),
            end_users: EndUserLimits::new(settings.max_requests),
            memory_kib: FairPool::new(settings.body_memory >> 10),
            client_timeout: settings.client_timeout,
        }
    }

    pub(super) fn admit(&self, party: Option<&str>) -> Result<RequestPermit> {
        match self.requests.try_take(party, 1) {
            Ok(taken) => Ok(RequestPermit { _request: Arc::new(taken), _end_user: None }),
            Err(shortage) => Err(overloaded(shortage, party, "too many requests")),
        }
    }

    /// Like [`admit`](Self::admit), for a request that has a token.
    pub(super) fn admit_caller(&self, caller: &Caller) -> Result<RequestPermit> {
        let end_user = self.end_users.admit(caller)?;
        Ok(RequestPermit { _end_user: end_user.map(Arc::new), ..self.admit(caller.tenant())? })
    }

    /// Reads a request's body of up to `limit` bytes. It counts against the memory limit until it is dropped.
    pub(super) async fn read_body(&self, party: Option<&str>, mut body: Body, limit: u64) -> Result<Bytes> {
        let started = Instant::now();
        let mut received = CountedBody::default();
        loop {
            let length = received.bytes.len();
            let least_size = body.size_hint().lower().saturating_add(length as u64);
            if least_size > limit {
                let message = format!("the body is {least_size} bytes or more, over the limit of {limit}");
                return Err(ErrorCode::TooLarge.with(message));
            }
            // The client may not fall behind the minimum rate, or stay silent, for longer than its timeout.
            let due_at_min_rate = started + Duration::from_secs(length as u64 / MIN_BYTES_PER_SECOND);
            let deadline = due_at_min_rate.min(Instant::now()) + self.client_timeout;
            let data = match timeout_at(deadline, body.frame()).await {
                Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
                Ok(Some(Err(error))) => return Err(ErrorCode::Invalid.with(error)),
                Ok(None) => return Ok(Bytes::from_owner(received)),
                Err(_) => return Err(ErrorCode::TooSlow.with("the body arrived too slowly")),
            };
            self.reserve(party, &mut received, length + data.len())?;
            received.bytes.extend_from_slice(&data);
        }
    }

    /// Counts all or part of a response's body against the memory limit, until the client has read it.
    pub(super) fn count_response(&self, caller: &Caller, bytes: Vec<u8>) -> Result<Bytes> {
        let size = bytes.len();
        let mut body = CountedBody { bytes, ..CountedBody::default() };
        self.reserve(caller.party(), &mut body, size)?;
        Ok(Bytes::from_owner(body))
    }

    /// Like [`count_response`](Self::count_response), for a request that may have changed something. The
    /// error is always `unavailable`, because `too-many` would promise that nothing was stored.
    pub(super) fn count_response_after_write(&self, caller: &Caller, bytes: Vec<u8>) -> Result<Bytes> {
        self.count_response(caller, bytes).map_err(|error| {
            ErrorCode::Unavailable
                .with(format!("the request was carried out, but its response cannot be sent: {error}"))
        })
    }

    /// Reserves memory for `body` to grow to `size` bytes. A body never needs more than its party's whole
    /// share, so it always fits if it is the only one.
    fn reserve(&self, party: Option<&str>, body: &mut CountedBody, size: usize) -> Result<()> {
        if size <= SMALL_BODY_BYTES {
            return Ok(());
        }
        let needed_kib = self.memory_kib.limit_for(party).min(size >> 10);
        if needed_kib > body.reserved_kib {
            let taken = self.memory_kib.try_take(party, (needed_kib - body.reserved_kib) as u32);
            body.reservations.push(taken.map_err(|shortage| overloaded(shortage, party, "too much data"))?);
            body.reserved_kib = needed_kib;
        }
        Ok(())
    }
}

fn overloaded(shortage: PoolFull, party: Option<&str>, excess: &str) -> Error {
    match (shortage, party) {
        (PoolFull::Share, Some(party)) => {
            ErrorCode::TooMany.with(format!("{party} has {excess} under way; try again shortly"))
        }
        _ => ErrorCode::Unavailable.with(format!("the server has {excess} under way; try again shortly")),
    }
}
