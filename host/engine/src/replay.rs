//! Reading a log back: its state, and whether some code would write it again.

use std::{future::poll_fn, sync::Arc};

use loom_journal::{Damaged, Event, ExecutionId, Sequence, State, Status, excerpt, payload::Ending};
use loom_store::{Row, Store};
use serde::{Deserialize, Serialize};

use crate::{
    Engine, Error, Release, Result,
    guest::{Exit, Role},
    modules::Loaded,
    session::{Session, Stop, describe_wait},
};

/// The first point at which code departs from a log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Difference {
    /// What the log holds.
    pub expected: String,
    /// What the code did.
    pub actual: String,
}

/// Folds a log through the event `tip`, showing `visit` each event.
pub(crate) async fn load(
    store: &dyn Store,
    id: &ExecutionId,
    flow: &Arc<str>,
    tip: Sequence,
    mut visit: impl FnMut(&Event),
) -> Result<State> {
    let mut state: Option<State> = None;
    loop {
        let from = state.as_ref().map_or(Sequence(0), |state| state.sequence.next());
        let page = store.events(id, from, (tip.0 + 1 - from.0).min(4096) as usize).await?;
        if page.is_empty() {
            return Err(Damaged { sequence: from, reason: "it is missing".into() }.into());
        }
        for record in page {
            let event = record.decode()?;
            visit(&event);
            match &mut state {
                Some(state) => state.apply(&event)?,
                None => state = Some(State::new(id.clone(), flow.clone(), &event)?),
            }
            if let Some(state) = state.take_if(|state| state.sequence == tip) {
                return Ok(state);
            }
        }
    }
}

impl Engine {
    /// The state of an execution, now or just after the event `at`.
    pub async fn state(&self, row: &Row, at: Option<Sequence>) -> Result<State> {
        self.fold(row, at, |_| {}).await
    }

    /// The same, showing `visit` each event on the way.
    pub async fn fold(&self, row: &Row, at: Option<Sequence>, visit: impl FnMut(&Event)) -> Result<State> {
        match at.unwrap_or(row.tip) {
            at if at > row.tip => {
                Err(Error::NotFound(format!("{} has only events 0 to {}", row.id, row.tip)))
            }
            at => load(self.store(), &row.id, &row.flow, at, visit).await,
        }
    }

    /// Runs the pinned module, or the one in `file`, against `state`. No tool runs and nothing is
    /// written. `None` means that the code would have made the same log.
    pub async fn replay(&self, state: &State, file: Option<&Release>) -> Result<Option<Difference>> {
        let module = match file {
            Some(file) => only_module(file, state)?.0.clone(),
            None => self.host.module(&state.module).await.map_err(Error::Conflict)?,
        };
        let (allowance, slot) =
            (self.host.catalog().allowance(&state.start), self.host.residents.slot().await);
        let mut session = Session::new(state, module, allowance, slot, usize::MAX);
        let actual = match poll_fn(|cx| session.poll(state, cx)).await {
            Stop::Diverged(difference) => return Ok(Some(difference)),
            Stop::Exit(Exit::Exhausted(why)) if session.has_caught_up(state) => why,
            Stop::Exit(Exit::Exhausted(why)) => {
                return Err(Error::Conflict(format!("the replay stopped: {why}")));
            }
            Stop::Exit(Exit::Returned(ending)) => describe(&ending),
            Stop::Exit(Exit::Trapped(trap)) => format!("a trap: {trap}"),
            Stop::Call(call) => call.to_string(),
            Stop::Wait(wait) => describe_wait(state, wait),
        };
        let expected = match &state.ending {
            // The host ended the flow, for something that it did after its last recorded turn.
            Some(Ending::Failed(failure)) if failure.code.starts_with("loom.") => return Ok(None),
            Some(ending) => describe(ending),
            None if state.status == Status::Continued => CONTINUES.into(),
            None => return Ok(None),
        };
        Ok((expected != actual)
            .then(|| Difference { expected: excerpt(&expected), actual: excerpt(&actual) }))
    }
}

const CONTINUES: &str = "continue-as-new";

fn describe(ending: &Ending) -> String {
    match ending {
        Ending::Completed(output) => format!("the output {}", output.text()),
        Ending::Continued(_) => CONTINUES.into(),
        Ending::Failed(failure) => format!("the failure {failure}"),
    }
}

/// The module of a release made from one file, if it holds the flow of `state`.
pub(crate) fn only_module<'a>(file: &'a Release, state: &State) -> Result<&'a (Arc<Loaded>, Arc<[u8]>)> {
    let export = &state.start.export;
    let module = file.modules.values().find(|(module, _)| module.export(Role::Flow, export).is_some());
    module
        .ok_or_else(|| Error::Invalid(format!("that module has no flow `{export}`, which {} runs", state.id)))
}
