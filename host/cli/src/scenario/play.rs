//! Plays a scenario on an engine of its own.

use std::{sync::Arc, time::Duration};

use loom_api::{Api, Caller, operations::Wait};
use loom_engine::{
    Clock, Config, Engine, Runtime,
    commands::{self, Answer, Bundle, Placement, Release, ReplyTarget, StartRequest},
};
use loom_journal::{Digest, ExecutionId, Millis};
use loom_manifest::{Limits, Span};
use loom_server::Client;
use loom_store::SqlStore;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{
    chain::read_chain,
    clock::VirtualClock,
    expect::find_mismatches,
    format::{Scenario, ScenarioAction, json_or_null},
    mocks::{MockState, mock_runtime},
};

/// 2030-01-01T00:00:00Z.
const DEFAULT_START: Millis = 1_893_456_000_000;
/// No action moves the virtual clock further than this time.
const LATEST_TIME: Millis = 1 << 48;
/// A scenario has no other process to poll for, and polling would make a long `skip` slow.
const NEVER_POLL: Span = Span(1 << 40);
/// The limit on a scenario, in real time. Virtual time stands still while a guest computes, so none of the
/// engine's timeouts would stop a guest that loops for ever.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Plays the scenarios of one project, which it compiles only once.
pub struct ScenarioPlayer {
    runtime: Runtime,
    mocks: Arc<Mutex<MockState>>,
    release: Arc<Release>,
}

impl ScenarioPlayer {
    pub async fn new(real_runtime: Runtime, bundle: Bundle) -> loom_engine::Result<Self> {
        let mocks = Arc::default();
        let runtime = mock_runtime(real_runtime, &mocks);
        let release = Arc::new(Release::check(&runtime, bundle, Limits::default()).await?);
        Ok(Self { runtime, mocks, release })
    }

    /// Plays `scenario` and returns its problems. The scenario passed if there are none.
    pub async fn play(&self, scenario: Scenario) -> Vec<String> {
        *self.mocks.lock() = MockState::new(&scenario.mocks);
        let mismatches = self.play_in_virtual_time(scenario).await;

        let mocks = std::mem::take(&mut *self.mocks.lock());
        let mut problems = mocks.missing_mocks().to_vec();
        problems.extend(mismatches);
        problems.extend(mocks.unused_keys().map(|key| format!("the mock `{key}` was never used")));
        problems
    }

    /// Runs the scenario on another thread, in a Tokio runtime whose clock is paused.
    async fn play_in_virtual_time(&self, scenario: Scenario) -> Vec<String> {
        let runtime = self.runtime.clone();
        let release = self.release.clone();
        // Dropping `stop` ends the scenario. That also happens if the caller drops this future.
        let (stop, stopped) = oneshot::channel::<()>();
        let mut thread = tokio::task::spawn_blocking(move || {
            let executor = tokio::runtime::Builder::new_current_thread()
                .enable_time()
                .start_paused(true)
                .build()
                .expect("a runtime with only timers needs nothing from the OS");
            executor.block_on(async {
                tokio::select! {
                    result = run(runtime, &release, &scenario) => result.unwrap_or_else(|error| vec![error]),
                    _ = stopped => vec![format!("the scenario was still running after {} s", TIME_LIMIT.as_secs())],
                }
            })
        });
        let timely_result = tokio::time::timeout(TIME_LIMIT, &mut thread).await;
        drop(stop);
        let result = match timely_result {
            Ok(result) => result,
            Err(_timeout) => thread.await,
        };
        result.expect("a panic aborts the process")
    }
}

/// Starts the flow, performs the scenario's actions, and returns how the result differs from the expectation.
async fn run(runtime: Runtime, release: &Release, scenario: &Scenario) -> Result<Vec<String>, String> {
    let started_at = scenario.started_at.unwrap_or(DEFAULT_START);
    let clock = Arc::new(VirtualClock::new(started_at, scenario.seed.unwrap_or(Digest(0))));
    let store = Arc::new(SqlStore::in_memory().map_err(|error| error.to_string())?);
    let config = Config { evict_always: true, poll: NEVER_POLL, ..Config::default() };
    let engine =
        Engine::new(store, runtime, clock.clone(), config).await.map_err(|error| error.to_string())?;

    let input = json_or_null(scenario.input.as_ref());
    let mut request =
        StartRequest::new(&scenario.flow, input, Some(scenario.id.as_deref().unwrap_or("test")));
    request.tenant = scenario.tenant.clone();
    let id = commands::start(&engine, &request, Some(release), Placement::Here)
        .await
        .map_err(|error| error.to_string())?;
    for (number, action) in (1..).zip(&scenario.then) {
        perform_action(&engine, &clock, &id, action)
            .await
            .map_err(|error| format!("item {number} of `then`: {error}"))?;
    }

    let client = Client::local(Arc::new(Api::new(engine)), Caller::operator("test").revealing(true));
    let wait = Wait { id: id.to_string(), wait: Some(Span(0)), ..Wait::default() };
    client.call(wait).await.map_err(|error| error.to_string())?;
    let chain = read_chain(&client, &id).await.map_err(|error| error.to_string())?;
    Ok(find_mismatches(&scenario.expect, &chain))
}

async fn perform_action(
    engine: &Engine,
    clock: &VirtualClock,
    id: &ExecutionId,
    action: &ScenarioAction,
) -> loom_engine::Result<()> {
    match action.at {
        Some(offset) => serve_until(engine, clock, clock.started_at().saturating_add(offset.0)).await,
        None => drop(engine.drive(id, Span(0)).await),
    }
    let target = match &action.to {
        Some(path) => format!("{id}/{path}"),
        None => id.to_string(),
    };
    let payload = json_or_null(action.payload.as_ref());
    if let Some(gate) = &action.resume {
        let answer = Answer { reply_target: ReplyTarget::Oldest, ..payload.into() };
        commands::resume(engine, &target, gate, answer).await?;
    } else if let Some(topic) = &action.send {
        commands::send(engine, &target, topic, payload, None).await?;
    } else if let Some(reason) = &action.cancel {
        commands::cancel(engine, &target, reason.clone(), false, None).await?;
    } else if let Some(skip) = action.skip {
        serve_until(engine, clock, clock.now().saturating_add(skip.0)).await;
    }
    Ok(())
}

/// Runs all work until one millisecond after `time`, so that everything that is due at `time` has happened.
async fn serve_until(engine: &Engine, clock: &VirtualClock, time: Millis) {
    tokio::select! {
        () = clock.sleep_until(time.min(LATEST_TIME) + 1) => {}
        _ = loom_admin::serve(engine) => {}
    }
}
