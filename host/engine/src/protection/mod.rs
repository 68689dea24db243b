//! Keeping values from those who may not see them, forgetting them, and showing that a log is whole.
//!
//! A master key wraps each subject's key, which wraps the key of each family that the subject has
//! started, which seals that family's values. No subject's key is cached, so an erasure by any
//! process holds at once for all.

mod agent_marks;
mod audit;
mod keys;
mod marks;
mod subjects;

pub use audit::Audit;
pub use keys::Keyring;
pub(crate) use keys::{open_aside, seal_aside};
pub(crate) use marks::{Marks, mark_outcome, under};
pub(crate) use subjects::subject_of;
pub use subjects::{Belongings, Erasure, Stop, correlation_hash};
