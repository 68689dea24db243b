//! Waiting for an execution to make progress.
//!
//! A [`Watch`] reports only this node's commits. Other processes write to the same store, so every wait
//! also polls.

use std::time::Duration;

use loom_engine::notify::{CommitOutcome, Watch};
use loom_journal::{ExecutionId, Json};
use loom_manifest::Span;
use loom_store::{READY, Row};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use super::Context;
use crate::error::{ErrorCode, Result};

/// The longest time that one request may wait.
pub const MAX_WAIT: Span = Span(300_000);
/// An execution whose timer is due within this time is not parked, so a caller keeps waiting for it.
const SHORT_TIMER: Span = Span(60_000);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The condition that ends a wait before its time runs out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Until {
    /// The chain has ended.
    #[default]
    Ended,
    /// The chain has ended, is waiting for outside input, or is waiting for a time over a minute away.
    Parked,
}

/// What a wait for a chain found.
pub(crate) enum WaitOutcome {
    /// The row of the chain's latest execution.
    Head(Box<Row>),
    /// The chain has just completed on this node with this output, so the store was not read.
    Completed(Json),
}

/// Returns the time when `wait` runs out. No wait is longer than [`MAX_WAIT`].
pub(crate) fn deadline_after(wait: Span) -> Instant {
    Instant::now() + Duration::from_millis(wait.min(MAX_WAIT).0)
}

/// True if `head`, which has not ended, is parked in the sense of [`Until::Parked`].
pub(crate) async fn is_parked(context: &Context, head: &Row) -> Result<bool> {
    Ok(context.engine.is_parked(head, SHORT_TIMER, context.serving.has_started()).await?)
}

/// Waits until the chain of `id` meets `until`, for at most `wait`. Returns at once if `wait` is `None`.
/// A node that is not serving runs the chain itself, until the chain ends or parks.
///
/// `watch_from_start` is a watch that has seen every commit of the chain. It saves the first read of the store.
pub(crate) async fn wait_for_chain(
    context: &Context,
    id: &ExecutionId,
    watch_from_start: Option<Watch>,
    wait: Option<Span>,
    until: Until,
) -> Result<WaitOutcome> {
    let Some(wait) = wait else { return read_head(context, id).await };
    if !context.serving.has_started() {
        return match context.engine.drive(id, SHORT_TIMER).await {
            Some(head) => Ok(WaitOutcome::Head(head.into())),
            None => Err(loom_engine::Error::no_execution(&id.0).into()),
        };
    }
    let deadline = deadline_after(wait);
    let mut must_read = watch_from_start.is_none();
    let mut watch = watch_from_start.unwrap_or_else(|| context.engine.watch(id));
    loop {
        if must_read {
            let head = context.engine.history().head_of_run(id).await?;
            if head.has_ended() || (until == Until::Parked && is_parked(context, &head).await?) {
                return Ok(WaitOutcome::Head(head.into()));
            }
        }
        match notified_or_poll(context, watch.stopped(), deadline).await {
            Some(CommitOutcome::Completed(completed, output)) if completed.chain() == id.chain() => {
                return Ok(WaitOutcome::Completed(output));
            }
            Some(_) => must_read = true,
            None => return read_head(context, id).await,
        }
    }
}

/// Waits for `work`, which needs the chain `id` to run. A node that is not serving runs the chain meanwhile.
/// This fails if the node starts to shut down first.
pub(crate) async fn while_serving<T>(
    context: &Context,
    id: &ExecutionId,
    work: impl Future<Output = T>,
) -> Result<T> {
    let run_or_stop = async {
        while !context.serving.has_started() {
            Box::pin(context.engine.drive(id, SHORT_TIMER)).await;
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        context.serving.stopping().await;
    };
    tokio::select! {
        biased;
        output = work => Ok(output),
        () = run_or_stop => Err(ErrorCode::Unavailable.with("the server is stopping; repeat the request with its id")),
    }
}

async fn read_head(context: &Context, id: &ExecutionId) -> Result<WaitOutcome> {
    Ok(WaitOutcome::Head(context.engine.history().head_of_run(id).await?.into()))
}

/// Lets a new execution run until it first suspends, for at most `wait`.
pub(crate) async fn wait_for_first_suspension(context: &Context, id: &ExecutionId, wait: Span) -> Result<()> {
    if !context.serving.has_started() {
        context.engine.drive(id, Span(0)).await;
    }
    let mut watch = context.engine.watch(id);
    let deadline = deadline_after(wait);
    loop {
        let is_ready = context.engine.history().head(&id.0).await?.listing.wake_at == Some(READY);
        if !is_ready || !wait_for_commit(context, &mut watch, deadline).await {
            return Ok(());
        }
    }
}

/// Waits until a watched execution may have a new commit. Returns false if `deadline` passes first, or
/// if the node is stopping.
pub(crate) async fn wait_for_commit(context: &Context, watch: &mut Watch, deadline: Instant) -> bool {
    notified_or_poll(context, watch.committed(), deadline).await.is_some()
}

/// Returns the output of `notification`, or `T::default()` when it is time to poll the store. Returns
/// `None` if `deadline` passes first, or if the node is stopping.
async fn notified_or_poll<T: Default>(
    context: &Context,
    notification: impl Future<Output = T>,
    deadline: Instant,
) -> Option<T> {
    let next_poll = Instant::now() + POLL_INTERVAL;
    tokio::select! {
        biased;
        () = context.serving.stopping() => None,
        output = notification, if Instant::now() < deadline => Some(output),
        () = sleep_until(next_poll.min(deadline)) => (next_poll < deadline).then(T::default),
    }
}
