//! The clock and the randomness of a scenario.

use std::{
    pin::Pin,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use loom_engine::Clock;
use loom_journal::{Digest, Millis};
use tokio::time::Instant;

/// Follows the time of a paused Tokio runtime, which jumps ahead whenever all of its tasks are waiting.
pub(super) struct VirtualClock {
    /// The scenario's start time.
    started_at: Millis,
    /// Tokio's time at `started_at`.
    start_instant: Instant,
    seed: Digest,
    /// How many times `entropy` has been called.
    draws: AtomicU64,
}

impl VirtualClock {
    pub(super) fn new(started_at: Millis, seed: Digest) -> Self {
        Self { started_at, start_instant: Instant::now(), seed, draws: AtomicU64::new(0) }
    }

    pub(super) fn started_at(&self) -> Millis {
        self.started_at
    }
}

impl Clock for VirtualClock {
    fn now(&self) -> Millis {
        self.started_at + self.start_instant.elapsed().as_millis() as u64
    }

    fn sleep_until(&self, time: Millis) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(tokio::time::sleep(Duration::from_millis(time.saturating_sub(self.now()))))
    }

    /// The first draw becomes the execution's seed, so it returns the scenario's seed unchanged.
    fn entropy(&self) -> Digest {
        match self.draws.fetch_add(1, Relaxed) {
            0 => self.seed,
            draw => self.seed.derive("draw", &draw.to_string()),
        }
    }
}
