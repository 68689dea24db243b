//! Reading how far a chain has got, and what it waits on.

use loom_engine::history::Redaction;
use loom_journal::{Body, ExecutionId, FrameNo, Status, payload::Ending};
use loom_store::{QueueWait, Row, WaitScope};

use super::Context;
use crate::{
    error::Result,
    views::{Delivery, MAX_WAITS, Outcome, Progress, Waiting},
};

/// Returns the progress of the chain whose latest execution is `head`.
pub(crate) async fn read_progress(context: &Context, head: &Row, redaction: Redaction) -> Result<Progress> {
    let status = head.listing.status;
    let mut progress = Progress::new(&head.id, status);
    if status.is_terminal() {
        let outcome = read_outcome(context, head, redaction).await?;
        progress.output = outcome.output;
        progress.error = outcome.error;
    } else if status == Status::Suspended || head.listing.reason.is_some() {
        progress.waiting = read_waits_with_children(context, head, redaction).await?;
    }
    Ok(progress)
}

/// The last event usually holds the outcome, which saves folding a long log.
async fn read_outcome(context: &Context, row: &Row, redaction: Redaction) -> Result<Outcome> {
    let Some(last) = context.engine.history().events(row, row.tip, 1, redaction).await?.pop() else {
        return Ok(Outcome::default());
    };
    match last.decode()?.body {
        Body::Completed(end) => Ok(Ending::Completed(end.output).into()),
        Body::Failed(end) => Ok(Ending::Failed(end.error).into()),
        Body::Cancelled(end) => Ok(Outcome::cancelled(end.reason)),
        _ => context.fold(row, None, redaction, |state| Outcome::of(&state)).await,
    }
}

/// Returns what the execution `row` itself waits on.
pub(crate) async fn read_waits(context: &Context, row: &Row, redaction: Redaction) -> Result<Vec<Waiting>> {
    let queued = read_queue_waits(context, row).await?;
    context.fold(row, None, redaction, |state| Waiting::list(&state, &queued)).await
}

/// Returns what the tickets of the execution `row` wait for.
pub(crate) async fn read_queue_waits(context: &Context, row: &Row) -> Result<Vec<QueueWait>> {
    if row.is_closed() {
        return Ok(Vec::new());
    }
    let scope = WaitScope::Execution(row.id.clone());
    Ok(context.store().queue_waits(scope, context.engine.now(), MAX_WAITS).await?)
}

/// Whatever holds up a child also holds up its parent, so this adds the children's waits, breadth first.
async fn read_waits_with_children(
    context: &Context,
    row: &Row,
    redaction: Redaction,
) -> Result<Vec<Waiting>> {
    let mut waits = read_waits(context, row, redaction).await?;
    for index in 0..MAX_WAITS {
        let Some(wait) = waits.get(index) else { break };
        if let Some(child) = &wait.child
            && let Some(child) = context.store().find_head(child).await?
        {
            waits.extend(read_waits(context, &child, redaction).await?);
        }
    }
    Ok(waits)
}

/// Returns what has become of the stored answer to `gate`. This reads the execution `id` itself, even if
/// it has a successor.
pub(crate) async fn read_delivery(context: &Context, id: &ExecutionId, gate: FrameNo) -> Result<Delivery> {
    let row = context.engine.history().locate(&id.with_generation()).await?;
    context.fold(&row, None, Redaction::Revealed, |state| Delivery::of_answer(&state, gate)).await
}
