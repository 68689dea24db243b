//! The commands that act on an execution, and then follow it until it ends or parks.

use loom_api::{
    operations::{self as ops, Receipt, VerdictRequest},
    views::Delivery,
};

use super::{
    bulk,
    context::CommandContext,
    follow::{FollowOptions, follow},
    start::deploy_and_start,
};
use crate::{
    args::{ControlCommand, VerdictArgs},
    exit::{CommandResult, ExitStatus},
};

pub(super) async fn run(context: &mut CommandContext, command: ControlCommand) -> CommandResult<ExitStatus> {
    match command {
        ControlCommand::Run { target, flow, start } => {
            let started = deploy_and_start(context, &target, flow, start, false).await?;
            let options = FollowOptions {
                joined: started.joined,
                start_request: started.request,
                reply: started.reply,
                ..FollowOptions::default()
            };
            follow(context, &started.id, options).await
        }
        ControlCommand::Resume { id, gate, payload, view_digest } => {
            let payload = Some(context.read_json("--payload", &payload.payload).await?);
            let request = ops::Resume { id, gate, payload, view_digest, wait: None };
            follow_receipt(context, context.client.call(request).await?).await
        }
        ControlCommand::Answer { key, payload, tenant, message_id } => {
            let payload = Some(context.read_json("--payload", &payload.payload).await?);
            let request = ops::AnswerByKey { correlation_key: key, payload, tenant, message_id, wait: None };
            follow_receipt(context, context.client.call(request).await?).await
        }
        ControlCommand::Send { id, topic, payload, message_id } => {
            let payload = Some(context.read_json("--payload", &payload.payload).await?);
            let receipt = context.client.call(ops::SendMessage { id, topic, payload, message_id }).await?;
            context.printer.delivery(receipt.delivery);
            let options = FollowOptions {
                answered_frame: receipt.frame,
                message_delivery: Some(receipt.delivery),
                ..FollowOptions::default()
            };
            follow(context, &receipt.execution_id, options).await
        }
        ControlCommand::Cancel { id, force, reason, bulk } => {
            if let Some(id) = id {
                let request = ops::Cancel { id, force, reason };
                return follow_receipt(context, context.client.call(request).await?).await;
            }
            let dry_run = bulk.dry_run;
            let request = |filter| ops::CancelAll { filter, dry_run, force, reason: reason.clone() };
            bulk::run(context, "cancel", bulk.filters.try_into()?, dry_run, request).await
        }
        ControlCommand::Resolve { id, step_id, verdict, view_digest, as_of, bulk } => {
            let verdict = read_verdict(context, verdict).await?;
            if let Some(id) = id
                && let Some(step) = step_id
            {
                let request = ops::Resolve { id, step, verdict, view_digest };
                return follow_receipt(context, context.client.call(request).await?).await;
            }
            let dry_run = bulk.dry_run;
            let request = |filter| ops::ResolveAll { filter, dry_run, as_of, verdict: verdict.clone() };
            bulk::run(context, "resolve", bulk.filters.try_into()?, dry_run, request).await
        }
        ControlCommand::Retry { id, module, bulk } => {
            let package = context.load_module(module.as_deref()).await?;
            if let Some(id) = id {
                return follow_receipt(context, context.client.call(ops::Retry { id, package }).await?).await;
            }
            let dry_run = bulk.dry_run;
            let request = |filter| ops::RetryAll { filter, dry_run, package: package.clone() };
            bulk::run(context, "retry", bulk.filters.try_into()?, dry_run, request).await
        }
    }
}

async fn read_verdict(context: &CommandContext, args: VerdictArgs) -> CommandResult<VerdictRequest> {
    let output = context.read_optional_json("--output", args.output.as_deref()).await?;
    Ok(VerdictRequest { retry: args.retry, output, fail: args.fail })
}

/// Follows the execution that accepted a command.
async fn follow_receipt(context: &CommandContext, receipt: Receipt) -> CommandResult<ExitStatus> {
    // The delivery is printed first, because following may take long or be interrupted.
    let is_answer = receipt.frame.is_some();
    if is_answer || receipt.delivery == Delivery::Duplicate {
        context.printer.delivery(receipt.delivery);
    }
    let options = FollowOptions { answered_frame: receipt.frame, ..FollowOptions::default() };
    follow(context, &receipt.execution_id, options).await
}
