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
use tokio::sync::{Notify, broadcast, watch};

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

/// The channels of one family.
#[derive(Default)]
struct Channels {
    /// How many watches the family has.
    watches: usize,
    commits: Arc<Commits>,
    /// This never carries [`CommitOutcome::Running`], so a caller who waits for a result is not woken at each step.
    stops: watch::Sender<CommitOutcome>,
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
        let seen = commits.count.load(Ordering::Acquire);
        Watch { watchers: self.clone(), root, commits, seen, stops: channels.stops.subscribe() }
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
            channels.commits.count.fetch_add(1, Ordering::Release);
            channels.commits.signal.notify_waiters();
            if !matches!(outcome, CommitOutcome::Running) {
                channels.stops.send_replace(outcome);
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
    stops: watch::Receiver<CommitOutcome>,
}

impl Watch {
    /// Waits until there has been a commit since the last call. A commit by another process may go unannounced,
    /// so the caller must also poll the store.
    pub async fn committed(&mut self) {
        let signalled = self.commits.signal.notified();
        if self.commits.count.load(Ordering::Acquire) == self.seen {
            signalled.await;
        }
        self.seen = self.commits.count.load(Ordering::Acquire);
    }

    /// Like [`committed`](Self::committed), but only for a commit that parks or ends an execution.
    pub async fn stopped(&mut self) -> CommitOutcome {
        self.stops.changed().await.expect("the sender outlives its watchers");
        self.stops.borrow_and_update().clone()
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
