//! A clock that can jump forward.

use std::time::Duration;

use futures_util::future::BoxFuture;
use loom_engine::{Clock, SystemClock};
use loom_journal::{Digest, Millis};
use tokio::{
    sync::{Mutex, MutexGuard, watch},
    time::{Instant, timeout},
};

/// The clock of a test server. A server that has one in its settings serves `POST /v1/test/clock`.
#[derive(Debug)]
pub struct TestClock {
    created: Instant,
    /// The time of day is this plus the time since `created`. A jump adds to it.
    origin: watch::Sender<Millis>,
    skipping: Mutex<()>,
}

fn elapsed(since: Instant) -> Millis {
    since.elapsed().as_millis() as Millis
}

impl TestClock {
    /// Returns a clock that shows `time` now.
    pub fn starting_at(time: Millis) -> Self {
        Self { created: Instant::now(), origin: watch::Sender::new(time), skipping: Mutex::default() }
    }

    /// Waits until no other skip is under way.
    pub(super) async fn begin_skip(&self) -> MutexGuard<'_, ()> {
        self.skipping.lock().await
    }

    /// Moves the clock `length` milliseconds forward. No sleep ends early until [`Self::wake_sleepers`].
    pub(super) fn jump(&self, length: u64) {
        self.origin.send_if_modified(|origin| {
            *origin += length;
            false
        });
    }

    pub(super) fn wake_sleepers(&self) {
        self.origin.send_modify(|_| {});
    }
}

impl Clock for TestClock {
    fn now(&self) -> Millis {
        *self.origin.borrow() + elapsed(self.created)
    }

    fn sleep_until(&self, time: Millis) -> BoxFuture<'static, ()> {
        let created = self.created;
        let mut origin = self.origin.subscribe();
        Box::pin(async move {
            loop {
                let remaining = time.saturating_sub(*origin.borrow_and_update() + elapsed(created));
                if remaining == 0 {
                    return;
                }
                let remaining = Duration::from_millis(remaining);
                if let Ok(Err(_clock_is_gone)) = timeout(remaining, origin.changed()).await {
                    return std::future::pending().await;
                }
            }
        })
    }

    fn entropy(&self) -> Digest {
        SystemClock.entropy()
    }
}
