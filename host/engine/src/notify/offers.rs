//! Waking the workers that wait for a task.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// The signal of each queue that a worker has waited on.
#[derive(Default)]
pub(crate) struct TaskOffers(Mutex<HashMap<Arc<str>, Arc<Notify>>>);

impl TaskOffers {
    pub(crate) fn signal_of(&self, queue: &Arc<str>) -> Arc<Notify> {
        self.0.lock().entry(queue.clone()).or_default().clone()
    }

    /// Wakes one worker of `queue`. If that worker may have left tasks behind, it wakes the next.
    pub(crate) fn wake_one(&self, queue: &str) {
        if let Some(signal) = self.0.lock().get(queue) {
            signal.notify_one();
        }
    }
}
