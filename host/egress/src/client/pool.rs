//! How hyper's pool is set up, and when a connection is retired from it.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

use http::Extensions;
use hyper::rt::{Sleep, Timer};
use hyper_util::{
    client::legacy::{Builder, connect::CaptureConnection},
    rt::{TokioExecutor, TokioTimer},
};

/// A connection that has been idle for this long is not used again. The limit is well under any server's keep-alive,
/// because a request that crosses the server's close goes unanswered. Unless the tool is idempotent, its step is
/// then in doubt, and needs an operator.
///
/// For HTTP/2, hyper counts this time from the start of the connection's latest request. Open requests still finish.
const IDLE_LIMIT: Duration = Duration::from_secs(1);
/// How often the pool closes the connections that have passed [`IDLE_LIMIT`].
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

/// An HTTP/2 connection gets no more requests once this many are open on it, and the next request dials another.
/// hyper would queue the requests beyond a server's limit, and RFC 9113 advises servers to allow at least 100.
pub(super) const MAX_STREAMS: u32 = 90;
/// How much of an HTTP/2 answer may arrive before the tool reads it.
const STREAM_WINDOW_BYTES: u32 = 1 << 20;
/// This is about what hyper allows for the head of an HTTP/1.1 answer. Its default for HTTP/2 is only 16 KiB.
const MAX_HEADER_BYTES: u32 = 400 << 10;

pub(super) fn builder() -> Builder {
    let mut builder = Builder::new(TokioExecutor::new());
    builder
        .retry_canceled_requests(false)
        .pool_idle_timeout(IDLE_LIMIT)
        .pool_timer(SweepTimer)
        .http2_max_header_list_size(MAX_HEADER_BYTES)
        .http2_initial_stream_window_size(STREAM_WINDOW_BYTES)
        // There is room for every stream, so an attempt that reads slowly cannot hold up the others.
        .http2_initial_connection_window_size(MAX_STREAMS * STREAM_WINDOW_BYTES);
    builder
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

/// How many requests are open on an HTTP/2 connection. The connector attaches a count to each such connection.
#[derive(Clone, Default)]
pub(super) struct StreamCount(Arc<AtomicU32>);

/// One request's use of a connection. The use ends when this is dropped.
pub(crate) struct ConnectionUse {
    connection: CaptureConnection,
    /// An HTTP/1.1 connection has no count.
    streams: Option<StreamCount>,
    is_answered: bool,
}

impl ConnectionUse {
    pub(super) fn begin(connection: CaptureConnection) -> Self {
        let mut extras = Extensions::new();
        if let Some(connected) = &*connection.connection_metadata() {
            connected.get_extras(&mut extras);
        }
        let this = Self { connection, streams: extras.remove(), is_answered: false };
        if let Some(StreamCount(count)) = &this.streams
            && count.fetch_add(1, Ordering::Relaxed) + 1 >= MAX_STREAMS
        {
            this.retire_connection();
        }
        this
    }

    pub(super) fn note_answer(&mut self) {
        self.is_answered = true;
    }

    /// Gives the connection no more requests. It closes when the requests that it has are over.
    fn retire_connection(&self) {
        if let Some(connected) = &*self.connection.connection_metadata() {
            connected.poison();
        }
    }
}

impl Drop for ConnectionUse {
    fn drop(&mut self) {
        if let Some(StreamCount(count)) = &self.streams {
            count.fetch_sub(1, Ordering::Relaxed);
        }
        // The connection may be dead. Each new request would keep a dead HTTP/2 connection in the pool for longer.
        if !self.is_answered {
            self.retire_connection();
        }
    }
}
