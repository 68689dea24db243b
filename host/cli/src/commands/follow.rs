//! Follows an execution until it ends or parks, and prints the result.

use std::{convert::Infallible, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use loom_api::{
    ErrorCode,
    operations::{Start, Until, Wait},
    views::{Delivery, Progress, Reply},
};
use loom_journal::{ExecutionId, FrameNo, Json, Status, payload::SuspendReason};
use loom_manifest::Span;
use loom_server::Client;

use super::context::CommandContext;
use crate::{
    exit::{CommandResult, ExitStatus},
    terminal,
};

/// How long one request waits for news. It is shorter than the time that proxies allow a request.
pub(super) const LONG_POLL: Span = Span(25_000);
/// How often a command that is following an execution checks what the execution is waiting for.
const WAIT_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// How many executions a command with no server drives at once.
const MAX_RUNS_AT_ONCE: usize = 16;

/// What the command did before it began to follow the execution.
#[derive(Default)]
pub(super) struct FollowOptions {
    /// The frame of the gate that the command answered.
    pub answered_frame: Option<FrameNo>,
    /// The delivery of the message that the command sent.
    pub message_delivery: Option<Delivery>,
    /// `Some(true)` if the command joined an existing execution.
    pub joined: Option<bool>,
    /// The request that started the execution. It is repeated if the token may not read the execution.
    pub start_request: Option<Start>,
    /// The reply to the request that the start carried.
    pub reply: Option<Reply>,
}

pub(super) async fn follow(
    context: &CommandContext,
    id: &ExecutionId,
    options: FollowOptions,
) -> CommandResult<ExitStatus> {
    let start_request =
        options.start_request.map(|request| Start { id: Some(id.without_tenant().into()), ..request });
    let parked =
        wait_until_parked(&context.client, id.with_generation(), options.answered_frame, start_request);
    let result = tokio::select! {
        result = parked => result,
        never = report_long_waits(context, id) => match never {},
    };
    let mut progress = match result {
        Ok(progress) => progress,
        Err(error) if error.code == ErrorCode::Forbidden => {
            terminal::note("done", terminal::GOOD, &format!("{id} is not followed, because {error}"));
            return Ok(ExitStatus::Success);
        }
        Err(error) => {
            let hint = format!("the command itself was stored; `loom show` prints the state of {id}");
            return Err(format!("{error}\n{hint}").into());
        }
    };

    match progress.delivery {
        Some(delivery) => context.printer.delivery(delivery),
        None => progress.delivery = options.message_delivery,
    }
    progress.parked = None;
    progress.joined = options.joined;
    progress.reply = options.reply;
    context.printer.progress(&progress)?;
    if progress.withheld == Some(true) {
        return Err(format!("another caller started {id}, and its result needs a token with `read`").into());
    }
    // Detached children, and children that were cancelled by force, may still have work to do.
    context.run_due_work(Some(id.clone())).await?;
    Ok(exit_status(&progress))
}

/// If there is no server to run the executions `ids`, runs each of them until it ends or parks.
///
/// The status is `Failed` if any of them has failed, or else `Parked` if any of them has parked.
pub(super) async fn run_started(context: &CommandContext, ids: &[ExecutionId]) -> CommandResult<ExitStatus> {
    let mut status = ExitStatus::Success;
    if !context.is_local() {
        return Ok(status);
    }
    // They run side by side, as they would on a server.
    let waits = ids.iter().map(|id| wait_until_parked(&context.client, id.with_generation(), None, None));
    let mut results = stream::iter(waits).buffered(MAX_RUNS_AT_ONCE);
    while let Some(progress) = results.try_next().await? {
        context.printer.progress_as_notes(&progress);
        status = match (status, exit_status(&progress)) {
            (ExitStatus::Failed, _) | (_, ExitStatus::Success) => status,
            (_, worse) => worse,
        };
    }
    for id in ids {
        context.run_due_work(Some(id.clone())).await?;
    }
    Ok(status)
}

fn exit_status(progress: &Progress) -> ExitStatus {
    if progress.delivery == Some(Delivery::TooLate) {
        return ExitStatus::Refused;
    }
    match progress.status {
        Status::Completed => ExitStatus::Success,
        Status::Failed | Status::Cancelled => ExitStatus::Failed,
        _ => ExitStatus::Parked,
    }
}

/// Waits until the chain of `id` ends or parks.
///
/// If the token may not read the execution, this repeats `start_request` instead. That request joins the
/// execution and waits in the same way.
pub(super) async fn wait_until_parked(
    client: &Client,
    id: String,
    answered_frame: Option<FrameNo>,
    start_request: Option<Start>,
) -> loom_api::Result<Progress> {
    let request = Wait { id, wait: Some(LONG_POLL), until: Some(Until::Parked), frame: answered_frame };
    loop {
        let progress = match (client.call(request.clone()).await, &start_request) {
            (Err(error), Some(start)) if error.code == ErrorCode::Forbidden => {
                client.call(Start { wait: request.wait, until: request.until, ..start.clone() }).await?
            }
            (result, _) => result?,
        };
        if progress.parked != Some(false) {
            return Ok(progress);
        }
    }
}

/// While the command sleeps through a timeout, prints what a person could do to end the wait sooner.
///
/// A set of waits is printed once, after two checks in a row have found it.
async fn report_long_waits(context: &CommandContext, id: &ExecutionId) -> Infallible {
    let mut previous = None;
    let mut reported = None;
    loop {
        tokio::time::sleep(WAIT_CHECK_INTERVAL).await;
        let progress = context.client.call(Wait { id: id.to_string(), ..Wait::default() }).await;
        let mut waits = progress.map(|progress| progress.waiting).unwrap_or_default();
        // The other reasons are calls, children, backoffs and timers, which need no person.
        waits.retain(|wait| wait.reason <= SuspendReason::Worker || wait.reason == SuspendReason::Request);
        let current = Some(Json::of(&waits));
        if current == previous && current != reported {
            for wait in &waits {
                context.printer.waiting("waiting", wait);
            }
            reported = current.clone();
        }
        previous = current;
    }
}
