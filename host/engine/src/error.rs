//! Why a command was not carried out.

use loom_journal::{Damaged, ExecutionId, Sequence, Unusable};
use loom_store::Fault;

/// A command's failure. Each message names the cause and, where there is one, the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request is malformed, or past a limit. Nothing was stored.
    #[error("{0}")]
    Invalid(String),
    /// It names something that does not exist. Nothing was stored.
    #[error("{0}")]
    NotFound(String),
    /// It does not fit the execution's state. Nothing was stored.
    #[error("{0}")]
    Conflict(String),
    /// The store is out of order for now. The command may be repeated.
    #[error(transparent)]
    Store(Fault),
    /// The store met a permanent fault, and would meet it again.
    #[error("{0}; trying again will not help until that is mended")]
    StoreRefused(Fault),
    /// The log cannot be read.
    #[error("{0}; restore the data folder from a backup")]
    Damaged(#[from] Damaged),
    /// The checkpoint of this log, at this event, cannot be used. Nothing was changed.
    #[error(
        "the checkpoint of {0}, at event {1}, {2}; `loom compact --rebuild` makes it again from the archive"
    )]
    Checkpoint(ExecutionId, Sequence, Unusable),
    /// Nor can its archive, at this event.
    #[error("the archive of {0}, at event {1}, {2}; restore it from a backup")]
    Archive(ExecutionId, Sequence, Unusable),
    /// The execution's subject has been erased, and its values are needed.
    #[error("the values of {0} have been erased with its subject; only its shape can be read")]
    Erased(ExecutionId),
    /// A key that has not been erased is not to be had.
    #[error("{0}")]
    Locked(String),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        if fault.is_permanent() { Self::StoreRefused(fault) } else { Self::Store(fault) }
    }
}

impl Error {
    /// There is no execution `id`, or none that the asker may know of.
    pub fn no_execution(id: &str) -> Self {
        Self::NotFound(format!("there is no execution {id:?}; `loom ls` lists them"))
    }

    /// The subject is being erased, so nothing new may be stored under it.
    pub fn subject_is_closing() -> Self {
        Self::Conflict("that subject is being erased, so nothing begins under it; `loom subject status` says how far that has got".into())
    }

    /// The execution `id` has ended, so the command can no longer reach it.
    pub(crate) fn too_late(id: &str, status: loom_journal::Status) -> Self {
        Self::Conflict(format!("too late: {id} has ended, and is {status}"))
    }

    /// There is no branch `name`.
    pub fn no_branch(name: &str) -> Self {
        Self::NotFound(format!("there is no branch {name:?}; `loom branch` lists them"))
    }
}

/// A command's result.
pub type Result<T> = std::result::Result<T, Error>;
