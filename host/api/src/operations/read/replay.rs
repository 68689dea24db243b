use loom_engine::{Difference, commands, history::Redaction};
use loom_journal::MASKED;

use crate::{
    access::{Action, Caller},
    context::Api,
    error::Result,
    operations::{
        operation::{Operation, Route, post, requests},
        package::Package,
    },
    views::Replayed,
};

requests! {
    /// Checks that code would write an execution's log again, with no effects.
    Replay {
        /// The execution.
        id: String;
        /// Code in place of the pinned module. Only an operator may give any.
        package: Package
    }
}

impl Operation for Replay {
    type Output = Replayed;
    const ROUTE: Route = post("/v1/executions/{id}/replay", Action::Resolve);
    const TAKES_CODE: bool = true;

    async fn run(self, api: &Api, caller: &Caller) -> Result<Replayed> {
        let state =
            api.fold(&api.locate(caller, &self.id).await?, None, Redaction::Exact, |state| state).await?;
        let release = Package::check_for(self.package, api, caller).await?;
        // A difference quotes the log.
        let is_masked = !caller.may_read()
            || (caller.redaction() == Redaction::Masked && api.engine.catalog().could_quote(&state));
        let mask =
            |it| if is_masked { Difference { expected: MASKED.into(), actual: MASKED.into() } } else { it };
        let difference = commands::replay(&api.engine, &state, release.as_ref()).await?.map(mask);
        Ok(Replayed {
            execution_id: state.id,
            calls: state.frames.len(),
            matches: difference.is_none(),
            difference,
        })
    }
}
