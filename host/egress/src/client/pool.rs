//! Chooses the hyper client for each request, so that a connection carries one request at a time.
//!
//! hyper's pool does that by itself for HTTP/1.1. But it puts all requests to an origin on one HTTP/2 connection,
//! and queues those beyond the server's limit on streams, which it does not reveal. A queued request would count
//! as sent, and one broken connection would put many steps in doubt. So a request that may get HTTP/2 borrows a
//! hyper client that no other request is using.

use std::{
    collections::HashSet,
    pin::Pin,
    sync::Arc,
    time::{Duration, Instant},
};

use http::Extensions;
use hyper::rt::{Sleep, Timer};
use hyper_util::{
    client::legacy::{self, connect::CaptureConnection},
    rt::{TokioExecutor, TokioTimer},
};
use parking_lot::Mutex;

use super::{Caller, connector::Connector, gate::WriteGate, request_body::BodyHandle};
use crate::policy::Origin;

/// A connection that has been idle for this long is not used again. The limit is well under any server's keep-alive,
/// because a request that crosses the server's close gets no response. Unless the tool is idempotent, its step is
/// then in doubt, and needs an operator.
///
/// For HTTP/2, hyper counts this time from the start of the connection's latest request. Open requests still finish.
const IDLE_LIMIT: Duration = Duration::from_secs(1);
/// How often the pool closes the connections that have passed [`IDLE_LIMIT`].
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

/// How much of an HTTP/2 response may arrive before the tool reads it.
const STREAM_WINDOW_BYTES: u32 = 1 << 20;
/// This is about what hyper allows for the head of an HTTP/1.1 response. Its default for HTTP/2 is only 16 KiB.
const MAX_HEADER_BYTES: u32 = 400 << 10;

type HyperClient = legacy::Client<Connector, BodyHandle>;

/// One tool's hyper clients.
pub(super) struct Pool {
    connector: Connector,
    /// This client never offers HTTP/2, so requests can share it.
    http1_client: HyperClient,
    /// The HTTPS origins that have demanded HTTP/1.1.
    http1_origins: Mutex<HashSet<Origin>>,
    /// The clients that offer HTTP/2 and that no request is using. The latest to be returned comes last.
    spares: Arc<Mutex<Vec<Spare>>>,
}

struct Spare {
    client: HyperClient,
    origin: Origin,
    since: tokio::time::Instant,
}

/// A hyper client for one request.
pub(super) struct Loan {
    pub(super) client: HyperClient,
    origin: Origin,
    /// Where the client goes back to. The shared HTTP/1.1 client does not go back.
    spares: Option<Arc<Mutex<Vec<Spare>>>>,
}

impl Pool {
    pub(super) fn new(connector: Connector) -> Self {
        Self {
            http1_client: hyper_client(connector.without_http2()),
            connector,
            http1_origins: Mutex::default(),
            spares: Arc::default(),
        }
    }

    pub(super) fn lend(&self, origin: &Origin) -> Loan {
        if !origin.is_https || self.http1_origins.lock().contains(origin) {
            return Loan { client: self.http1_client.clone(), origin: origin.clone(), spares: None };
        }
        let mut spares = self.spares.lock();
        let client = match spares.iter().rposition(|spare| spare.origin == *origin) {
            Some(index) => spares.remove(index).client,
            None => hyper_client(self.connector.clone()),
        };
        Loan { client, origin: origin.clone(), spares: Some(self.spares.clone()) }
    }

    pub(super) fn stop_offering_http2(&self, origin: &Origin) {
        self.http1_origins.lock().insert(origin.clone());
    }
}

impl Loan {
    fn give_back(&self) {
        let Some(spares) = &self.spares else { return };
        let mut spares = spares.lock();
        let now = tokio::time::Instant::now();
        // These clients have no connection left.
        let expired = spares.partition_point(|spare| now - spare.since > IDLE_LIMIT);
        spares.drain(..expired);
        spares.push(Spare { client: self.client.clone(), origin: self.origin.clone(), since: now });
    }
}

fn hyper_client(connector: Connector) -> HyperClient {
    legacy::Builder::new(TokioExecutor::new())
        .retry_canceled_requests(false)
        .pool_idle_timeout(IDLE_LIMIT)
        .pool_timer(SweepTimer)
        .http2_max_header_list_size(MAX_HEADER_BYTES)
        .http2_initial_stream_window_size(STREAM_WINDOW_BYTES)
        .build(connector)
}

/// A timer that makes the pool sweep once every [`SWEEP_INTERVAL`].
///
/// By itself, the pool sweeps once every [`IDLE_LIMIT`]. An idle connection could then keep its file descriptor
/// for twice that limit, while other work waits for a descriptor.
#[derive(Clone)]
struct SweepTimer;

impl Timer for SweepTimer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Sleep>> {
        self.sleep_until(self.now() + duration)
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn Sleep>> {
        TokioTimer::new().sleep_until(deadline.min(self.now() + SWEEP_INTERVAL))
    }

    fn now(&self) -> Instant {
        TokioTimer::new().now()
    }
}

/// One request's use of a connection. The use ends when this is dropped.
pub(crate) struct ConnectionUse {
    loan: Loan,
    /// An HTTP/1.1 connection has no gate.
    gate: Option<WriteGate>,
    progress: Progress,
}

enum Progress {
    AwaitingResponse,
    /// The response began before the request's body had ended. The upload may keep the server's only stream.
    EarlyResponse,
    Response,
}

impl ConnectionUse {
    pub(super) fn begin(loan: Loan, connection: &CaptureConnection, caller: &Arc<impl Caller>) -> Self {
        let mut extras = Extensions::new();
        if let Some(connected) = &*connection.connection_metadata() {
            connected.get_extras(&mut extras);
        }
        let gate = extras.remove::<WriteGate>();
        if let Some(gate) = &gate {
            gate.require_lease(caller.clone());
        }
        Self { loan, gate, progress: Progress::AwaitingResponse }
    }

    pub(super) fn note_response(&mut self, is_uploading: bool) {
        self.progress = if is_uploading { Progress::EarlyResponse } else { Progress::Response };
    }
}

impl Drop for ConnectionUse {
    fn drop(&mut self) {
        if let Some(gate) = &self.gate {
            match self.progress {
                // The connection may be dead, or may still hold the request. hyper closes HTTP/1.1 by itself.
                Progress::AwaitingResponse => gate.close(),
                Progress::EarlyResponse | Progress::Response => gate.open(),
            }
        }
        if matches!(self.progress, Progress::Response) {
            self.loan.give_back();
        }
    }
}
