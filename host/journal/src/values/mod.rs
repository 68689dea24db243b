//! The values that events and states are made of.

mod documents;
mod failure;
mod ids;
mod json;
mod surface;
mod usage;

pub use failure::{Failure, FailureKind, Outcome, code};
pub use ids::{Digest, ExecutionId, Fingerprint, FrameNo, Millis, Sequence, plain_id};
pub use json::{Json, excerpt, present};
pub use surface::{SURFACE_PATCH, Surfaces};
pub use usage::{Dollars, Usage};
