//! The error for opening, restoring or copying a store.

use loom_journal::FORMAT_VERSION;

use crate::traits::Fault;

/// Why a data folder or a database cannot be used.
///
/// The caller names the folder or the database before the message, and "it" in a message refers to that.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The store is unreachable or damaged.
    #[error("{0}")]
    Unusable(String),
    /// The store is not in a state that allows the operation.
    #[error("{0}")]
    Refused(&'static str),
    /// A later Loom wrote the store, in this format version.
    #[error("it has format version {0}, and this loom reads version {FORMAT_VERSION}; upgrade loom")]
    Newer(i64),
    /// The store has this earlier format version, and cannot be migrated while another process uses it.
    #[error(
        "it has format version {0}, and another process has it open; stop every earlier loom that uses it, so that this loom can migrate it to version {FORMAT_VERSION}"
    )]
    InUse(i64),
}

impl<E: Into<Fault>> From<E> for OpenError {
    fn from(error: E) -> Self {
        Self::Unusable(error.into().message().into())
    }
}
