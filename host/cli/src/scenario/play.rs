//! Plays a scenario on an engine of its own.

use std::{sync::Arc, time::Duration};

use loom_engine::{
    Config, Engine, PublicUrl, Runtime,
    commands::{Bundle, Release},
};
use loom_journal::{Digest, Millis};
use loom_manifest::{Limits, Span};
use loom_store::SqlStore;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{
    clock::VirtualClock,
    format::Scenario,
    mocks::{MockState, mock_runtime},
    run::run,
};

/// 2030-01-01T00:00:00Z.
const DEFAULT_START: Millis = 1_893_456_000_000;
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
        let mut problems = mocks.problems().to_vec();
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
                    result = run_on_new_engine(runtime, &release, &scenario) => result.unwrap_or_else(|error| vec![error]),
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

/// Creates the scenario's engine, and runs the scenario on it.
async fn run_on_new_engine(
    runtime: Runtime,
    release: &Release,
    scenario: &Scenario,
) -> Result<Vec<String>, String> {
    let started_at = scenario.started_at.unwrap_or(DEFAULT_START);
    let clock = Arc::new(VirtualClock::new(started_at, scenario.seed.unwrap_or(Digest(0))));
    let store = Arc::new(SqlStore::in_memory().map_err(|error| error.to_string())?);
    // A scenario has no server, and answers its gates itself.
    let public_url = PublicUrl::new(Some("https://loom.invalid"));
    let config = Config { evict_always: true, poll: NEVER_POLL, public_url, ..Config::default() };
    let engine =
        Engine::new(store, runtime, clock.clone(), config).await.map_err(|error| error.to_string())?;
    run(engine, &clock, release, scenario).await
}
