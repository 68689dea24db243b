//! What becomes of logs that live for years: they shrink, branch, move to new code, and go.
//!
//! Each change is one transaction, conditional on what was read, so none needs the log's owner
//! to stop. Only a migration appends to a log, and so it goes through the mailbox.

mod branches;
mod compaction;
mod deletion;
mod forks;
mod migration;
mod own_notes;
mod retention;
mod transfer;

pub use compaction::Compacted;
pub use deletion::Hold;
pub(crate) use deletion::is_at_rest;
pub use forks::{ForkRequest, Forked};
pub use migration::Migrated;
pub use retention::{Collected, Fate};
pub use transfer::Export;
