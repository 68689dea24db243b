//! Watching an execution's commits, and its tools' progress, as they happen.
//!
//! A watch covers a *family*: a root execution and all its descendants. About a commit, a watcher learns only
//! that it is on disk, and the execution's output if there is one. The watcher reads the rest from the store. So it
//! sees no uncommitted event, and can never hold up a driver.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use loom_journal::{ExecutionId, Json};
use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast};

/// A watcher that is this many deltas behind loses the oldest.
const MAX_UNREAD_DELTAS: usize = 256;

loom_journal::documents! {
    derive(serde::Deserialize, schemars::JsonSchema);

    /// Provisional text from a running attempt.
    Delta {
        /// The execution that the step belongs to.
        execution_id: ExecutionId,
        /// The step's id.
        step: Arc<str>,
        /// The attempt's number.
        attempt: u32,
        /// The text.
        delta: Arc<str>
    }
}

/// The state in which a commit has left its execution.
#[derive(Clone, Default)]
pub enum CommitOutcome {
    /// The execution is still at work.
    Running,
    /// The execution may have parked or ended. The store has the details.
    #[default]
    Stopped,
    /// The execution has completed with this output, which has no sensitive field.
    Completed(ExecutionId, Json),
}

/// Counts a family's commits. A `watch` channel would wake its receivers in a random order, which a simulation
/// cannot repeat.
#[derive(Default)]
struct Commits {
    count: AtomicU64,
    signal: Notify,
}

impl Commits {
    fn add(&self) {
        self.count.fetch_add(1, Ordering::Release);
        self.signal.notify_waiters();
    }

    fn count(&self) -> u64 {
        self.count.load(Ordering::Acquire)
    }

    /// Waits until the count is no longer `seen`, and returns it.
    async fn after(&self, seen: u64) -> u64 {
        let signalled = self.signal.notified();
        if self.count() == seen {
            signalled.await;
        }
        self.count()
    }
}

/// The commits that park or end an execution. A caller who waits for a result is not woken at each step.
#[derive(Default)]
struct Stops {
    commits: Commits,
    latest: Mutex<CommitOutcome>,
}

/// The channels of one family.
#[derive(Default)]
struct Channels {
    /// How many watches the family has.
    watches: usize,
    commits: Arc<Commits>,
    stops: Arc<Stops>,
    /// This is created on first use, because most watchers want only the result.
    deltas: Option<broadcast::Sender<Delta>>,
}

/// The channels of every watched family, by the id of its root.
#[derive(Default)]
pub(crate) struct Watchers(Mutex<HashMap<ExecutionId, Channels>>);

impl Watchers {
    /// Starts to watch the family of `id`.
    pub(crate) fn watch(self: &Arc<Self>, id: &ExecutionId) -> Watch {
        let root = id.root();
        let mut all = self.0.lock();
        let channels = all.entry(root.clone()).or_default();
        channels.watches += 1;
        let commits = channels.commits.clone();
        let stops = channels.stops.clone();
        Watch {
            watchers: self.clone(),
            root,
            seen: commits.count(),
            commits,
            stops_seen: stops.commits.count(),
            stops,
        }
    }

    /// Calls `send` with the channels of the family of `id`, if anybody watches that family.
    fn if_watched(&self, id: &ExecutionId, send: impl FnOnce(&Channels)) {
        let all = self.0.lock();
        if !all.is_empty()
            && let Some(channels) = all.get(&id.root())
        {
            send(channels);
        }
    }

    pub(crate) fn committed(&self, id: &ExecutionId, outcome: CommitOutcome) {
        self.if_watched(id, |channels| {
            channels.commits.add();
            if !matches!(outcome, CommitOutcome::Running) {
                *channels.stops.latest.lock() = outcome;
                channels.stops.commits.add();
            }
        });
    }

    pub(crate) fn progressed(&self, delta: Delta) {
        self.if_watched(&delta.execution_id.clone(), |channels| {
            if let Some(deltas) = &channels.deltas {
                // Sending fails only if every receiver has gone.
                let _ = deltas.send(delta);
            }
        });
    }
}

/// A subscription to one family of executions.
pub struct Watch {
    watchers: Arc<Watchers>,
    root: ExecutionId,
    commits: Arc<Commits>,
    /// How many commits the watcher has been told of.
    seen: u64,
    stops: Arc<Stops>,
    stops_seen: u64,
}

impl Watch {
    /// Waits until there has been a commit since the last call. A commit by another process may go unannounced,
    /// so the caller must also poll the store.
    pub async fn committed(&mut self) {
        self.seen = self.commits.after(self.seen).await;
    }

    /// Like [`committed`](Self::committed), but only for a commit that parks or ends an execution.
    pub async fn stopped(&mut self) -> CommitOutcome {
        self.stops_seen = self.stops.commits.after(self.stops_seen).await;
        self.stops.latest.lock().clone()
    }

    /// Subscribes to the progress of the family's attempts.
    pub fn deltas(&self) -> broadcast::Receiver<Delta> {
        let mut all = self.watchers.0.lock();
        let channels = all.get_mut(&self.root).expect("a watched family has channels");
        channels.deltas.get_or_insert_with(|| broadcast::Sender::new(MAX_UNREAD_DELTAS)).subscribe()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut all = self.watchers.0.lock();
        let channels = all.get_mut(&self.root).expect("a watched family has channels");
        channels.watches -= 1;
        if channels.watches == 0 {
            all.remove(&self.root);
        }
    }
}
