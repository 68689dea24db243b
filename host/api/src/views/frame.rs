use std::sync::Arc;

use loom_journal::{ExecutionId, FrameNo, Json, Kind, Millis, Phase, Sequence, State, Work, code, present};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    failure::FailureView,
    value::{Value, answers},
};

answers! {
    /// One syscall.
    FrameView {
        /// Its place, from 0.
        no: FrameNo,
        /// Its name, numbered on repeat.
        id: Arc<str>,
        /// Which syscall.
        kind: Kind,
        /// Where it stands.
        status: FrameStatus,
        /// Its tool, flow, gate or topic.
        target: Arc<str>,
        /// The start of its input.
        excerpt: String,
        /// A step's latest attempts, up to 20.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        history: Vec<AttemptView>,
        /// When it was made.
        started_at: Millis;
        /// The event that made it.
        sequence: Sequence,
        /// The child that it started.
        child: ExecutionId,
        /// Who answered or resolved it.
        by: Arc<str>,
        /// When its outcome happened.
        completed_at: Millis,
        /// A step's attempts so far.
        attempts: u32,
        /// Its result.
        #[serde(deserialize_with = "present")]
        output: Value,
        /// Its failure.
        error: FailureView
    }

    /// One attempt at a step.
    AttemptView {
        /// Counts from 1.
        number: u32,
        /// When it began.
        started_at: Millis;
        /// When it ended. One that a crash cut off never did.
        ended_at: Millis,
        /// The code of its failure.
        code: String
    }
}

/// Where a frame stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FrameStatus {
    /// Waiting for its outcome, its turn or its next attempt.
    Pending,
    /// An attempt or a child is under way.
    Running,
    /// It needs `loom resolve`.
    InDoubt,
    /// It succeeded.
    Completed,
    /// It failed.
    Failed,
    /// The execution's cancellation failed it.
    Cancelled,
    /// The flow stopped waiting for it.
    Abandoned,
}

impl FrameView {
    pub(crate) fn new(state: &State, no: FrameNo) -> Self {
        let (frame, is_listened_to) = (&state[no], state.listens(no));
        let outcome = frame.settled.as_ref().map(|settled| &settled.outcome);
        let (phase, error) = (frame.step().map(|step| &step.phase), outcome.and_then(|it| it.as_ref().err()));
        let status = match (outcome, phase) {
            (Some(Ok(_)), _) => FrameStatus::Completed,
            (Some(Err(failure)), _) if failure.code == code::CANCELLED => FrameStatus::Cancelled,
            (Some(Err(_)), _) => FrameStatus::Failed,
            _ if !frame.kind.waits() => FrameStatus::Completed,
            (None, Some(Phase::InDoubt(_))) => FrameStatus::InDoubt,
            _ if !is_listened_to && !frame.step().is_some_and(|step| step.is_having_effects()) => {
                FrameStatus::Abandoned
            }
            (None, Some(Phase::Running(_))) => FrameStatus::Running,
            _ if matches!(frame.work, Work::Child(_)) => FrameStatus::Running,
            _ => FrameStatus::Pending,
        };
        Self {
            no,
            history: Vec::new(),
            sequence: None,
            by: None,
            child: if let Work::Child(child) = &frame.work { Some(child.execution_id.clone()) } else { None },
            id: frame.id.clone(),
            kind: frame.kind,
            status,
            target: frame.target.clone(),
            excerpt: frame.excerpt.clone(),
            started_at: frame.issued_at,
            completed_at: frame.settled.as_ref().map(|settled| settled.at),
            attempts: frame.step().map(|step| step.attempts),
            output: outcome.and_then(|it| it.as_ref().ok()).map(Json::raw),
            error: error.cloned().map(Into::into),
        }
    }
}
