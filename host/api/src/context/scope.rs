//! Applying a scoped token's scope to an execution.

use loom_journal::ExecutionId;
use loom_store::Row;

use super::Context;
use crate::{
    access::{Binding, Scope},
    error::Result,
};

/// Finds the execution `id`, and reports it as missing if it is outside `scope`.
pub(super) async fn locate_within(context: &Context, scope: &Scope, id: &ExecutionId) -> Result<Row> {
    let missing = || loom_engine::Error::no_execution(&id.0).into();
    // Neither the error nor its timing may depend on whether an execution outside the scope exists.
    if id.generation_within(&scope.chain).is_none() {
        return Err(missing());
    }
    let row = context.engine.history().locate(&id.0).await?;
    let Some(generation) = row.id.generation_within(&scope.chain) else { return Err(missing()) };
    let head =
        if *id == scope.chain { Some(row.clone()) } else { context.store().find_head(&scope.chain).await? };
    let Some(head) = head else { return Err(missing()) };
    let is_covered = match &scope.binding {
        Binding::Entity { flow } => head.flow == *flow,
        // A command goes to the head of a chain, so a token reaches nothing once its id has run anew.
        Binding::Run { generation: first, .. } => {
            generation >= *first && is_in_run(context, scope, &head).await?
        }
    };
    if is_covered { Ok(row) } else { Err(missing()) }
}

async fn is_in_run(context: &Context, scope: &Scope, head: &Row) -> Result<bool> {
    let checked_head = || scope.checked_head.lock().expect("a panic aborts the process");
    let this_head = Some((head.id.clone(), head.started_at));
    if *checked_head() == this_head {
        return Ok(true);
    }
    let is_in_run = run_of(context, head).await?.as_ref() == Some(&scope.binding);
    if is_in_run {
        *checked_head() = this_head;
    }
    Ok(is_in_run)
}

/// Identifies the run that `row` belongs to. Returns `None` if the run's first execution has been deleted.
pub(crate) async fn run_of(context: &Context, row: &Row) -> Result<Option<Binding>> {
    if row.id.split_generation().1.is_none() {
        return Ok(Some(Binding::Run { generation: 0, started_at: row.started_at }));
    }
    let first = context.engine.history().outline(row).await?.first_of_run();
    let generation = first.split_generation().1.unwrap_or(0);
    let first = context.store().find(&first).await?;
    Ok(first.map(|first| Binding::Run { generation, started_at: first.started_at }))
}
