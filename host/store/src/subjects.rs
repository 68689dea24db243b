//! The people whose data logs hold, and the keys that it is sealed under.

use std::sync::Arc;

/// The longest text of a key.
pub const KEY_BYTES: usize = 112;

/// One life of a subject. One that comes back after an erasure has another.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    /// Names its key.
    pub id: Arc<str>,
    /// Stands for its name. Only one subject with a tag is not erased.
    pub tag: String,
    /// Where it stands.
    pub stage: Stage,
}

/// A subject only ever moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// In use.
    Open,
    /// Its erasure has been asked for. No chain of it is created, grafted or revived from outside.
    Closing,
    /// Its key is destroyed, and each of its logs has a tombstone.
    Erased,
}

/// What opens an execution's values.
#[derive(Clone, Debug, PartialEq)]
pub struct Seal {
    /// See [`Subject::id`].
    pub subject: Arc<str>,
    /// The key of its family, wrapped by the subject's.
    pub key: Arc<str>,
}
