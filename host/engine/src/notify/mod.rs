//! Telling others what this node has committed: callers who wait, the other nodes, and telemetry.
//!
//! A notification is sent only after its commit is on disk, and nothing depends on its arrival. Whoever misses
//! one finds the same facts in the store. Nothing here can hold up a driver.

mod observer;
mod offers;
mod peers;
mod watchers;

use std::sync::{Arc, OnceLock};

use loom_journal::{Event, ExecutionId, State};
pub use observer::{Ended, EndedKind, Observer, SpanId};
use offers::TaskOffers;
pub(crate) use peers::{Hint, Peers};
use watchers::Watchers;
pub use watchers::{CommitOutcome, Delta, Watch};

use crate::storage::Storage;

/// Sends each notification to everybody who wants it.
pub(crate) struct Notifier {
    pub(crate) watchers: Arc<Watchers>,
    pub(crate) peers: Peers,
    pub(crate) offers: TaskOffers,
    observer: OnceLock<Arc<dyn Observer>>,
}

impl Notifier {
    pub(crate) fn new(storage: Arc<Storage>) -> Self {
        Self {
            watchers: Arc::default(),
            peers: Peers::new(storage),
            offers: TaskOffers::default(),
            observer: OnceLock::new(),
        }
    }

    pub(crate) fn set_observer(&self, observer: Arc<dyn Observer>) {
        assert!(self.observer.set(observer).is_ok(), "the engine has an observer already");
    }

    /// What `event` has ended, if an observer wants to know. `state` must include the event.
    pub(crate) fn ended_by(&self, state: &State, event: &Event) -> Vec<Ended> {
        if self.observer.get().is_some() { observer::ended_by(state, event) } else { Vec::new() }
    }

    /// Announces a commit to the log of `id`, which is on disk.
    pub(crate) fn committed(&self, id: &ExecutionId, outcome: CommitOutcome, ended: Vec<Ended>) {
        let hint = if let CommitOutcome::Running = outcome { Hint::Committed } else { Hint::Stopped };
        self.watchers.committed(id, outcome);
        self.peers.send(|| hint(id.root()));
        if let Some(observer) = self.observer.get() {
            ended.into_iter().for_each(|ended| observer.observe(ended));
        }
    }

    /// Announces that `queue` has a new task, which is on disk.
    pub(crate) fn offered(&self, queue: &Arc<str>) {
        self.offers.wake_one(queue);
        self.peers.send(|| Hint::Offered(queue.clone()));
    }

    /// Announces a running attempt's progress. `is_sealed` is true if the execution has a subject.
    pub(crate) fn progressed(&self, delta: Delta, is_sealed: bool) {
        // Hints pass through the database, which may log them.
        if !is_sealed {
            self.peers.send(|| Hint::Progress(delta.clone()));
        }
        self.watchers.progressed(delta);
    }
}
