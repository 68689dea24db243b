//! One syscall of an execution.

use std::sync::Arc;

use loom_journal::{
    ExecutionId, FrameKind, FrameNo, Json, Millis, Phase, Sequence, State, Work, code, present,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    json::{Value, responses},
    outcome::FailureView,
};

responses! {
    /// A frame: the record of one syscall that the flow made, such as a step, a timer or a gate.
    FrameView {
        /// The frame's position in the execution, from 0.
        no: FrameNo,
        /// The frame's name. If the flow repeats a name, a number follows it, as in `approval#1`.
        id: Arc<str>,
        /// The kind of syscall.
        kind: FrameKind,
        /// The frame's status.
        status: FrameStatus,
        /// The tool, flow, gate or topic that the syscall names.
        target: Arc<str>,
        /// The start of the syscall's input.
        excerpt: String,
        /// For a step: its latest attempts, up to 20.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        history: Vec<AttemptView>,
        /// When the flow made the syscall.
        started_at: Millis;
        /// The sequence number of the event that created the frame.
        sequence: Sequence,
        /// The child execution that the syscall started.
        child: ExecutionId,
        /// The caller who answered the gate or resolved the step.
        by: Arc<str>,
        /// When the frame got its outcome.
        completed_at: Millis,
        /// For a step: the number of attempts so far.
        attempts: u32,
        /// The frame's result, if it succeeded.
        #[serde(deserialize_with = "present")]
        output: Value,
        /// The frame's failure, if it failed.
        error: FailureView
    }

    /// One attempt at a step.
    AttemptView {
        /// The attempt's number, from 1.
        number: u32,
        /// When the attempt began.
        started_at: Millis;
        /// When the attempt ended. This is absent while it runs, and if a crash interrupted it.
        ended_at: Millis,
        /// The failure code, if the attempt failed.
        code: String
    }
}

impl FrameView {
    /// `history`, `sequence` and `by` are left empty, because only the events hold them.
    pub(crate) fn new(state: &State, no: FrameNo) -> Self {
        let frame = &state[no];
        let outcome = frame.settled.as_ref().map(|settled| &settled.outcome);
        let child = match &frame.work {
            Work::Child(child) => Some(child.execution_id.clone()),
            _ => None,
        };
        Self {
            no,
            id: frame.id.clone(),
            kind: frame.kind,
            status: FrameStatus::of(state, no),
            target: frame.target.clone(),
            excerpt: frame.excerpt.clone(),
            history: Vec::new(),
            started_at: frame.issued_at,
            sequence: None,
            child,
            by: None,
            completed_at: frame.settled.as_ref().map(|settled| settled.at),
            attempts: frame.step().map(|step| step.attempts),
            output: outcome.and_then(|outcome| outcome.as_ref().ok()).map(Json::raw),
            error: outcome.and_then(|outcome| outcome.as_ref().err()).cloned().map(Into::into),
        }
    }
}

/// The status of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FrameStatus {
    /// The frame is waiting for its outcome, for capacity to run, or for its next attempt.
    Pending,
    /// An attempt or a child execution is running.
    Running,
    /// Loom cannot tell whether the step took effect. It needs `loom resolve`.
    InDoubt,
    /// The frame succeeded.
    Completed,
    /// The frame failed.
    Failed,
    /// The frame failed because the execution was cancelled.
    Cancelled,
    /// The flow stopped waiting for the frame.
    Abandoned,
}

impl FrameStatus {
    fn of(state: &State, no: FrameNo) -> Self {
        let frame = &state[no];
        if let Some(settled) = &frame.settled {
            return match &settled.outcome {
                Ok(_) => Self::Completed,
                Err(failure) if failure.code == code::CANCELLED => Self::Cancelled,
                Err(_) => Self::Failed,
            };
        }
        let phase = frame.step().map(|step| &step.phase);
        if !frame.kind.opens_handle() {
            Self::Completed
        } else if matches!(phase, Some(Phase::InDoubt(_))) {
            Self::InDoubt
        } else if !state.is_awaited(no) && !frame.step().is_some_and(|step| step.is_running_with_effects()) {
            Self::Abandoned
        } else if matches!(phase, Some(Phase::Running(_))) || matches!(frame.work, Work::Child(_)) {
            Self::Running
        } else {
            Self::Pending
        }
    }
}
