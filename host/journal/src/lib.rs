//! The log of one execution, and the state that it folds to.
//!
//! An [`Event`] is a fact; a [`Record`] is its stored text; a [`State`] is the fold of a log's
//! events. Every syscall leaves a [`Frame`] in the state, and [`State::turns`] lists each frame's
//! issue and hand-over in order. That list is all that a replay reads, so a serialised state can
//! stand in for the events behind it.
//!
//! The fold decides nothing and reads no clock. This crate does no I/O and has no async code.

mod documents;
mod event;
mod failure;
mod fold;
mod frame;
mod ids;
mod json;
mod lineage;
mod packed;
pub mod payload;
mod protect;
mod revive;
mod state;
mod surface;
mod usage;

pub use event::{Body, Envelope, Event, Meta, Record};
pub use failure::{Failure, FailureKind, Outcome, code};
pub use frame::{Frame, Kind, Phase, Settled, Step, Work};
pub use ids::{Digest, ExecutionId, Fingerprint, FrameNo, Millis, Sequence, plain_id};
pub use json::{Json, excerpt, present};
pub use lineage::Origin;
pub use packed::{FORMAT_VERSION, Packed, Unusable};
pub use protect::*;
pub use state::{Cancel, State, Status, Turn};
pub use surface::{SURFACE_PATCH, Surfaces};
pub use usage::{Dollars, Usage};

/// A log that no host could have written.
#[derive(Debug, thiserror::Error)]
#[error("event {sequence} is damaged: {reason}")]
pub struct Damaged {
    /// The first event that does not fit.
    pub sequence: Sequence,
    /// What is wrong with it.
    pub reason: String,
}
