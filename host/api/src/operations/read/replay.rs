//! Checking code against an execution's log.

use loom_engine::{Difference, commands, history::Redaction};
use loom_journal::MASKED;

use crate::{
    access::{Action, Caller},
    context::Context,
    error::Result,
    operations::{
        operation::{Operation, Route, requests},
        package::{Package, optional_release},
    },
    views::Replayed,
};

requests! {
    /// Checks that code replays an execution's log without diverging. The replay has no effects.
    Replay {
        /// The execution's id.
        id: String;
        /// Code to check in place of the pinned module. Requires `operate`.
        package: Package
    }
}

impl Operation for Replay {
    type Output = Replayed;
    const ROUTE: Route = Route::post("/v1/executions/{id}/replay", Action::Resolve);
    const TAKES_CODE: bool = true;

    async fn run(self, context: &Context, caller: &Caller) -> Result<Replayed> {
        let row = context.locate(caller, &self.id).await?;
        let state = context.fold(&row, None, Redaction::Exact, |state| state).await?;
        let release = optional_release(context, caller, self.package).await?;
        // A difference quotes the log, so it is masked for a caller who could not read those values.
        let is_masked = !caller.may(Action::Read)
            || (caller.redaction() == Redaction::Masked
                && context.engine.catalog().divergence_may_be_sensitive(&state));
        let mut difference = commands::replay(&context.engine, &state, release.as_ref()).await?;
        if is_masked && difference.is_some() {
            difference = Some(Difference { expected: MASKED.into(), actual: MASKED.into() });
        }
        Ok(Replayed {
            execution_id: state.id,
            calls: state.frames.len(),
            matches: difference.is_none(),
            difference,
        })
    }
}
