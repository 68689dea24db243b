//! Ties the writes of an HTTP/2 connection to the request that is using it.
//!
//! The `h2` crate holds a request back for as long as the server allows no stream or no data. It cannot withdraw
//! the head of such a request, and writes it whenever the server is ready. The gate sits below `h2`, so that the
//! request cannot leave after the lease has run out, or after its attempt has been dropped.

use std::{
    io,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
};

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use parking_lot::Mutex;

use super::Caller;

/// The connector attaches a gate to each HTTP/2 connection.
#[derive(Clone, Default)]
pub(super) struct WriteGate(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Yields an item whenever it is polled while the lease is in force. It is set only while a request uses the
    /// connection, because a lease that is lost never comes into force again.
    lease: Option<BoxStream<'static, ()>>,
    is_closed: bool,
    /// Wakes the task that reads and writes the connection.
    waker: Option<Waker>,
}

impl WriteGate {
    /// Makes each write wait for the lease of `caller`.
    pub(super) fn require_lease(&self, caller: Arc<impl Caller>) {
        let checks = stream::repeat(caller).then(|caller| async move { caller.wait_for_lease().await });
        self.update(|state| state.lease = Some(checks.boxed()));
    }

    /// Undoes [`require_lease`](Self::require_lease).
    pub(super) fn open(&self) {
        self.update(|state| state.lease = None);
    }

    /// Fails every later read and write, which ends the connection.
    pub(super) fn close(&self) {
        self.update(|state| state.is_closed = true);
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.0.lock();
        change(&mut state);
        if let Some(waker) = state.waker.take() {
            waker.wake();
        }
    }

    /// Fails if the gate is closed. Otherwise the task is woken when the gate changes.
    pub(super) fn check_not_closed(&self, context: &Context<'_>) -> io::Result<()> {
        self.0.lock().check_not_closed(context)
    }

    /// Is ready when the connection may write.
    pub(super) fn poll_writable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = self.0.lock();
        state.check_not_closed(context)?;
        if let Some(lease) = &mut state.lease {
            ready!(lease.poll_next_unpin(context));
        }
        Poll::Ready(Ok(()))
    }
}

impl State {
    fn check_not_closed(&mut self, context: &Context<'_>) -> io::Result<()> {
        if self.is_closed {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        self.waker = Some(context.waker().clone());
        Ok(())
    }
}
