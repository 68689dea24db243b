//! Operations that start executions, wait for them and act on them.
//!
//! An operation that changes something returns only after the change is on disk.

pub(super) mod bulk;
mod commands;
mod gates;
mod offers;
mod receipt;
mod recover;
mod start;
mod wait;

pub use bulk::{Affected, Batch, CancelAll, ResolveAll, RetryAll};
pub use commands::{Cancel, Resolve, Retry, SendMessage, VerdictRequest};
pub use gates::{AnswerByKey, Resume};
pub use offers::{Offer, Offers};
pub use receipt::Receipt;
pub use recover::Recover;
pub use start::{Launched, Run, Start};
pub use wait::Wait;
