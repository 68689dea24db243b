//! What the caller of a request gets.

use std::sync::Arc;

use loom_engine::commands::CallResult;
use loom_journal::{Failure, FailureKind, code, present};
use loom_manifest::Span;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    json::{Value, responses},
    outcome::FailureView,
};

responses! {
    /// What has become of a request. It has either `output` or `error`.
    Reply {
        /// The request's id. Asking again with this id never runs the handler twice.
        request_id: Arc<str>,
        /// How far the request has got.
        status: ReplyStatus;
        /// The handler's output.
        #[serde(deserialize_with = "present")]
        output: Value,
        /// The handler's failure, or `loom.timeout` if the wait has run out.
        error: FailureView
    }
}

/// How far a request has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReplyStatus {
    /// The handler has returned an output.
    Completed,
    /// The handler has failed.
    Failed,
    /// The handler may have begun. Ask again with the same id to get its reply.
    Running,
    /// The handler had not begun when the wait ran out, and does not run.
    Expired,
}

impl Reply {
    pub(crate) fn new(request_id: Arc<str>, wait: Span, result: CallResult) -> Self {
        let timeout = |kind, message| Err(Failure::new(kind, code::TIMEOUT, message));
        let (status, outcome) = match result {
            CallResult::Replied(outcome @ Ok(_)) => (ReplyStatus::Completed, outcome),
            CallResult::Replied(outcome) => (ReplyStatus::Failed, outcome),
            CallResult::Running => {
                let message =
                    format!("the request has no reply after {wait}; ask again with the id {request_id}");
                (ReplyStatus::Running, timeout(FailureKind::Unknown, message))
            }
            CallResult::Expired => {
                let message = format!("the request did not begin within {wait}, and will not run");
                (ReplyStatus::Expired, timeout(FailureKind::Transient, message))
            }
        };
        match outcome {
            Ok(output) => Self { request_id, status, output: Some(output.raw()), error: None },
            Err(failure) => Self { request_id, status, output: None, error: Some(failure.into()) },
        }
    }
}
