//! One attempt at a tool, as the code that runs the tool sees it.
//!
//! A provider gets a [`ToolCall`], notes on it everything that the attempt sends, and returns a [`Report`].
//! From those notes, `effects.rs` decides whether a failed attempt may have taken effect. Nothing here touches
//! the log: the driver journals the attempt after it has ended.

mod call;
mod effects;

use std::sync::Arc;

pub use call::ToolCall;
pub(crate) use call::{AttemptHost, CallOrigin};
pub(crate) use effects::FailureSource;
pub use effects::{Exchange, Refusal};
use futures_util::future::BoxFuture;
use loom_journal::{Failure, Json};

/// A tool with all that it was granted, ready for one attempt. Dropping the future ends the attempt.
pub type Runner = Box<dyn FnOnce(Arc<ToolCall>) -> BoxFuture<'static, Report> + Send + Sync>;

/// How an attempt ended.
#[derive(Debug)]
pub enum Report {
    /// The tool returned an output.
    Output(Json),
    /// The tool itself said what went wrong.
    Failed(Failure),
    /// The tool finished, but what it returned cannot be used. The step is in doubt if the tool may
    /// have changed something, and otherwise the step fails.
    Unusable(Failure),
    /// The host, and not the tool, ended the attempt, as by a timeout or a refused input.
    /// The failure's kind holds only if the attempt had [sent](ToolCall::note_sending) nothing.
    Interrupted(Failure),
}
