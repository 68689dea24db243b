//! A tool's `rate` and `concurrency`, across all the executions of a node.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
};

use loom_journal::Millis;
use tokio::sync::{Mutex, Notify};

use crate::{Clock, clock::after, manifest::ToolSpec};

#[derive(Default)]
pub(crate) struct Throttle {
    /// When the latest attempts began. Whoever holds the lock is first in line.
    starts: Mutex<VecDeque<Millis>>,
    running: AtomicU32,
    freed: Notify,
}

/// A place among a tool's running attempts.
pub(crate) struct Turn(Arc<Throttle>);

impl Throttle {
    /// Waits until `spec` allows another attempt, and then for `room`, so that the attempt can
    /// begin at the time that it is counted for.
    pub(crate) async fn turn<T>(
        self: Arc<Self>,
        spec: &ToolSpec,
        clock: &dyn Clock,
        room: impl Future<Output = T>,
    ) -> (Turn, T) {
        let mut starts = self.starts.lock().await;
        while spec.concurrency.is_some_and(|most| self.running.load(SeqCst) >= most.get()) {
            self.freed.notified().await;
        }
        if let Some(rate) = spec.rate
            && let Some(oldest) = starts.len().checked_sub(rate.count as usize)
        {
            clock.sleep_until(after(starts[oldest], rate.per.0)).await;
        }
        let room = room.await;
        starts.push_back(clock.now());
        let surplus = starts.len().saturating_sub(spec.rate.map_or(0, |rate| rate.count as usize));
        starts.drain(..surplus);
        self.running.fetch_add(1, SeqCst);
        (Turn(self.clone()), room)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
        self.0.freed.notify_one();
    }
}
