//! Checking whether some code would write an execution's log again. No tool runs, and nothing is written.

use std::sync::Arc;

use loom_journal::{ExecutionId, State};

use super::Release;
use crate::{
    engine::Engine,
    error::{Error, Result},
    execution::{self, Difference},
    guest::LoadedModule,
};

/// Replays `state` on its pinned module, or on the module in `file`. Returns `None` if the code matches the log.
pub async fn replay(engine: &Engine, state: &State, file: Option<&Release>) -> Result<Option<Difference>> {
    let module = match file {
        Some(file) => file.module_for(state)?.0.clone(),
        None => engine.modules().load(&state.module).await.map_err(Error::Conflict)?,
    };
    Ok(execution::replay(engine.context(), state, module).await?.0)
}

/// Fails unless `module` replays `state`. The error calls the log `id`.
pub async fn require_replay(
    engine: &Engine,
    state: &State,
    id: &ExecutionId,
    module: Arc<LoadedModule>,
) -> Result<()> {
    let (Some(Difference { expected, actual }), _) =
        execution::replay(engine.context(), state, module).await?
    else {
        return Ok(());
    };
    let details = if engine.catalog().could_quote(state) {
        "`loom replay --module` shows the difference to whoever may see sensitive fields".into()
    } else {
        format!("the log has:   {expected}\n  the code does: {actual}")
    };
    Err(Error::Conflict(format!(
        "that module would not have made the log of {id}; guard the change with `patched`\n  {details}"
    )))
}
