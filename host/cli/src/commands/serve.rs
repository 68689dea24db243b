//! The commands that run until they are stopped: `serve`, `dev` and `mcp`.

use std::{
    convert::Infallible, fs::DirBuilder, io::IsTerminal, os::unix::fs::DirBuilderExt, path::Path, sync::Arc,
    time::Duration,
};

use loom_api::operations::{Deploy, DeploymentSummary, Offers};
use loom_server::{Collector, Mcp, OidcConfig, Server, Settings};
use tokio::net::TcpListener;

use super::context::CommandContext;
use crate::{
    args::{AdmissionArgs, ServeArgs},
    exit::{CommandError, CommandResult, ExitStatus},
    input::{self, ProjectWatcher},
    terminal,
};

/// The most bytes that large request and response bodies may hold in memory at once.
const BODY_MEMORY: usize = 256 << 20;
const MIN_TOKEN_LENGTH: usize = 16;

/// An HTTP server that has its socket, and is not accepting connections yet.
struct BoundServer {
    server: Arc<Server>,
    listener: TcpListener,
}

pub(super) async fn serve(context: &mut CommandContext, args: ServeArgs) -> CommandResult<ExitStatus> {
    context.create_data_folder().await?;
    let BoundServer { server, listener } = bind_server(context, args).await?;
    match server.run(listener).await {}
}

/// Runs all work, and deploys `project` after every change. With an `address`, it also serves HTTP.
pub(super) async fn dev(
    context: &mut CommandContext,
    project: &Path,
    address: Option<String>,
) -> CommandResult<ExitStatus> {
    // Other errors in a project are shown while watching, but a wrong path ends the command. Loading the
    // project produces the message.
    if !input::manifest_path(project).unwrap_or(project.into()).exists() {
        context.load_package(project).await?;
    }
    context.create_data_folder().await?;
    let bound = match address {
        Some(address) => {
            let args =
                ServeArgs { admission: AdmissionArgs::from_env()?, ..ServeArgs::with_address(address) };
            Some(bind_server(context, args).await?)
        }
        None => None,
    };
    let run = async {
        match bound {
            Some(BoundServer { server, listener }) => server.run(listener).await,
            None => context.while_serving(std::future::pending()).await,
        }
    };
    tokio::select! {
        biased;
        never = run => match never {},
        Err(error) = deploy_on_change(context, project) => Err(error),
    }
}

pub(super) async fn mcp(context: &mut CommandContext, project: Option<&Path>) -> CommandResult<ExitStatus> {
    if let Some(project) = project {
        let package = context.load_package(project).await?;
        context.create_data_folder().await?;
        context.client.call(Deploy { package }).await?;
    }
    if context.client.call(Offers {}).await?.is_empty() {
        let message = "no flow that is deployed has `mcp = true`; add that to a flow's entry, and give the manifest's path";
        return Err(message.into());
    }
    context.while_serving(Mcp(context.client.clone()).serve_stdio()).await?;
    Ok(ExitStatus::Success)
}

/// Binds the address, creates the server, and logs where the inspector is.
async fn bind_server(context: &mut CommandContext, args: ServeArgs) -> CommandResult<BoundServer> {
    let Some(api) = context.client.api() else {
        return Err("--listen cannot be used with --server".into());
    };
    let token = token_from_env()?;
    let oidc = args.admission.oidc.as_deref().map(OidcConfig::load).transpose()?;
    let listen_error =
        |error| format!("cannot listen on {}: {error}; choose another address with --listen", args.listen);
    let listener = TcpListener::bind(&args.listen).await.map_err(listen_error)?;
    api.engine().public_url().note_listening(listener.local_addr().map_err(listen_error)?);

    // With PostgreSQL the data folder may not exist yet. The server writes its first token and backups there.
    let data_folder = context.data_folder().to_owned();
    DirBuilder::new()
        .mode(0o700)
        .recursive(true)
        .create(&data_folder)
        .map_err(|error| format!("cannot create the data folder {}: {error}", data_folder.display()))?;
    let settings =
        Settings { token, oidc, collector: Collector::from_env()?, ..server_settings(&args, &data_folder) };
    let server = Server::new(api.clone(), settings)?;
    context.server = Some(server.clone());

    let url = format!("http://{}/", listener.local_addr().map_err(listen_error)?);
    let link = match server.operator_token().await? {
        Some(token) if std::io::stderr().is_terminal() => format!("{url}#token={token}"),
        // The token must not end up in a log file.
        Some(_) => format!("{url} with the token in {}", data_folder.join("token").display()),
        None => url.clone(),
    };
    tracing::info!(url, "listening; the inspector is at {link}");
    Ok(BoundServer { server, listener })
}

/// Returns the settings that `args` give. They take nothing from the environment.
pub(super) fn server_settings(args: &ServeArgs, data_folder: &Path) -> Settings {
    Settings {
        data: data_folder.into(),
        max_requests: args.max_requests as usize,
        body_memory: BODY_MEMORY,
        client_timeout: Duration::from_millis(args.client_timeout.0),
        token: None,
        oidc: None,
        origins: args.admission.allow_origin.clone(),
        collector: None,
        test_clock: None,
    }
}

/// Returns the operator token in `LOOM_TOKEN`, unless the variable is unset or blank.
fn token_from_env() -> Result<Option<String>, String> {
    let value = std::env::var("LOOM_TOKEN").unwrap_or_default();
    let token = value.trim();
    if token.is_empty() {
        Ok(None)
    } else if token.len() < MIN_TOKEN_LENGTH {
        Err(format!("LOOM_TOKEN is too short; give it {MIN_TOKEN_LENGTH} characters or more, or unset it"))
    } else {
        Ok(Some(token.into()))
    }
}

/// Deploys `project` now and after every change. A deployment that fails is reported and does not end the loop.
async fn deploy_on_change(context: &CommandContext, project: &Path) -> CommandResult<Infallible> {
    let mut watcher = ProjectWatcher::new(project, context.data_folder());
    let mut last_outcome = None;
    loop {
        let result = build_and_deploy(context, project).await;
        let outcome = match &result {
            Ok(summary) => Ok(summary.version),
            Err(error) => Err(error.clone()),
        };
        // An unchanged outcome is not printed. Otherwise, output that is redirected into the project's
        // folder would trigger deployments for ever.
        if last_outcome.as_ref() != Some(&outcome) {
            match result {
                Ok(summary) => context.printer.deployment_summary(&summary)?,
                Err(CommandError::Message(message)) => terminal::note("error", terminal::BAD, &message),
                Err(error) => return Err(error),
            }
            last_outcome = Some(outcome);
        }
        watcher.wait_for_change().await;
    }
}

async fn build_and_deploy(context: &CommandContext, project: &Path) -> CommandResult<DeploymentSummary> {
    let project = project.to_owned();
    let limits = context.limits().await?;
    // Another thread builds, so that executions continue while a toolchain runs.
    let build = tokio::task::spawn_blocking(move || input::load_bundle(&project, &limits));
    let bundle = build.await.expect("a panic aborts the process")?;
    Ok(context.client.call(Deploy { package: bundle.into() }).await?)
}
