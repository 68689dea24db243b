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
use tokio::time::Instant;

/// The engine's only source of time and randomness.
pub trait Clock: Send + Sync + 'static {
    /// The time. It may jump either way.
    fn now(&self) -> Millis;

    /// Returns once [`now`](Self::now) has reached `time`.
    fn sleep_until(&self, time: Millis) -> BoxFuture<'static, ()>;

    /// Bits that nobody can guess.
    fn entropy(&self) -> Digest;

    /// How long the machine has been suspended in all. The runtime's timer does not count that time.
    fn suspended(&self) -> Duration {
        Duration::ZERO
    }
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

    #[cfg(any(target_os = "linux", target_os = "android"))]
    fn suspended(&self) -> Duration {
        use rustix::time::{ClockId, clock_gettime};
        let read = |clock| Duration::try_from(clock_gettime(clock)).unwrap_or_default();
        let awake = read(ClockId::Monotonic);
        read(ClockId::Boottime).saturating_sub(awake)
    }
}

/// Measures the time since it was started, and errs towards too much.
#[derive(Clone)]
pub(crate) struct Stopwatch {
    clock: Arc<dyn Clock>,
    started: Instant,
    suspended_before: Duration,
    started_at: Millis,
}

impl Stopwatch {
    pub(crate) fn elapsed(&self) -> Duration {
        let suspended = self.clock.suspended().saturating_sub(self.suspended_before);
        // A paused virtual machine may stop every clock, and then only the time of day is put right.
        let by_time_of_day = Duration::from_millis(self.clock.now().saturating_sub(self.started_at));
        by_time_of_day.max(self.started.elapsed() + suspended)
    }
}

/// A node's clock. If the database has a clock, this one follows it, so that all nodes agree on timers and rates.
#[derive(Clone)]
pub struct NodeClock {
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

    /// The time.
    pub fn now(&self) -> Millis {
        self.own.now().saturating_add_signed(self.ahead.load(Relaxed))
    }

    pub(crate) fn sleep_until(&self, time: Millis) -> BoxFuture<'static, ()> {
        let own = self.own.clone();
        let ahead = self.ahead.clone();
        let target = move || time.saturating_add_signed(-ahead.load(Relaxed));
        Box::pin(async move {
            own.sleep_until(target()).await;
            while own.now() < target() {
                own.sleep_until(target()).await;
            }
        })
    }

    pub(crate) fn stopwatch(&self) -> Stopwatch {
        let clock = self.own.clone();
        Stopwatch {
            started: Instant::now(),
            suspended_before: clock.suspended(),
            started_at: clock.now(),
            clock,
        }
    }

    /// Bits that nobody can guess.
    pub fn entropy(&self) -> Digest {
        self.own.entropy()
    }
}

/// `span` milliseconds after `time`, capped at the end of the year 9999 so that any store holds it.
pub fn after(time: Millis, span: u64) -> Millis {
    time.saturating_add(span).min(253_402_300_799_999)
}
