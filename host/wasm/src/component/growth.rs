//! Paces the instances of tools that need new memory from the kernel.
//!
//! Most instances reuse the memory of one that has ended. But thousands of slow calls each need their own, and
//! touching it for the first time takes milliseconds. Other work would wait behind a burst of such starts.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::{Mutex, MutexGuard};

/// A component may have this many instances before any is paced.
const UNPACED: usize = 128;

/// Counts the instances of one component's tools.
#[derive(Default)]
pub(super) struct Growth {
    live: AtomicUsize,
    /// The most instances that there have been since there were last only a few.
    peak: AtomicUsize,
    turn: Mutex<()>,
}

/// Counts one instance until it is dropped.
pub(super) struct Counted<'a>(&'a Growth);

impl Growth {
    /// Counts a new instance. If it needs new memory, this waits for its turn, which lasts until the guard is dropped.
    pub(super) async fn add(&self) -> (Counted<'_>, Option<MutexGuard<'_, ()>>) {
        let live = self.live.fetch_add(1, Relaxed) + 1;
        let counted = Counted(self);
        if live <= UNPACED {
            self.peak.store(live, Relaxed);
        } else if self.peak.fetch_max(live, Relaxed) < live {
            let turn = self.turn.lock().await;
            // The tasks that are ready go first.
            tokio::task::yield_now().await;
            return (counted, Some(turn));
        }
        (counted, None)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.live.fetch_sub(1, Relaxed);
    }
}
