//! The health, size and backups of the store as a whole.

use std::path::Path;

use async_trait::async_trait;

use super::{fault::Result, queries::Row};

/// Checks the store, backs it up, and frees its unused space.
#[async_trait]
pub trait Maintenance: Send + Sync {
    /// Checks that the store accepts writes. It writes about `bytes` bytes, and leaves nothing behind.
    async fn probe_write(&self, bytes: usize) -> Result<()>;

    /// Returns up to `limit` rows that have a [`Row::fault`]. These are the executions that are set
    /// aside, and the damaged rows among the newest.
    async fn list_faulty(&self, limit: usize) -> Result<Vec<Row>>;

    /// Writes a snapshot of everything but the encryption keys to the empty file `path`. Other work
    /// continues meanwhile.
    async fn backup(&self, path: &Path) -> Result<()>;

    /// Returns the space of deleted data to the file system. The result is the number of bytes freed.
    async fn shrink(&self) -> Result<u64>;

    /// Frees the space of a write-ahead log that is no longer needed. A server calls this periodically.
    /// Returns true if there will be nothing to free until there is new
    /// [activity](crate::NodeRegistry::wait_for_activity).
    async fn trim_wal(&self) -> Result<bool>;
}
