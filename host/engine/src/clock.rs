//! Time and chance: the two things that a simulation must control.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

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

/// A node's clock, set by the database's where that has one. So nodes agree on timers and rates.
pub(crate) struct NodeClock {
    own: Arc<dyn Clock>,
    ahead: Arc<AtomicI64>,
}

impl NodeClock {
    pub(crate) fn new(own: Arc<dyn Clock>) -> Self {
        Self { own, ahead: Arc::default() }
    }

    /// The database's clock showed `time` at some point in the last `age` milliseconds.
    pub(crate) fn adjust(&self, time: Millis, age: u64) {
        let now = self.now();
        self.ahead.fetch_add(now.clamp(time, time + age + 1) as i64 - now as i64, Relaxed);
    }

    pub(crate) fn now(&self) -> Millis {
        self.own.now().saturating_add_signed(self.ahead.load(Relaxed))
    }

    pub(crate) fn sleep_until(&self, time: Millis) -> BoxFuture<'static, ()> {
        let (own, ahead) = (self.own.clone(), self.ahead.clone());
        let target = move || time.saturating_add_signed(-ahead.load(Relaxed));
        Box::pin(async move {
            own.sleep_until(target()).await;
            while own.now() < target() {
                own.sleep_until(target()).await;
            }
        })
    }

    pub(crate) fn entropy(&self) -> Digest {
        self.own.entropy()
    }
}

/// `span` milliseconds after `time`, capped at the end of the year 9999 so that any store holds it.
pub(crate) fn after(time: Millis, span: u64) -> Millis {
    time.saturating_add(span).min(253_402_300_799_999)
}
