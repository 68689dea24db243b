//! `loom test-server`: a server for one project's tests, with a store in memory and a clock that skips.

use std::{io, sync::Arc};

use loom_api::{Api, Caller};
use loom_engine::{
    Clock, Config, Engine, PublicUrl, SystemClock,
    commands::{self, Release},
};
use loom_manifest::{Limits, ToolKind, ToolSpec, suggest};
use loom_server::{Server, Settings, TestClock};
use loom_store::SqlStore;
use serde_json::json;
use tokio::{net::TcpListener, sync::oneshot};

use super::{serve::server_settings, setup::Setup, unmocked_menu::UnmockedMenu};
use crate::{
    args::{ServeArgs, TestServerArgs},
    exit::CommandResult,
    input,
    terminal::{self, ShutdownSignals},
};

/// The queue on which the mocked tools offer their tasks.
const MOCK_QUEUE: &str = "mocks";
/// The operating system chooses a free port.
const ADDRESS: &str = "127.0.0.1:0";

pub(super) async fn run(setup: &Setup, args: TestServerArgs) -> CommandResult {
    let bundle = input::load_bundle(&args.path, &Limits::default())?;
    let runtime = setup.runtime()?;
    let menu = UnmockedMenu::new(&runtime);
    let runtime = runtime.with_inline_provider(menu.clone());
    let mut release = Release::check(&runtime, bundle, Limits::default()).await?;
    check_mocks(&release, &args.mock)?;

    // No other node exists, so this one must run the flows of every label.
    let labels = release
        .flows()
        .filter_map(|flow| release.flow_spec(flow)?.label.as_deref())
        .map(String::from)
        .collect();
    // A LOOM_PUBLIC_URL in the environment names another server, which would not know this one's links.
    let public_url = PublicUrl::default().for_development();
    let config = Config { labels, public_url: public_url.clone(), ..setup.config().clone() };
    let clock = Arc::new(TestClock::starting_at(args.start_time.map_or(SystemClock.now(), |time| time.0)));
    let store = SqlStore::in_memory().map_err(|error| format!("cannot open a store in memory: {error}"))?;
    let engine = Engine::new(Arc::new(store), runtime, clock.clone(), config).await?;
    // Nothing runs until the server does, so the first deployment only gives the menu its catalog.
    commands::deploy(&engine, &release).await?;
    menu.set_catalog(engine.refresh_catalog().await.map_err(loom_engine::Error::from)?);
    release.hand_to_workers(MOCK_QUEUE, |name, spec| is_mocked(name, spec, &args.mock));
    commands::deploy(&engine, &release).await?;
    let api = Arc::new(Api::new(engine).with_fixed_code());

    let folder = tempfile::tempdir().map_err(|error| format!("cannot create a temporary folder: {error}"))?;
    let token = create_token(&api).await?;
    let defaults = server_settings(&ServeArgs::with_address(ADDRESS.into()), folder.path());
    let server = Server::new(api, Settings { test_clock: Some(clock), ..defaults })?;
    let listen_error = |error| format!("cannot listen on {ADDRESS}: {error}");
    let listener = TcpListener::bind(ADDRESS).await.map_err(listen_error)?;
    let address = listener.local_addr().map_err(listen_error)?;
    public_url.note_listening(address);
    let url = format!("http://{address}");

    let mut signals = ShutdownSignals::listen();
    let serve = server.run(listener);
    terminal::print_json(&json!({"url": url, "token": token}).to_string())?;
    // Nothing outlives the process, so there is nothing to finish first.
    tokio::select! {
        never = serve => match never {},
        () = stdin_closed() => Ok(()),
        () = signals.next() => Ok(()),
    }
}

/// Creates a token that may do everything, and that sees sensitive fields.
async fn create_token(api: &Api) -> CommandResult<String> {
    let operator = Caller::operator("test").revealing(true);
    let request = loom_api::operations::CreateToken { name: "test".into(), grant: operator.grant.clone() };
    Ok(api.call(&operator, request).await?.token.expect("a new token has its text"))
}

/// A tool that has workers already keeps its queue, so that a test can run the real worker.
fn is_mocked(name: &str, spec: &ToolSpec, named: &[String]) -> bool {
    named.iter().any(|mock| mock == name) || (spec.has_effects() && spec.kind.worker().is_none())
}

/// Refuses a `--mock` that names no tool, or a tool that is part of the engine.
fn check_mocks(release: &Release, named: &[String]) -> CommandResult {
    for mock in named {
        let Some((.., spec)) = release.tools().find(|(_, name, _)| name == mock) else {
            let hint = suggest(mock, release.tools().map(|(_, name, _)| name).collect::<Vec<_>>());
            return Err(format!("--mock names `{mock}`, which is not a tool of the manifest; {hint}").into());
        };
        if mock.starts_with("loom.") && !spec.has_effects() && spec.kind != ToolKind::Sandbox {
            return Err(format!("`{mock}` only uses Loom's own store, so it cannot be mocked").into());
        }
    }
    Ok(())
}

/// Waits for the end of standard input. That also comes when the test runner is killed.
async fn stdin_closed() {
    let (closed, has_closed) = oneshot::channel::<()>();
    std::thread::spawn(move || {
        // An input that cannot be read counts as closed.
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        drop(closed);
    });
    let _ = has_closed.await;
}
