//! The commands with which a person or a shell script acts as a worker.

use loom_api::operations as ops;
use loom_engine::commands::find_task;

use super::context::CommandContext;
use crate::{
    args::{TaskCommand, TaskFailureArgs},
    exit::{CommandResult, ExitStatus},
    terminal,
};

pub(super) async fn run(context: &CommandContext, command: TaskCommand) -> CommandResult<ExitStatus> {
    let CommandContext { client, printer, .. } = context;
    match command {
        TaskCommand::Claim { queue, wait, claim_id, keep_for } => {
            let Some(task) = client.call(ops::ClaimTask { queue: queue.clone(), wait, claim_id }).await?
            else {
                terminal::note(
                    "no task",
                    terminal::WAITING,
                    &format!("nothing waits in the queue `{queue}`"),
                );
                return Ok(ExitStatus::Parked);
            };
            // The task is printed first, so that its handle is not lost if the heartbeat fails.
            printer.task(&task)?;
            if keep_for.is_some() {
                client.call(ops::Heartbeat { attempt: task.attempt, progress: None, keep_for }).await?;
            }
            Ok(ExitStatus::Success)
        }
        TaskCommand::Heartbeat { task, keep_for } => {
            let progress = context.read_optional_json("--progress", task.progress.as_deref()).await?;
            let pulse = client.call(ops::Heartbeat { attempt: task.handle, progress, keep_for }).await?;
            printer.pulse(&pulse)?;
            Ok(ExitStatus::of_check(!pulse.cancelled))
        }
        TaskCommand::Complete { task, output, failure } => {
            let request = ops::CompleteTask {
                attempt: task.handle,
                output: context.read_optional_json("--output", output.as_deref()).await?,
                error: read_failure(context, failure).await?,
                progress: context.read_optional_json("--progress", task.progress.as_deref()).await?,
                usage: None,
            };
            complete(context, request).await?;
            Ok(ExitStatus::Success)
        }
    }
}

async fn read_failure(
    context: &CommandContext,
    args: TaskFailureArgs,
) -> CommandResult<Option<ops::TaskFailure>> {
    let TaskFailureArgs { fail, code, kind, details, retry_after } = args;
    let Some(message) = fail else { return Ok(None) };
    let data = context.read_optional_json("--details", details.as_deref()).await?;
    Ok(Some(ops::TaskFailure { message, code, kind, data, retry_after_ms: retry_after.map(|span| span.0) }))
}

/// Completes a task. With no server, nothing else would give the result to the flow, so this runs the flow too.
async fn complete(context: &CommandContext, request: ops::CompleteTask) -> CommandResult {
    let execution = match context.client.api() {
        Some(api) => Some(find_task(api.engine(), &request.attempt).await?.execution),
        None => None,
    };
    context.client.call(request).await?;
    terminal::note("accepted", terminal::GOOD, "the task's result is stored");
    context.run_due_work(execution).await
}
