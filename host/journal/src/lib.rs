//! The log of one execution, and the state that it folds to.
//!
//! An [`Event`] is a fact; a [`Record`] is its stored text; a [`State`] is the fold of a log's
//! events. Every syscall leaves a [`Frame`] in the state, and [`State::turns`] lists each frame's
//! issue and hand-over in order. That list is all that a replay reads, so a serialised state can
//! stand in for the events behind it.
//!
//! The fold decides nothing and reads no clock. This crate does no I/O and has no async code.

mod event;
mod packed;
mod protect;
mod state;
mod values;

pub use event::{Body, Envelope, Event, Meta, Record, payload};
pub use packed::{FORMAT_VERSION, Packed, Unusable};
pub use protect::*;
pub use state::*;
pub use values::*;

/// A log that no host could have written.
#[derive(Debug, thiserror::Error)]
#[error("event {sequence} is damaged: {reason}")]
pub struct Damaged {
    /// The first event that does not fit.
    pub sequence: Sequence,
    /// What is wrong with it.
    pub reason: String,
}
