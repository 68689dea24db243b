//! The locks that a write declares. PostgreSQL takes them, and SQLite needs none, as it has one writer.

use std::sync::Arc;

use loom_journal::ExecutionId;

use super::db::Db;
use crate::traits::Result;

/// Data that a write needs exclusive access to.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Lock {
    /// Everything that belongs to the family of this root.
    Family(ExecutionId),
    /// A kind and a name. It covers a key's value, an account, a scope of notes, a subject or a small table.
    Named(&'static str, Arc<str>),
    /// A queue and its tickets.
    Queue(Arc<str>),
    /// The whole store.
    Everything,
}

impl Lock {
    /// Locks the family that `id` belongs to.
    pub(crate) fn family(id: &ExecutionId) -> Self {
        Self::Family(id.root())
    }

    /// Locks one key of the table `keyed`.
    pub(crate) fn key_value(key: &str) -> Self {
        Self::Named("key", key.into())
    }

    pub(crate) fn subject(id: &Arc<str>) -> Self {
        Self::Named("subject", id.clone())
    }

    pub(crate) fn table(name: &'static str) -> Self {
        Self::Named(name, Arc::default())
    }
}

/// A kind of write for which a batch takes hardly more statements than a single write.
pub(crate) trait BatchWrite: Clone + Send + 'static {
    type Output: Send + 'static;

    /// Returns the locks that this write needs.
    fn locks(&self) -> Vec<Lock>;

    /// Makes the writes, and returns their outputs in order. No two of the writes may need the same lock.
    fn write_batch(db: &dyn Db, batch: &[Self]) -> Result<Vec<Self::Output>>;
}
