//! The commands that make requests and publish events.

use loom_api::{
    ErrorCode, operations as ops,
    views::{Reply, ReplyStatus},
};
use loom_engine::{
    Clock, SystemClock,
    tools::{Callee, EntityRef, OutgoingRequest},
};
use loom_journal::{ExecutionId, Json};

use super::{context::CommandContext, follow::run_started};
use crate::{
    args::{CallArgs, RequestCommand},
    exit::{CommandResult, ExitStatus},
};

pub(super) async fn run(context: &CommandContext, command: RequestCommand) -> CommandResult<ExitStatus> {
    match command {
        RequestCommand::Call(args) => call(context, args).await,
        RequestCommand::Publish { event_type, payload, id, tenant, subject } => {
            let payload = Some(context.read_json("--payload", &payload.payload).await?);
            let request = ops::Publish { event_type: event_type.clone(), payload, id, tenant, subject };
            let publication = context.client.call(request).await?;
            context.printer.publication(&event_type, &publication)?;
            run_started(context, &publication.executions).await
        }
    }
}

async fn call(context: &CommandContext, args: CallArgs) -> CommandResult<ExitStatus> {
    let payload = Some(context.read_json("--payload", &args.payload.payload).await?);
    let callee = find_callee(context, &args).await?;
    // The id is made here, so that the user can ask again even if the response is lost.
    let id = args.request_id.unwrap_or_else(|| SystemClock.entropy().to_string());
    let request_id = Some(id.clone());
    let name = args.name.clone();
    let wait = args.wait;
    let result = match callee.clone() {
        Callee::Execution(id) => {
            context.client.call(ops::Call { id: id.to_string(), name, payload, request_id, wait }).await
        }
        Callee::Entity(EntityRef { tenant, flow, key }) => {
            context.client.call(ops::CallEntity { flow, key, name, payload, request_id, wait, tenant }).await
        }
    };
    let is_unknown_entity =
        matches!(callee, Callee::Execution(_)) && args.target.contains('/') && !args.execution;
    let reply = result.map_err(|error| match error.code {
        ErrorCode::Unavailable => format!("{error}\nto ask again safely, add --request-id {id}"),
        ErrorCode::NotFound if is_unknown_entity => {
            format!("{error}\nthe target was read as an id, because it does not begin with a deployed entity's flow")
        }
        _ => error.to_string(),
    })?;
    context.printer.reply(&reply)?;

    // The flow may have more to do after its reply. A handler that is still running is left for the next command.
    if reply.status != ReplyStatus::Running {
        let request = OutgoingRequest { callee, name: args.name.into(), payload: Json::null() };
        context.run_due_work(Some(request.chain())).await?;
    }
    Ok(exit_status(&reply))
}

/// A child's id has a `/` too, so a target is an entity only if it begins with the name of a deployed entity.
async fn find_callee(context: &CommandContext, args: &CallArgs) -> CommandResult<Callee> {
    if args.target.contains('/') && !args.execution {
        let flows = context.client.call(ops::Interfaces {}).await?.flows;
        for flow in flows.into_iter().filter(|flow| flow.is_entity) {
            if let Some(key) = args.target.strip_prefix(&format!("{}/", flow.name)) {
                let tenant = args.tenant.clone();
                return Ok(Callee::Entity(EntityRef { tenant, flow: flow.name, key: key.into() }));
            }
        }
    }
    Ok(Callee::Execution(ExecutionId::for_tenant(args.tenant.as_deref(), &args.target)))
}

pub(super) fn exit_status(reply: &Reply) -> ExitStatus {
    match reply.status {
        ReplyStatus::Completed => ExitStatus::Success,
        ReplyStatus::Failed => ExitStatus::Failed,
        ReplyStatus::Running | ReplyStatus::Expired => ExitStatus::Parked,
    }
}
