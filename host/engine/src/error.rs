//! The errors that the engine returns to its callers.

use loom_journal::{DamagedEvent, ExecutionId, Sequence, UnpackError};
use loom_store::Fault;

/// Why a command failed. Each message names the cause and, where there is one, the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request is malformed, or exceeds a limit. Nothing was stored.
    #[error("{0}")]
    Invalid(String),
    /// The request names something that does not exist. Nothing was stored.
    #[error("{0}")]
    NotFound(String),
    /// The request does not fit the state of the execution or of the deployment. Nothing was stored.
    #[error("{0}")]
    Conflict(String),
    /// The store has met a passing fault. The caller may repeat the command.
    #[error(transparent)]
    Store(Fault),
    /// The store has met a permanent fault. Repeating the command would meet the same fault.
    #[error("{0}; trying again will not help until that is fixed")]
    StoreRefused(Fault),
    /// The log cannot be read.
    #[error("{0}; restore the data folder from a backup")]
    Damaged(#[from] DamagedEvent),
    /// An execution's checkpoint at the given event cannot be used. Nothing was changed.
    #[error(
        "the checkpoint of {0}, at event {1}, {2}; `loom compact --rebuild` rebuilds it from the archive"
    )]
    Checkpoint(ExecutionId, Sequence, UnpackError),
    /// An execution's archive cannot be read at the given event.
    #[error("the archive of {0}, at event {1}, {2}; restore it from a backup")]
    Archive(ExecutionId, Sequence, UnpackError),
    /// The command needs an execution's values, but they have been erased with its subject.
    #[error("the values of {0} have been erased with its subject; only its shape can be read")]
    Erased(ExecutionId),
    /// Something stored cannot be used until an operator acts. For example, a key or a module is missing or
    /// corrupt.
    #[error("{0}")]
    Locked(String),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        if fault.is_permanent() { Self::StoreRefused(fault) } else { Self::Store(fault) }
    }
}

impl Error {
    /// There is no execution `id`, or the caller is not allowed to know that it exists.
    pub fn no_execution(id: &str) -> Self {
        Self::NotFound(format!("there is no execution {id:?}; `loom ls` lists them"))
    }

    /// The subject is being erased, so nothing new may be stored under it.
    pub fn subject_is_closing() -> Self {
        Self::Conflict(
            "that subject is being erased, so nothing new can be stored under it; \
             `loom subject status` shows the progress"
                .into(),
        )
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
pub type Result<T, E = Error> = std::result::Result<T, E>;
