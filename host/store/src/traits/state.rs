//! State that lives outside any log: key-value pairs, and the notes of `loom.memory`.

use async_trait::async_trait;

use super::fault::Result;

/// Reads key-value pairs and notes. An execution writes them through a [`Change`](crate::Change) in its
/// commit.
#[async_trait]
pub trait StateStore: Send + Sync {
    /// Returns the value of a key.
    async fn get_value(&self, key: &str) -> Result<VersionedValue>;

    /// Returns the keys that begin with `prefix` and have a value, in order.
    async fn list_values(&self, prefix: &str) -> Result<Vec<(String, VersionedValue)>>;

    /// Writes `new` if the key's revision is one less than that of `new`. Returns true if the key holds
    /// `new` afterwards.
    async fn swap_value(&self, key: &str, new: VersionedValue) -> Result<bool>;

    /// Returns the number of notes in a scope. For each term, it also returns the numbers of the latest
    /// `limit` notes that have the term.
    async fn note_index(&self, scope: &str, terms: Vec<i64>, limit: usize) -> Result<(u64, Vec<Vec<u64>>)>;

    /// Returns the texts of the notes with these numbers, and skips any that do not exist. Numbers count
    /// from 1.
    async fn notes(&self, scope: &str, numbers: Vec<u64>) -> Result<Vec<String>>;

    /// Returns the text of every note of a subject.
    async fn notes_of_subject(&self, subject: &str) -> Result<Vec<String>>;
}

/// The value of a key, which belongs to `loom.state` or to the host. A key that was never set has revision 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct VersionedValue {
    /// Increases with every change, including a deletion.
    pub revision: u64,
    /// The value, as JSON text. It is the empty string if the stored bytes are not text.
    pub value: Option<String>,
}

/// A note of `loom.memory`.
#[derive(Clone, Debug)]
pub struct MemoryNote {
    /// The list that the note belongs to. A subject's scopes begin with the subject's id and `/`, and the
    /// store deletes them when the subject is erased.
    pub scope: String,
    /// The note's text.
    pub text: String,
    /// The search terms that find the note. No term appears twice.
    pub terms: Vec<i64>,
}
