//! Time and randomness. The engine gets both from a [`Clock`], so that a simulation can control them.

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
    /// The time of day. It may jump forwards or backwards.
    fn now(&self) -> Millis;

    /// Returns once [`now`](Self::now) has reached `time`.
    fn sleep_until(&self, time: Millis) -> BoxFuture<'static, ()>;

    /// Random bits that nobody can guess.
    fn entropy(&self) -> Digest;

    /// The total time for which the machine has been suspended. Tokio's timer does not count that time.
    fn suspended(&self) -> Duration {
        Duration::ZERO
    }
}

/// The longest time for which [`SystemClock`] sleeps without checking the time of day.
const LONGEST_SLEEP: Millis = 10_000;

/// The machine's clock.
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Millis {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as Millis)
    }

    fn sleep_until(&self, time: Millis) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            // Tokio's timer stands still while the machine is suspended, so one long sleep could end far too late.
            while let remaining @ 1.. = time.saturating_sub(Self.now()) {
                tokio::time::sleep(Duration::from_millis(remaining.min(LONGEST_SLEEP))).await;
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

/// Measures elapsed time. If the clocks disagree, it reports the longer time.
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
        // Pausing a virtual machine may stop all its clocks, and only the time of day is corrected afterwards.
        let by_time_of_day = Duration::from_millis(self.clock.now().saturating_sub(self.started_at));
        by_time_of_day.max(self.started.elapsed() + suspended)
    }
}

/// A node's clock. If the database has a clock, this one follows it, so that all nodes agree on timers and rates.
#[derive(Clone)]
pub struct NodeClock {
    local: Arc<dyn Clock>,
    /// How many milliseconds this clock is ahead of `local`.
    offset: Arc<AtomicI64>,
}

impl NodeClock {
    pub(crate) fn new(local: Arc<dyn Clock>) -> Self {
        Self { local, offset: Arc::default() }
    }

    /// Moves this clock just far enough to agree with the database's clock, which showed `time` at some point in
    /// the last `age` milliseconds.
    pub(crate) fn adjust(&self, time: Millis, age: u64) {
        let now = self.now();
        let corrected = now.clamp(time, time + age + 1);
        self.offset.fetch_add(corrected as i64 - now as i64, Relaxed);
    }

    /// The time of day.
    pub fn now(&self) -> Millis {
        self.local.now().saturating_add_signed(self.offset.load(Relaxed))
    }

    pub(crate) fn sleep_until(&self, time: Millis) -> BoxFuture<'static, ()> {
        let local = self.local.clone();
        let offset = self.offset.clone();
        let local_time = move || time.saturating_add_signed(-offset.load(Relaxed));
        Box::pin(async move {
            local.sleep_until(local_time()).await;
            // The offset may have changed during the sleep.
            while local.now() < local_time() {
                local.sleep_until(local_time()).await;
            }
        })
    }

    pub(crate) fn stopwatch(&self) -> Stopwatch {
        let clock = self.local.clone();
        Stopwatch {
            started: Instant::now(),
            suspended_before: clock.suspended(),
            started_at: clock.now(),
            clock,
        }
    }

    /// Random bits that nobody can guess.
    pub fn entropy(&self) -> Digest {
        self.local.entropy()
    }
}

/// The end of the year 9999. Every store can hold a time up to this one.
const LATEST_TIME: Millis = 253_402_300_799_999;

/// The time `span` milliseconds after `time`, capped at the end of the year 9999.
pub fn after(time: Millis, span: u64) -> Millis {
    time.saturating_add(span).min(LATEST_TIME)
}
