//! What lists and sweeps are told of a state.

use loom_journal::{
    Frame, Kind, Phase, State, Status,
    payload::{Ending, Suspension},
};
use loom_store::Listing;

pub(super) fn of(state: &State) -> Listing {
    let idle = Listing::idle(state.status);
    match (&state.suspension, &state.ending) {
        (Some(Suspension { on, reason, wake_at, frame, .. }), _) => {
            let step = frame.map(|no| &state[no]).filter(|frame| frame.kind == Kind::Step);
            let code = step.and_then(Frame::step).and_then(|step| match &step.phase {
                Phase::InDoubt(why) | Phase::Exhausted(why) => Some(loom_journal::excerpt(&why.code).into()),
                _ => None,
            });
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
