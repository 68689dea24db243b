use loom_journal::{ExecutionId, Status, payload::Ending, present};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    failure::{FailureView, result},
    value::{Value, answers},
    waiting::Waiting,
};

answers! {
    /// How far a chain has got.
    Progress {
        /// The chain.
        execution_id: ExecutionId,
        /// The status of its latest execution.
        status: Status,
        /// What holds it or its children up, the most pressing first. Only a token with `read` is told.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        waiting: Vec<Waiting>;
        /// Its output.
        #[serde(deserialize_with = "present")]
        output: Value,
        /// Why it failed or was cancelled.
        error: FailureView,
        /// What became of the answer or message just given.
        delivery: Delivery,
        /// Whether a wait until it is parked ended for that reason.
        parked: bool,
        /// True if a start found the execution that has its id, and so started nothing.
        joined: bool,
        /// True if the result is left out, as another caller started the execution and this token lacks `read`.
        withheld: bool
    }
}

/// What became of an answer or a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    /// The flow was handed the answer.
    Delivered,
    /// The answer is stored, and the flow is waiting on something else first.
    Queued,
    /// The gate closed before the answer reached it.
    TooLate,
    /// It is stored. A message is in the inbox, or has been read from it.
    Accepted,
    /// A message with this id was accepted before.
    Duplicate,
}

impl Progress {
    pub(crate) fn new(id: &ExecutionId, status: Status) -> Self {
        Self {
            execution_id: id.chain(),
            status,
            waiting: Vec::new(),
            output: None,
            error: None,
            delivery: None,
            parked: None,
            joined: None,
            withheld: None,
        }
    }

    pub(crate) fn end(&mut self, ending: Option<Ending>, cancelled: Option<String>) {
        (self.output, self.error) = result(ending, cancelled);
    }
}
