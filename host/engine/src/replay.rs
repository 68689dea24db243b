//! Whether some code would write a log again.

use std::{future::poll_fn, sync::Arc};

use loom_journal::{
    ExecutionId, Json, Sequence, State, Status, excerpt,
    payload::{Ending, Wait},
};
use serde::{Deserialize, Serialize};

use crate::{
    Engine, Error, Release, Result, Sight,
    guest::{Exit, Role},
    host::Host,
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

impl Engine {
    pub(crate) fn refusal(
        &self,
        state: &State,
        id: &ExecutionId,
        Difference { expected, actual }: Difference,
    ) -> Error {
        let what = match self.could_quote(state) {
            true => "`loom replay --module` shows the difference to whoever may see sensitive fields".into(),
            false => format!("the log has:   {expected}\n  the code does: {actual}"),
        };
        Error::Conflict(format!(
            "that module would not have made the log of {id}; guard the change with `patched`\n  {what}"
        ))
    }

    /// Whether a [`Difference`] of `state` could quote a sensitive field.
    pub fn could_quote(&self, state: &State) -> bool {
        self.host.catalog().could_quote(state)
    }

    /// Runs the pinned module, or the one in `file`, against `state`. No tool runs and nothing is
    /// written. `None` means that the code would have made the same log.
    pub async fn replay(&self, state: &State, file: Option<&Release>) -> Result<Option<Difference>> {
        let module = match file {
            Some(file) => module_for(file, state)?.0.clone(),
            None => self.host.module(&state.module).await.map_err(Error::Conflict)?,
        };
        Ok(self.host.replay(state, module).await?.0)
    }

    /// What `state` has continued with, if its successor is here.
    pub async fn successors_input(&self, state: &State, sight: Sight) -> Result<Option<Json>> {
        self.host.successors_input(state, sight).await
    }
}

impl Host {
    async fn successors_input(&self, state: &State, sight: Sight) -> Result<Option<Json>> {
        let row = if state.status == Status::Continued {
            self.store.find(&state.id.successor()).await?
        } else {
            None
        };
        let Some(row) = row else { return Ok(None) };
        Ok(Some(self.reader(&row, sight).await?.fold(Sequence(0), None).await?.start.input))
    }

    /// How `module` departs from `state`, and what it waits for at the end of that, if anything.
    pub(crate) async fn replay(
        &self,
        state: &State,
        module: Arc<Loaded>,
    ) -> Result<(Option<Difference>, Option<Wait>)> {
        let allowance = self.catalog().allowance(&state.start);
        let (session, stop) = loop {
            let slot = self.residents.slot().await;
            let mut session = Session::new(state, module.clone(), allowance, slot, usize::MAX);
            match poll_fn(|cx| session.poll(state, cx)).await {
                Stop::Exit(Exit::Starved(why)) => self.make_room(&why).await,
                stop => break (session, stop),
            }
        };
        let waits = if let Stop::Wait(wait) = stop { Some(wait) } else { None };
        let has_ended = matches!(stop, Stop::Exit(Exit::Returned(_) | Exit::Trapped(_)));
        let actual = match stop {
            Stop::Diverged(difference) => return Ok((Some(difference), None)),
            Stop::Exit(Exit::Exhausted(why)) if session.has_caught_up(state) => why,
            Stop::Exit(Exit::Exhausted(why) | Exit::Starved(why)) => {
                return Err(Error::Conflict(format!("the replay stopped: {why}")));
            }
            Stop::Exit(Exit::Returned(ending)) => describe(&ending),
            Stop::Exit(Exit::Trapped(trap)) => format!("a trap: {trap}"),
            Stop::Call(call) => call.to_string(),
            Stop::Wait(wait) => describe_wait(state, wait),
        };
        let continued = self.successors_input(state, Sight::Exact).await?.map(Ending::Continued);
        let expected = match (state.ending.as_ref().or(continued.as_ref()), &state.suspension) {
            // The host ended the flow, for something that it did after its last recorded turn.
            (Some(Ending::Failed(failure)), _) if failure.code.starts_with("loom.") => None,
            (Some(ending), _) => Some(describe(ending)),
            _ if state.status == Status::Continued => {
                (!actual.starts_with(CONTINUES)).then(|| CONTINUES.into())
            }
            (None, Some(it)) if has_ended => it.awaiting.map(|wait| describe_wait(state, wait)),
            _ => None,
        };
        let difference =
            |expected: String| Difference { expected: excerpt(&expected), actual: excerpt(&actual) };
        Ok((expected.filter(|expected| *expected != actual).map(difference), waits))
    }
}

const CONTINUES: &str = "continue-as-new";

fn describe(ending: &Ending) -> String {
    match ending {
        Ending::Completed(output) => format!("the output {}", output.text()),
        Ending::Continued(input) => format!("{CONTINUES} with {}", input.text()),
        Ending::Failed(failure) => format!("the failure {failure}"),
    }
}

/// The module of `release` that takes the place of the one that `state` pins.
pub(crate) fn module_for<'a>(release: &'a Release, state: &State) -> Result<&'a (Arc<Loaded>, Arc<[u8]>)> {
    let (export, entry) = (&state.start.export, state.start.entry.as_ref().unwrap_or(&state.flow));
    let named = release.catalog.flows.get(&**entry).map(|flow| &flow.module);
    let fits = |module: &Loaded| {
        module.export(Role::Flow, export).is_some()
            && (!release.has_manifest() || named == Some(&module.fingerprint))
    };
    let module = release.modules.values().find(|(module, _)| fits(module));
    module
        .ok_or_else(|| Error::Invalid(format!("that module has no flow `{export}`, which {} runs", state.id)))
}
