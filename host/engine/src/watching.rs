//! Hearing of an execution's commits, and of its tools' progress, as they happen on this node.
//!
//! A watcher learns only that the store has more, and of an output that is on disk. It reads the
//! rest from the store, so it sees nothing uncommitted and can never hold a driver up.

use std::{collections::HashMap, sync::Arc};

use loom_journal::{ExecutionId, Json};
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};

use crate::Engine;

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

/// How a commit has left its execution.
#[derive(Clone, Default)]
pub enum Left {
    /// At work.
    Running,
    /// Parked or ended, for all that is known.
    #[default]
    Still,
    /// Completed, with an output that anybody who may read it may see whole.
    Completed(ExecutionId, Json),
}

#[derive(Default)]
struct Channels {
    commits: watch::Sender<()>,
    /// Never [`Left::Running`], so that waiting for a result costs nothing for each step.
    stops: watch::Sender<Left>,
    /// Made when first asked for, as most watchers want only the result.
    deltas: Option<broadcast::Sender<Delta>>,
}

/// By the root of a family.
#[derive(Default)]
pub(crate) struct Watchers(Mutex<HashMap<ExecutionId, Channels>>);

impl Watchers {
    fn with(&self, id: &ExecutionId, act: impl FnOnce(&Channels)) {
        let all = self.0.lock();
        (!all.is_empty()).then(|| all.get(&id.root()).map(act));
    }

    pub(crate) fn committed(&self, id: &ExecutionId, left: Left) {
        self.with(id, |channels| {
            channels.commits.send_replace(());
            if !matches!(left, Left::Running) {
                channels.stops.send_replace(left);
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
    stops: watch::Receiver<Left>,
}

impl Engine {
    /// Starts to watch `id`, its ancestors and their descendants.
    pub fn watch(&self, id: &ExecutionId) -> Watch {
        let (watchers, root) = (self.host.watchers.clone(), id.root());
        let (commits, stops) = {
            let mut all = watchers.0.lock();
            let channels = all.entry(root.clone()).or_default();
            (Some(channels.commits.subscribe()), channels.stops.subscribe())
        };
        Watch { watchers, root, commits, stops }
    }
}

impl Watch {
    /// Waits for a commit on this node since the last call. Other processes' are found only by looking.
    pub async fn committed(&mut self) {
        let commits = self.commits.as_mut().expect("taken only on drop");
        commits.changed().await.expect("the sender outlives its watchers");
    }

    /// The same, but only for one that parks or ends an execution.
    pub async fn stopped(&mut self) -> Left {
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
