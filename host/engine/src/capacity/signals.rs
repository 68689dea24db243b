//! The flags through which the rest of the node interrupts a waiting driver.

use std::{
    sync::atomic::{AtomicU8, Ordering::SeqCst},
    task::Context,
};

use futures_util::task::AtomicWaker;

/// The flags of one driver. Raising a flag wakes the driver.
#[derive(Default)]
pub(crate) struct Signals {
    flags: AtomicU8,
    waker: AtomicWaker,
}

impl Signals {
    /// The execution has new mail.
    pub(crate) const MAIL: u8 = 1;
    /// The driver must drop its flow's instance.
    pub(crate) const EVICT: u8 = 2;
    /// The node is shutting down.
    pub(crate) const DRAIN: u8 = 4;
    /// There is a new deployment.
    pub(crate) const DEPLOYED: u8 = 8;
    /// A caller waits in the chain's line of requests.
    pub(crate) const REQUEST: u8 = 16;

    pub(crate) fn raise(&self, flag: u8) {
        self.flags.fetch_or(flag, SeqCst);
        self.waker.wake();
    }

    /// Clears and returns the raised flags.
    pub(crate) fn take(&self) -> u8 {
        self.flags.swap(0, SeqCst)
    }

    pub(crate) fn poll(&self, cx: &Context<'_>) -> u8 {
        self.waker.register(cx.waker());
        self.take()
    }
}
