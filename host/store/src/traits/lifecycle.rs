//! Copying, compacting and deleting logs, and the legal holds and branches that protect logs.

use std::sync::Arc;

use async_trait::async_trait;
use loom_journal::{ExecutionId, Packed, Record, Sequence};

use super::{
    event_log::NewExecution,
    fault::Result,
    mailbox::Question,
    queries::{Listing, Row},
};

/// Changes whole logs. The caller need not own the executions.
#[async_trait]
pub trait LogLifecycle: Send + Sync {
    /// Starts a chain from a fork or an import. Returns false if the id is taken, or if the execution's
    /// subject is not open.
    async fn create_with_history(&self, new: Arc<ExecutionWithHistory>) -> Result<bool>;

    /// Compacts a log. Returns false if the log has changed since it was read, has a tombstone, or
    /// would lose events while it is under a legal hold.
    async fn compact(&self, compaction: Arc<Compaction>) -> Result<bool>;

    /// Deletes executions. Returns false if a row has changed since it was read, or if the root has a
    /// legal hold or a branch.
    async fn delete(&self, deletion: Arc<Deletion>) -> Result<bool>;

    /// Sets or clears [`Row::legal_hold`]. Returns false if there is no such execution.
    async fn set_legal_hold(&self, id: &ExecutionId, hold: Option<&str>) -> Result<bool>;

    /// Returns each branch's name and the chain that it points to, ordered by name. `name` selects one
    /// branch, and `chain` selects the branches that point to one chain.
    async fn branches(
        &self,
        name: Option<&str>,
        chain: Option<&ExecutionId>,
    ) -> Result<Vec<(String, ExecutionId)>>;

    /// Creates, moves or removes a branch. Returns false if the branch does not match [`BranchMove::to`]
    /// afterwards, or if that execution does not exist.
    async fn move_branch(&self, change: BranchMove) -> Result<bool>;
}

/// A new chain whose log already has events. Its row gives the time of its last event as its start time.
#[derive(Clone, Debug)]
pub struct ExecutionWithHistory {
    /// The execution, with its first event and the chunks of all its events.
    pub execution: NewExecution,
    /// The events after the first.
    pub events: Vec<Record>,
    /// The execution's status and wake time.
    pub listing: Listing,
    /// The execution's open questions.
    pub questions: Vec<Question>,
    /// See [`Row::forked_from`].
    pub forked_from: Option<(ExecutionId, Sequence)>,
    /// See [`Row::is_imported`].
    pub is_imported: bool,
}

/// Replaces a log's checkpoint, and moves the events between the old and the new checkpoint to the archive.
#[derive(Clone, Debug)]
pub struct Compaction {
    /// The execution's row as the caller read it. Only the tip may have changed since.
    pub row: Row,
    /// The new checkpoint.
    pub checkpoint: Packed,
    /// The segments to add to the archive. They hold every event between the two checkpoints.
    pub segments: Vec<Packed>,
    /// The archived events that also stay in the log, in order.
    pub keep: Vec<Sequence>,
    /// The new [`Row::kept_types`].
    pub kept_types: Vec<String>,
}

/// Removes executions of one family, with all the data that belongs to them.
#[derive(Clone, Debug)]
pub struct Deletion {
    /// The rows of whole chains. Each execution must be deleted already, or be unchanged and not due.
    pub rows: Vec<Row>,
    /// The prefixes of the names of their budget accounts.
    pub accounts: Vec<String>,
    /// The scopes of the notes that belong only to these executions.
    pub scopes: Vec<String>,
}

/// A compare-and-swap on a branch.
#[derive(Clone, Debug)]
pub struct BranchMove {
    /// The branch's name.
    pub name: String,
    /// The chain that the branch must point to before the move, or `None` if the branch must not exist.
    pub from: Option<ExecutionId>,
    /// The chain that the branch points to after the move, or `None` to remove the branch.
    pub to: Option<ExecutionId>,
}
