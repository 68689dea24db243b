//! How far a chain has got.

use loom_journal::{ExecutionId, FrameNo, State, Status, present};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    json::{Value, responses},
    outcome::FailureView,
    reply::Reply,
    waiting::Waiting,
};

responses! {
    /// The status of a chain, with its result or what it waits on. A chain is an execution and the
    /// executions that it continued as.
    Progress {
        /// The chain's id.
        execution_id: ExecutionId,
        /// The status of the chain's latest execution.
        status: Status,
        /// What the chain and its children wait on, most urgent first. Only a token with `read` gets this list.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        waiting: Vec<Waiting>;
        /// The chain's output, if it completed.
        #[serde(deserialize_with = "present")]
        output: Value,
        /// Why the chain failed or was cancelled.
        error: FailureView,
        /// What became of the answer or message that the caller just sent.
        delivery: Delivery,
        /// After a wait with `until=parked` for a chain that has not ended: whether the chain is parked.
        parked: bool,
        /// True if the start found an existing execution with its id, and so started nothing.
        joined: bool,
        /// True if the result is left out, because this token lacks `read` and this request did not start the execution.
        withheld: bool,
        /// The reply to the request that a start carried.
        reply: Reply
    }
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
            reply: None,
        }
    }
}

/// What became of an answer or a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    /// The flow received the answer.
    Delivered,
    /// The answer is stored, but the flow is waiting on something else first.
    Queued,
    /// The gate closed before the answer reached it.
    TooLate,
    /// The request is stored. A message is in the inbox, or the flow has already read it.
    Accepted,
    /// A message with the same id was accepted earlier.
    Duplicate,
}

impl Delivery {
    /// Returns what has become of the stored answer to `gate`.
    pub(crate) fn of_answer(state: &State, gate: FrameNo) -> Self {
        let Some(frame) = state.frame(gate) else { return Self::TooLate };
        match &frame.settled {
            Some(settled) if settled.outcome.is_ok() => Self::Delivered,
            None if state.is_awaited(gate) => Self::Queued,
            _ => Self::TooLate,
        }
    }
}
