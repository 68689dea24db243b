//! Deploys code and starts an execution, for `run` and `chat`.

use std::path::Path;

use loom_api::{operations as ops, views::Value};
use loom_engine::commands::Bundle;
use loom_journal::ExecutionId;

use super::context::CommandContext;
use crate::{
    args::{IdentityArgs, StartArgs, TimingArgs},
    exit::CommandResult,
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
    let input = input::read_json("--input", &args.input, &limits).await?.raw();
    let has_generated_id = args.identity.id.is_none();
    let mut request = start_request(flow, input, args);
    request.conversation = must_be_conversation.then_some(true);

    let started = match bundle {
        Some(bundle) => start_with_bundle(context, request, bundle, target).await?,
        None => {
            let progress = context.client.call(request.clone()).await?;
            // Repeating the request must only join.
            request.if_ended = None;
            StartedExecution { id: progress.execution_id, joined: progress.joined, request: Some(request) }
        }
    };
    if started.joined == Some(true) {
        context.printer.joined(&started.id);
    }
    if has_generated_id {
        // The id is printed at once, because the user needs it to find the execution after a crash.
        terminal::note("started", terminal::QUIET, &started.id.0);
    }
    Ok(started)
}

pub(super) fn start_request(flow: String, input: Value, args: StartArgs) -> ops::Start {
    let IdentityArgs { id, tenant, subject } = args.identity;
    let TimingArgs { at, after, priority, if_ended } = args.timing;
    ops::Start {
        flow,
        input: Some(input),
        id,
        tenant,
        subject,
        at,
        after,
        priority,
        if_ended,
        ..ops::Start::default()
    }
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
    Ok(StartedExecution { id: launched.execution_id, joined: launched.joined, request: None })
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
