//! Checking whether a module's code matches an execution's log. No tool runs, and nothing is written.

use std::sync::Arc;

use loom_journal::{ExecutionId, State};

use super::Release;
use crate::{
    engine::Engine,
    error::{Error, Result},
    execution::{self, Difference},
    guest::LoadedModule,
};

/// Replays `state` on its flow's module in `release`. With no release, it uses the pinned module.
/// Returns `None` if the code matches the log.
pub async fn replay(engine: &Engine, state: &State, release: Option<&Release>) -> Result<Option<Difference>> {
    let module = match release {
        Some(release) => {
            let (module, _) = release.module_for(state)?;
            module.clone()
        }
        None => engine.modules().load(&state.module).await.map_err(Error::Conflict)?,
    };
    Ok(execution::replay(engine.context(), state, module).await?.difference)
}

/// Fails unless the code in `module` matches the log of `state`. The error refers to the execution as `id`.
pub async fn require_replay(
    engine: &Engine,
    state: &State,
    id: &ExecutionId,
    module: Arc<LoadedModule>,
) -> Result<()> {
    let difference = execution::replay(engine.context(), state, module).await?.difference;
    let Some(Difference { expected, actual }) = difference else { return Ok(()) };
    let details = if engine.catalog().divergence_may_be_sensitive(state) {
        "`loom replay --module` shows the difference to callers who may see sensitive fields".into()
    } else {
        format!("the log has:   {expected}\n  the code does: {actual}")
    };
    Err(Error::Conflict(format!(
        "that module would not have made the log of {id}; guard the change with `patched`\n  {details}"
    )))
}
