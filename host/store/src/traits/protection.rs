//! Data subjects, their encryption keys, and the erasure of their logs.

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use loom_journal::{ExecutionId, Record};

use super::fault::Result;

/// The largest length of an encoded encryption key.
pub const KEY_BYTES: usize = 112;

/// Stores subjects and their encryption keys. The keys are kept apart from all other data.
#[async_trait]
pub trait DataProtection: Send + Sync {
    /// Returns the subjects that have this tag, with the erased ones last. With no tag, it returns all
    /// subjects that are closing.
    async fn subjects(&self, tag: Option<&str>) -> Result<Vec<Subject>>;

    /// Advances a subject to a later stage. If the subject is new, this adds it, unless another subject
    /// that is not erased has the same tag.
    async fn put_subject(&self, subject: Subject) -> Result<()>;

    /// Returns the subjects that are not erased and have no key, not even a destroyed one.
    async fn keyless_subjects(&self) -> Result<Vec<Subject>>;

    /// Ends a log with `tombstone`, fences out its owner, and deletes its checkpoint, mail and chunks.
    /// An execution that had not ended is listed as cancelled. Returns false if `tombstone` does not
    /// follow the tip, or if the log has a tombstone already.
    async fn shred(&self, id: &ExecutionId, tombstone: Record) -> Result<bool>;

    /// True if an overwritten key may survive in a write-ahead log or a replica.
    fn leaves_copies_of_keys(&self) -> bool;

    /// Returns the engine's encoding of a key.
    async fn encryption_key(&self, id: &str) -> Result<Option<String>>;

    /// Returns the ids of all keys.
    async fn encryption_key_ids(&self) -> Result<Vec<String>>;

    /// Replaces a key with `new` if the key is `old`. Returns true if the key is `new` afterwards.
    async fn swap_encryption_key(&self, id: &str, old: Option<&str>, new: &str) -> Result<bool>;

    /// Writes the keys, if there are any, to the empty file `path`.
    async fn backup_keys(&self, path: &Path) -> Result<()>;
}

/// The record of a data subject. A person who returns after an erasure gets a new record.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    /// Identifies the subject and the subject's key.
    pub id: Arc<str>,
    /// Stands in for the subject's name. At most one subject with a given tag is not erased.
    pub tag: String,
    /// How far the subject's erasure has got.
    pub stage: SubjectStage,
}

/// The stages of a subject, in order. A subject never returns to an earlier stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubjectStage {
    /// The subject is in use.
    Open,
    /// Someone has asked for the subject's erasure. No caller can create, fork or import a chain for the
    /// subject, or reopen one that has ended.
    Closing,
    /// The subject's key is destroyed, and each of the subject's logs has a tombstone.
    Erased,
}

/// The key that encrypts the values of one family, in the form in which it is stored.
#[derive(Clone, Debug, PartialEq)]
pub struct WrappedKey {
    /// The [id](Subject::id) of the family's subject.
    pub subject: Arc<str>,
    /// The family's key, encrypted with the subject's key.
    pub key: Arc<str>,
}
