//! What the store keeps about a state beside its log: a [`Listing`], and a [`Question`] for each frame that waits
//! for a reply. Lists, sweeps and replies read those, so they need not fold the log.

use std::sync::Arc;

use loom_journal::{
    Failure, Frame, FrameKind, FrameNo, State, Status, Work, excerpt,
    payload::{Ending, Suspension},
};
use loom_store::{Listing, Question, QuestionKind};

use crate::storage::correlation_hash;

/// What the store records about the frame `frame_no`, which waits for a reply of this `kind`.
pub fn question(state: &State, frame_no: FrameNo, kind: QuestionKind) -> Question {
    let frame = &state[frame_no];
    let gate = if let Work::Gate(gate) = &frame.work { Some(gate) } else { None };
    let schema = gate.and_then(|gate| gate.answer_schema.as_ref());
    let correlation_key = gate.and_then(|gate| gate.correlation_key.as_deref());
    Question {
        frame: frame_no,
        kind,
        name: gate.map_or(&frame.id, |gate| &gate.on).clone(),
        id: frame.id.clone(),
        deadline: gate.and_then(|gate| gate.deadline),
        schema: schema.map(|schema| schema.text().into()),
        digest: state.view_digest(frame_no),
        correlation_key: correlation_key.map(correlation_hash),
        cause: code_awaiting_verdict(frame).map(|code| (frame.name().into(), code)),
    }
}

/// The listing of an execution in this state.
pub(super) fn of(state: &State) -> Listing {
    match (&state.suspension, &state.ending) {
        (Some(suspension), _) => of_suspended(state, suspension),
        (None, Some(Ending::Failed(failure))) if state.status == Status::Failed => of_failed(state, failure),
        _ if state.status.is_terminal() => Listing::idle(state.status),
        _ => Listing::ready(state.status),
    }
}

pub(super) fn of_suspended(state: &State, suspension: &Suspension) -> Listing {
    let step =
        suspension.frame.map(|frame_no| &state[frame_no]).filter(|frame| frame.kind == FrameKind::Step);
    Listing {
        status: state.status,
        waiting_on: Some(suspension.on.clone()),
        wake_at: suspension.wake_at,
        reason: Some(suspension.reason),
        code: step.and_then(code_awaiting_verdict),
        step: step.map(|frame| frame.name().into()),
    }
}

/// The listing names the last step that failed with the same code as the flow.
fn of_failed(state: &State, failure: &Failure) -> Listing {
    let has_same_code = |frame: &Frame| match frame.settled.as_ref().map(|settled| &settled.outcome) {
        Some(Err(own)) => own.code == failure.code,
        _ => false,
    };
    let step = state.frames.iter().rfind(|frame| frame.kind == FrameKind::Step && has_same_code(frame));
    Listing {
        code: Some(listed_code(failure)),
        step: step.map(|frame| frame.name().into()),
        ..Listing::idle(state.status)
    }
}

/// If `frame` is a step that waits for an operator's verdict, returns the code of the failure that made it wait.
fn code_awaiting_verdict(frame: &Frame) -> Option<Arc<str>> {
    frame.step()?.parked_failure().map(listed_code)
}

/// A guest chooses a failure's code, so the code is shortened to fit in a database index.
fn listed_code(failure: &Failure) -> Arc<str> {
    excerpt(&failure.code).into()
}
