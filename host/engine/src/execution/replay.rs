//! Checking whether a module would write an execution's log again. No tool runs, and nothing is written.

use std::{future::poll_fn, sync::Arc};

use loom_journal::{
    State, Status, excerpt,
    payload::{Ending, Wait},
};

use super::{
    DriverContext,
    difference::{CONTINUE_AS_NEW, Difference, describe_ending, describe_wait},
    flow_run::{ALWAYS_MUTED, FlowRun, FlowStop},
};
use crate::{
    error::{Error, Result},
    guest::{Exit, LoadedModule},
    history::Redaction,
};

/// What a replay has found.
pub(crate) struct ReplayResult {
    /// Where the code departs from the log. It is `None` if the code matches the log.
    pub(crate) difference: Option<Difference>,
    /// What the code waits for after the log's last interaction.
    pub(crate) awaiting: Option<Wait>,
}

/// Runs `module` through all the interactions of `state`, and compares what it does next with how the log ends.
pub(crate) async fn replay(
    context: &DriverContext,
    state: &State,
    module: Arc<LoadedModule>,
) -> Result<ReplayResult> {
    let allowance = context.deployments.current().allowance(&state.start);
    let (run, stop) = loop {
        let slot = context.capacity.residents.slot().await;
        let mut run = FlowRun::new(state, module.clone(), allowance, Some(slot), ALWAYS_MUTED);
        match poll_fn(|cx| run.poll(state, cx)).await {
            FlowStop::Exit(Exit::Shortage(why)) => context.capacity.free_memory(&why).await,
            stop => break (run, stop),
        }
    };
    let awaiting = if let FlowStop::Wait(wait) = stop { Some(wait) } else { None };
    let has_code_ended = matches!(stop, FlowStop::Exit(Exit::Returned(_) | Exit::Trapped(_)));
    let actual = match stop {
        FlowStop::Diverged(difference) => {
            return Ok(ReplayResult { difference: Some(difference), awaiting: None });
        }
        FlowStop::Exit(Exit::OverLimit(why)) if run.has_caught_up(state) => why,
        FlowStop::Exit(Exit::OverLimit(why) | Exit::Shortage(why)) => {
            return Err(Error::Conflict(format!("the replay stopped: {why}")));
        }
        FlowStop::Exit(Exit::Returned(ending)) => describe_ending(&ending),
        FlowStop::Exit(Exit::Trapped(trap)) => format!("a trap: {trap}"),
        FlowStop::Call(call) => call.describe(),
        FlowStop::Wait(wait) => describe_wait(state, wait),
    };

    // The input with which a flow continued as new is in its successor's log.
    let continued = context.history.successors_input(state, Redaction::Exact).await?.map(Ending::Continued);
    let ending = state.ending.as_ref().or(continued.as_ref());
    // This is what the code must do after the last interaction. `None` accepts anything.
    let expected = match (ending, &state.suspension) {
        // The host, and not the code, continues an entity as new.
        _ if state.start.entity.is_some() && matches!(ending, Some(Ending::Continued(_))) => None,
        (None, _) if state.start.entity.is_some() && state.status == Status::Continued => None,
        // The host ended the flow, for something that the flow did after its last recorded interaction.
        (Some(Ending::Failed(failure)), _) if failure.code.starts_with("loom.") => None,
        (Some(ending), _) => Some(describe_ending(ending)),
        // The successor is not in the store, so any input for it is accepted.
        (None, _) if state.status == Status::Continued => {
            if actual.starts_with(CONTINUE_AS_NEW) {
                None
            } else {
                Some(CONTINUE_AS_NEW.into())
            }
        }
        (None, Some(suspension)) if has_code_ended => {
            suspension.awaiting.map(|wait| describe_wait(state, wait))
        }
        (None, _) => None,
    };
    let difference = match expected {
        Some(expected) if expected != actual => {
            Some(Difference { expected: excerpt(&expected), actual: excerpt(&actual) })
        }
        _ => None,
    };
    Ok(ReplayResult { difference, awaiting })
}
