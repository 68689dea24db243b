//! Time and chance: the two things that a simulation must control.

use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use loom_journal::{Digest, Millis};

/// The engine's only source of time and randomness.
pub trait Clock: Send + Sync + 'static {
    /// The time. It may jump either way.
    fn now(&self) -> Millis;

    /// Returns once [`now`](Self::now) has reached `time`.
    fn sleep_until(&self, time: Millis) -> BoxFuture<'static, ()>;

    /// Bits that nobody can guess.
    fn entropy(&self) -> Digest;
}

/// The machine's clock.
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Millis {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as Millis)
    }

    fn sleep_until(&self, time: Millis) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            // In slices, because the runtime's timer stands still while the machine sleeps.
            while let left @ 1.. = time.saturating_sub(Self.now()) {
                tokio::time::sleep(Duration::from_millis(left.min(10_000))).await;
            }
        })
    }

    fn entropy(&self) -> Digest {
        Digest(rand::random())
    }
}

/// `span` milliseconds after `time`, capped at the end of the year 9999 so that any store holds it.
pub(crate) fn after(time: Millis, span: u64) -> Millis {
    time.saturating_add(span).min(253_402_300_799_999)
}
