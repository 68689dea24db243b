//! Whether some code would write a log again.

use std::{future::poll_fn, sync::Arc};

use loom_journal::{
    State, Status, excerpt,
    payload::{Ending, Wait},
};

use super::{
    DriverContext,
    flow_run::{Difference, FlowRun, FlowStop, describe_wait},
};
use crate::{
    error::{Error, Result},
    guest::{Exit, LoadedModule},
    history::Redaction,
};

/// How `module` departs from `state`, and what it waits for at the end of that, if anything.
pub(crate) async fn replay(
    context: &DriverContext,
    state: &State,
    module: Arc<LoadedModule>,
) -> Result<(Option<Difference>, Option<Wait>)> {
    let allowance = context.deployments.current().allowance(&state.start);
    let (session, stop) = loop {
        let slot = context.capacity.residents.slot().await;
        let mut session = FlowRun::new(state, module.clone(), allowance, slot, usize::MAX);
        match poll_fn(|cx| session.poll(state, cx)).await {
            FlowStop::Exit(Exit::Starved(why)) => context.capacity.free_memory(&why).await,
            stop => break (session, stop),
        }
    };
    let waits = if let FlowStop::Wait(wait) = stop { Some(wait) } else { None };
    let has_ended = matches!(stop, FlowStop::Exit(Exit::Returned(_) | Exit::Trapped(_)));
    let actual = match stop {
        FlowStop::Diverged(difference) => return Ok((Some(difference), None)),
        FlowStop::Exit(Exit::Exhausted(why)) if session.has_caught_up(state) => why,
        FlowStop::Exit(Exit::Exhausted(why) | Exit::Starved(why)) => {
            return Err(Error::Conflict(format!("the replay stopped: {why}")));
        }
        FlowStop::Exit(Exit::Returned(ending)) => describe(&ending),
        FlowStop::Exit(Exit::Trapped(trap)) => format!("a trap: {trap}"),
        FlowStop::Call(call) => call.to_string(),
        FlowStop::Wait(wait) => describe_wait(state, wait),
    };
    let continued = context.history.successors_input(state, Redaction::Exact).await?.map(Ending::Continued);
    let expected = match (state.ending.as_ref().or(continued.as_ref()), &state.suspension) {
        // The host ended the flow, for something that it did after its last recorded turn.
        (Some(Ending::Failed(failure)), _) if failure.code.starts_with("loom.") => None,
        (Some(ending), _) => Some(describe(ending)),
        _ if state.status == Status::Continued => (!actual.starts_with(CONTINUES)).then(|| CONTINUES.into()),
        (None, Some(it)) if has_ended => it.awaiting.map(|wait| describe_wait(state, wait)),
        _ => None,
    };
    let difference = |expected: String| Difference { expected: excerpt(&expected), actual: excerpt(&actual) };
    Ok((expected.filter(|expected| *expected != actual).map(difference), waits))
}

const CONTINUES: &str = "continue-as-new";

fn describe(ending: &Ending) -> String {
    match ending {
        Ending::Completed(output) => format!("the output {}", output.text()),
        Ending::Continued(input) => format!("{CONTINUES} with {}", input.text()),
        Ending::Failed(failure) => format!("the failure {failure}"),
    }
}
