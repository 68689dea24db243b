//! The writes that copy, shrink and remove logs.

use loom_journal::{ExecutionId, Fingerprint, Millis, Packed, Record, Sequence};

use crate::{Listing, NewExecution, Question, Row};

/// A new chain that has a history already. It is listed as started at the time of its last event.
#[derive(Clone, Debug)]
pub struct Graft {
    /// It, with sequence 0 and the chunks of all its events.
    pub execution: NewExecution,
    /// The rest of its log.
    pub events: Vec<Record>,
    /// Its status and wake time.
    pub listing: Listing,
    /// Its open questions.
    pub questions: Vec<Question>,
    /// See [`Row::forked_from`].
    pub forked_from: Option<(ExecutionId, Sequence)>,
    /// See [`Row::is_imported`].
    pub is_imported: bool,
}

/// Moves the events after a log's checkpoint, through a new one, to its archive.
#[derive(Clone, Debug)]
pub struct Compaction {
    /// The log as it was read. Only its tip may have changed since.
    pub row: Row,
    /// Takes the place of the old one.
    pub checkpoint: Packed,
    /// All of those events.
    pub segments: Vec<Packed>,
    /// Those that also stay in place, in order.
    pub keep: Vec<Sequence>,
    /// Its [`Row::kept_types`] from now on.
    pub kept_types: Vec<String>,
}

/// Removes executions of one root, with all that is theirs.
#[derive(Clone, Debug)]
pub struct Deletion {
    /// Whole chains. Each must be gone, or unchanged and not due.
    pub rows: Vec<Row>,
    /// The beginnings of the names of their accounts.
    pub accounts: Vec<String>,
    /// The scopes of the notes that are theirs alone.
    pub scopes: Vec<String>,
}

/// Makes, moves or removes a branch.
#[derive(Clone, Debug)]
pub struct BranchMove {
    /// Its name.
    pub name: String,
    /// The chain that it must name now, if it must exist.
    pub from: Option<ExecutionId>,
    /// The chain that it is to name.
    pub to: Option<ExecutionId>,
}

/// Removes the modules that no execution pins.
#[derive(Clone, Debug)]
pub struct ModuleSweep {
    /// Those that stay all the same.
    pub deployed: Vec<Fingerprint>,
    /// The version that they were read from. After a later one, nothing is removed.
    pub deployment: u64,
    /// One that was kept since this time stays, as something is about to use it.
    pub kept_before: Millis,
    /// Only says which.
    pub dry_run: bool,
}
