//! Deploys code and starts an execution, for `run`, `chat` and `start`.

use std::path::Path;

use loom_api::{operations as ops, views::Reply};
use loom_engine::commands::Bundle;
use loom_journal::{ExecutionId, Json};
use loom_manifest::Limits;

use super::{context::CommandContext, requests};
use crate::{
    args::{FirstMailArgs, IdentityArgs, StartArgs, TimingArgs},
    exit::{CommandResult, ExitStatus},
    input::{self, MANIFEST_FILE},
    terminal,
};

/// The execution that a command started or joined.
pub(super) struct StartedExecution {
    pub id: ExecutionId,
    /// `Some(true)` if the execution already existed.
    pub joined: Option<bool>,
    /// The start request, unless the command also deployed code. A token that may start executions but may
    /// not read them gets the result by repeating this request.
    pub request: Option<ops::Start>,
    /// The reply to the request that the start carried.
    pub reply: Option<Reply>,
}

/// Starts or joins an execution of a deployed flow, and does not wait for its result. This is `loom start`.
pub(super) async fn enqueue(
    context: &CommandContext,
    flow: String,
    args: StartArgs,
) -> CommandResult<ExitStatus> {
    let request = start_request(flow, args, &context.limits().await?).await?;
    let progress = context.client.call(request).await?;
    context.printer.started(&progress)?;
    Ok(progress.reply.as_ref().map_or(ExitStatus::Success, requests::exit_status))
}

/// Deploys the code that `target` refers to, if there is any, and starts or joins an execution.
///
/// `target` is a flow's name or a path. If it is a path, `flow` chooses among the flows in that file.
pub(super) async fn deploy_and_start(
    context: &mut CommandContext,
    target: &str,
    flow: Option<String>,
    args: StartArgs,
    must_be_conversation: bool,
) -> CommandResult<StartedExecution> {
    let target_is_path = is_path(target);
    if flow.is_some() && !target_is_path {
        return Err(format!("--flow chooses among a file's flows, and `{target}` is not a file").into());
    }
    let mut limits = context.limits().await?;
    let bundle = if target_is_path {
        Some(input::load_bundle(Path::new(target), &limits)?)
    } else if Path::new(MANIFEST_FILE).exists() {
        Some(input::load_bundle(Path::new(MANIFEST_FILE), &limits)?)
    } else {
        None
    };
    if let Some(Bundle::Project(manifest, ..)) = &bundle {
        limits = manifest.limits;
    }

    let flow = if target_is_path { flow.unwrap_or_default() } else { target.into() };
    let has_generated_id = args.identity.id.is_none();
    let mut request = start_request(flow, args, &limits).await?;
    request.conversation = must_be_conversation.then_some(true);

    let has_first_mail = request.message.is_some() || request.request.is_some();
    let started = match bundle {
        Some(bundle) if has_first_mail => {
            deploy_before_start(context, &mut request, bundle, target).await?;
            start_deployed(context, request).await?
        }
        Some(bundle) => start_with_bundle(context, request, bundle, target).await?,
        None => start_deployed(context, request).await?,
    };
    if started.joined == Some(true) {
        context.printer.joined(&started.id);
    }
    if has_generated_id {
        // The id is printed at once, because the user needs it to find the execution after a crash.
        terminal::note("started", terminal::QUIET, &started.id.0);
    }
    if let Some(reply) = &started.reply {
        context.printer.reply_as_note(reply);
    }
    Ok(started)
}

async fn start_request(flow: String, args: StartArgs, limits: &Limits) -> CommandResult<ops::Start> {
    let attributes = args.attributes()?.map(|attributes| Json::of(&attributes).raw());
    let input = input::read_json("--input", &args.input, limits).await?.raw();
    let FirstMailArgs { message, request, payload, message_id, request_id, wait } = args.first_mail;
    let payload =
        Some(input::read_json("--payload", payload.as_deref().unwrap_or("null"), limits).await?.raw());
    let IdentityArgs { id, tenant, subject } = args.identity;
    let TimingArgs { at, after, priority, if_ended } = args.timing;
    Ok(ops::Start {
        flow,
        input: Some(input),
        id,
        tenant,
        subject,
        at,
        after,
        priority,
        if_ended,
        attributes,
        message: message.map(|topic| ops::FirstMessage { topic, payload: payload.clone(), message_id }),
        request: request.map(|name| ops::FirstRequest { name, payload, request_id, wait }),
        ..ops::Start::default()
    })
}

async fn start_deployed(context: &CommandContext, request: ops::Start) -> CommandResult<StartedExecution> {
    let progress = context.client.call(request.clone()).await?;
    // Repeating the request must only join.
    let request = Some(ops::Start { if_ended: None, message: None, request: None, ..request });
    Ok(StartedExecution {
        id: progress.execution_id,
        joined: progress.joined,
        request,
        reply: progress.reply,
    })
}

/// Deploys `bundle` in a request of its own, because a request that deploys carries no first message or request.
/// If `start` names no flow, this fills in the bundle's only flow.
async fn deploy_before_start(
    context: &mut CommandContext,
    start: &mut ops::Start,
    bundle: Bundle,
    target: &str,
) -> CommandResult {
    let package = ops::Package::from(bundle);
    if start.flow.is_empty() {
        let report = context.client.call(ops::Check { package: package.clone() }).await?;
        let [only] = &report.flows[..] else {
            return Err(format!("choose one of the flows of {target} with --flow").into());
        };
        start.flow = only.name.clone();
    }
    let start = ops::Start { message: None, request: None, ..start.clone() };
    let check = ops::Run { start, dry_run: true, package: Some(package.clone()), file: Some(target.into()) };
    context.client.call(check).await?;
    context.create_data_folder().await?;
    context.client.call(ops::Deploy { package }).await?;
    Ok(())
}

async fn start_with_bundle(
    context: &mut CommandContext,
    start: ops::Start,
    bundle: Bundle,
    target: &str,
) -> CommandResult<StartedExecution> {
    let request = ops::Run { start, dry_run: false, package: Some(bundle.into()), file: Some(target.into()) };
    if context.has_temporary_store() {
        context.client.call(ops::Run { dry_run: true, ..request.clone() }).await?;
        context.create_data_folder().await?;
    }
    let launched = context.client.call(request).await?.expect("only a dry run returns no execution");
    Ok(StartedExecution { id: launched.execution_id, joined: launched.joined, request: None, reply: None })
}

/// True if `target` is a path and not the name of a flow.
fn is_path(target: &str) -> bool {
    let path = Path::new(target);
    let looks_like_path = target.contains(std::path::is_separator)
        || [".wasm", ".toml"].iter().any(|ending| target.to_lowercase().ends_with(ending))
        || loom_build::Language::of(path).is_some()
        || [".", ".."].contains(&target);
    if looks_like_path {
        return true;
    }
    // Inside a project, a bare word is always a flow's name.
    let is_in_project = Path::new(MANIFEST_FILE).exists();
    !is_in_project && (path.is_file() || path.join(MANIFEST_FILE).exists())
}
