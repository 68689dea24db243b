//! What lists, sweeps and replies are told of a state.

use std::sync::Arc;

use loom_journal::{
    Frame, FrameNo, Kind, State, Status, Work,
    payload::{Ending, Suspension},
};
use loom_store::{Asks, Listing, Question};

use crate::storage::correlation_hash;

fn holding_code(frame: &Frame) -> Option<Arc<str>> {
    Some(loom_journal::excerpt(&frame.step()?.held_by()?.code).into())
}

/// What the store records about the frame `no`, which waits for a reply of this `kind`.
pub fn question(state: &State, no: FrameNo, kind: Asks) -> Question {
    let frame = &state[no];
    let gate = if let Work::Gate(gate) = &frame.work { Some(gate) } else { None };
    Question {
        frame: no,
        kind,
        name: gate.map_or(&frame.id, |gate| &gate.on).clone(),
        id: frame.id.clone(),
        deadline: gate.and_then(|gate| gate.deadline),
        schema: gate.and_then(|gate| Some(gate.answer_schema.as_ref()?.text().into())),
        digest: state.view_digest(no),
        correlation_key: gate.and_then(|gate| gate.correlation_key.as_deref().map(correlation_hash)),
        cause: holding_code(frame).map(|code| (frame.name().into(), code)),
    }
}

pub(super) fn of(state: &State) -> Listing {
    let idle = Listing::idle(state.status);
    match (&state.suspension, &state.ending) {
        (Some(Suspension { on, reason, wake_at, frame, .. }), _) => {
            let step = frame.map(|no| &state[no]).filter(|frame| frame.kind == Kind::Step);
            let code = step.and_then(holding_code);
            let step = step.map(|frame| frame.name().into());
            Listing {
                waiting_on: Some(on.clone()),
                wake_at: *wake_at,
                reason: Some(*reason),
                code,
                step,
                ..idle
            }
        }
        (_, Some(Ending::Failed(failure))) if state.status == Status::Failed => {
            let is_cause = |frame: &&Frame| {
                let why = frame.settled.as_ref().and_then(|settled| settled.outcome.as_ref().err());
                frame.kind == Kind::Step && why.is_some_and(|why| why.code == failure.code)
            };
            let step = state.frames.iter().rfind(is_cause).map(|frame| frame.name().into());
            // Cut, as a guest chose it and an index holds it.
            Listing { code: Some(loom_journal::excerpt(&failure.code).into()), step, ..idle }
        }
        _ if state.status.is_terminal() => idle,
        _ => Listing::ready(state.status),
    }
}
