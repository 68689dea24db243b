//! Hearing of an execution's commits, and of its tools' progress, as they happen on this node.
//!
//! A watcher learns only that the store has more, and of an output that is on disk. It reads the
//! rest from the store, so it sees nothing uncommitted and can never hold a driver up.

use std::{collections::HashMap, sync::Arc};

use loom_journal::{ExecutionId, Json};
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};

/// A watcher that is this many deltas behind loses the oldest.
const BACKLOG: usize = 256;

loom_journal::documents! {
    derive(serde::Deserialize, schemars::JsonSchema);

    /// Provisional text from a running attempt.
    Delta {
        /// Whose step it is.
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

#[derive(Default)]
struct Channels {
    commits: watch::Sender<()>,
    /// Never [`CommitOutcome::Running`], so that waiting for a result costs nothing for each step.
    stops: watch::Sender<CommitOutcome>,
    /// Made when first asked for, as most watchers want only the result.
    deltas: Option<broadcast::Sender<Delta>>,
}

/// By the root of a family.
#[derive(Default)]
pub(crate) struct Watchers(Mutex<HashMap<ExecutionId, Channels>>);

impl Watchers {
    /// Starts to watch the family of `id`.
    pub(crate) fn watch(self: &Arc<Self>, id: &ExecutionId) -> Watch {
        let root = id.root();
        let mut all = self.0.lock();
        let channels = all.entry(root.clone()).or_default();
        let commits = Some(channels.commits.subscribe());
        Watch { watchers: self.clone(), root, commits, stops: channels.stops.subscribe() }
    }

    fn with(&self, id: &ExecutionId, act: impl FnOnce(&Channels)) {
        let all = self.0.lock();
        (!all.is_empty()).then(|| all.get(&id.root()).map(act));
    }

    pub(crate) fn committed(&self, id: &ExecutionId, outcome: CommitOutcome) {
        self.with(id, |channels| {
            channels.commits.send_replace(());
            if !matches!(outcome, CommitOutcome::Running) {
                channels.stops.send_replace(outcome);
            }
        });
    }

    pub(crate) fn progressed(&self, delta: Delta) {
        self.with(&delta.execution_id.clone(), |channels| {
            drop(channels.deltas.as_ref().map(|it| it.send(delta)))
        });
    }
}

/// An ear on one family of executions.
pub struct Watch {
    watchers: Arc<Watchers>,
    root: ExecutionId,
    /// Taken on drop, so that the last watcher can tell that it is.
    commits: Option<watch::Receiver<()>>,
    stops: watch::Receiver<CommitOutcome>,
}

impl Watch {
    /// Waits for a commit on this node since the last call. Other processes' are found only by looking.
    pub async fn committed(&mut self) {
        let commits = self.commits.as_mut().expect("taken only on drop");
        commits.changed().await.expect("the sender outlives its watchers");
    }

    /// The same, but only for one that parks or ends an execution.
    pub async fn stopped(&mut self) -> CommitOutcome {
        self.stops.changed().await.expect("the sender outlives its watchers");
        self.stops.borrow_and_update().clone()
    }

    /// The family's progress from now on.
    pub fn deltas(&self) -> broadcast::Receiver<Delta> {
        let mut all = self.watchers.0.lock();
        let channels = all.get_mut(&self.root).expect("it is watched");
        channels.deltas.get_or_insert_with(|| broadcast::Sender::new(BACKLOG)).subscribe()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut all = self.watchers.0.lock();
        self.commits = None;
        if all.get(&self.root).is_some_and(|channels| channels.commits.is_closed()) {
            all.remove(&self.root);
        }
    }
}
