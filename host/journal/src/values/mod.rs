//! The values that events and states are made of.
//!
//! Logs store these values, so their serialised forms must not change. This folder knows nothing of events
//! or of the fold.

mod attributes;
mod digest;
mod documents;
mod failure;
mod ids;
mod json;
mod surface;
mod usage;

pub use attributes::{Attributes, SET_ATTRIBUTES};
pub use digest::Digest;
pub use failure::{Failure, FailureKind, Outcome, code};
pub use ids::{ExecutionId, Fingerprint, FrameNo, Millis, Sequence, escape_id};
pub use json::{Json, excerpt, present};
pub use surface::{SURFACE_PATCH, Surfaces};
pub use usage::{Dollars, Usage};
