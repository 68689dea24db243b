//! The real engine, SQLite and `script` component in this process, under virtual time.
//!
//! Use a [`Sim`] when a test must control the clock, fail the store, or crash at an exact commit.
//! This test runs once without a crash, and then with a crash before and after each of its commits:
//!
//! ```ignore
//! at_every_write(async |sim| {
//!     sim.start("e", &json!([call(sleep(2000)), call(ask("safe", "after"))])).await;
//!     sim.run_until(60_000).await;
//!     assert_eq!(sim.output("e").await, json!([null, "after"]));
//! });
//! ```
//!
//! For a single run, call [`Sim::new`] inside [`simulate`]. No request leaves the process: [`url_tools`]
//! answers for every `url` tool. All times are in milliseconds.

mod component;
mod faults;
mod url_tools;
mod world;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use loom_engine::{
    Clock, Config, Engine, Runtime,
    commands::{self, Bundle, Placement, Release, StartRequest},
};
use loom_journal::{ExecutionId, Json, Millis, State, Status};
use loom_manifest::{Limits, Span};
use loom_store::{Filter, Queries, Row};
use serde_json::Value;

pub use self::{
    component::{Compiled, compile},
    faults::FaultPlan,
};
use self::{
    component::{SimCompiler, compiled_script},
    faults::FaultInjector,
    url_tools::UrlTools,
    world::World,
};
use super::intercept::InterceptedStore;

/// The time at which a simulation's clock starts, unless the test chooses another.
pub const EPOCH: Millis = 1_800_000_000_000;

const MANIFEST: &str = r#"
tools.echo = { module = "script.wasm" }
tools.act = { module = "script.wasm" }
tools.pure = { module = "script.wasm", export = "echo", concurrency = 1 }
tools.once = { url = "http://simulated", timeout = "1h" }
tools.safe = { url = "http://simulated", timeout = "1h", idempotent = true }
tools.tool = { url = "http://simulated", TOOL }
flows.relay = { module = "script.wasm" }
flows.echo = { module = "script.wasm", tools = ["echo"] }

[flows.script]
module = "script.wasm"
tools = ["echo", "act", "pure", "once", "safe", "tool", "loom.send", "loom.state"]
"#;

/// One node, and the world that it runs in.
pub struct Sim {
    pub engine: Engine,
    /// How long the node stays down after the fault plan crashes it.
    pub downtime: u64,
    /// The time of the last crash, counted from the start.
    pub crashed_at: Option<u64>,
    world: Arc<World>,
    config: Config,
}

/// Returns a config that polls the store so rarely that polling cannot hide a missed wake-up.
pub fn config() -> Config {
    Config { poll: Span(1 << 40), ..Config::default() }
}

/// Returns a config that commits each event separately, so a crash can leave any prefix of a log.
pub fn event_by_event() -> Config {
    Config { batch: 1, ..config() }
}

/// Runs `scenario` under virtual time.
pub fn simulate<T>(scenario: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(scenario)
}

/// The runtime has no `loom.sandbox`, because that tool keeps real time.
fn runtime(world: &Arc<World>) -> Runtime {
    let runtime = Runtime::new(Arc::new(SimCompiler(world.clone())));
    loom_tools::register_inline(runtime).with_provider(UrlTools(world.clone()))
}

async fn boot(world: &Arc<World>, config: Config) -> Engine {
    let store = InterceptedStore(FaultInjector::new(world.clone()));
    Engine::new(Arc::new(store), runtime(world), world.clone(), config).await.unwrap()
}

impl Sim {
    /// Starts a node and deploys [`MANIFEST`].
    pub async fn new(config: Config, plan: Option<FaultPlan>) -> Self {
        Self::with_tool(config, plan, "").await
    }

    /// Like [`Sim::new`], but adds `settings` to the manifest entry of the tool named `tool`.
    pub async fn with_tool(config: Config, plan: Option<FaultPlan>, settings: &str) -> Self {
        let sim = Self::empty(config, plan, compiled_script(), None, EPOCH).await;
        sim.deploy(settings, "").await;
        sim
    }

    /// Starts a node whose clock shows `epoch`, and deploys nothing.
    pub async fn starting_at(epoch: Millis) -> Self {
        Self::empty(config(), None, compiled_script(), None, epoch).await
    }

    /// Starts a node and deploys an SDK probe instead of the `script` component.
    pub async fn with_probe(config: Config, plan: Option<FaultPlan>, probe: &Compiled) -> Self {
        let sim = Self::empty(config, plan, probe, Some(0.into()), EPOCH).await;
        sim.deploy_bundle(Bundle::File("probe".into(), probe.bytes.clone())).await;
        sim
    }

    async fn empty(
        config: Config,
        plan: Option<FaultPlan>,
        component: &Compiled,
        attempts: Option<AtomicU64>,
        epoch: Millis,
    ) -> Self {
        let world = Arc::new(World::new(plan, component, attempts, epoch));
        Self { engine: boot(&world, config.clone()).await, downtime: 0, crashed_at: None, world, config }
    }

    /// Deploys [`MANIFEST`] with extra settings for the tool named `tool` and for the flow `script`.
    pub async fn deploy(&self, tool: &str, flow: &str) {
        self.deploy_code(tool, flow, self.world.component.bytes.clone()).await;
    }

    /// Like [`Sim::deploy`], with `code` in place of the world's component.
    pub async fn deploy_code(&self, tool: &str, flow: &str, code: Arc<[u8]>) {
        let manifest = toml::from_str(&(MANIFEST.replace("TOOL", tool) + flow)).unwrap();
        let bundle = Bundle::Project(manifest, [("script.wasm".into(), code)].into(), None);
        self.deploy_bundle(bundle).await;
    }

    /// Checks `bundle` without deploying it.
    pub async fn release(&self, bundle: Bundle) -> Release {
        Release::check(&runtime(&self.world), bundle, Limits::default()).await.unwrap()
    }

    async fn deploy_bundle(&self, bundle: Bundle) {
        commands::deploy(&self.engine, &self.release(bundle).await).await.unwrap();
    }

    pub async fn start(&self, id: &str, ops: &Value) {
        self.start_flow("script", id, ops).await.unwrap();
    }

    pub async fn start_flow(&self, flow: &str, id: &str, input: &Value) -> loom_engine::Result<ExecutionId> {
        self.start_request(StartRequest::new(flow, Json::of(input), Some(id))).await
    }

    pub async fn start_request(&self, request: StartRequest) -> loom_engine::Result<ExecutionId> {
        tokio::select! {
            biased;
            started = commands::start(&self.engine, &request, None, Placement::Here) => started,
            // The node crashed, so repeat the request at another node, as a client would. Put the
            // notification back, so that `run_until` restarts the node.
            () = self.world.crashed.notified() => {
                self.world.crashed.notify_one();
                commands::start(&self.other_node().await, &request, None, Placement::Queued).await
            }
        }
    }

    /// Returns true if the message was accepted.
    pub async fn send(&self, id: &str, topic: &str, payload: impl Into<Value>) -> bool {
        commands::send(&self.engine, id, topic, Json::of(&payload.into()), None).await.is_ok()
    }

    /// Returns true if the answer was accepted.
    pub async fn resume(&self, id: &str, gate: &str, payload: impl Into<Value>) -> bool {
        commands::resume(&self.engine, id, gate, Json::of(&payload.into()).into()).await.is_ok()
    }

    /// Returns true if the cancellation was accepted.
    pub async fn cancel(&self, id: &str) -> bool {
        commands::cancel(&self.engine, id, "test".into(), false, None).await.is_ok()
    }

    /// Runs the node until `ms` after the start of the simulation. Restarts the node if it crashes.
    pub async fn run_until(&mut self, ms: u64) {
        loop {
            tokio::select! {
                biased;
                () = self.world.crashed.notified() => {}
                () = self.world.sleep_until(self.world.epoch + ms) => return,
                _ = loom_admin::serve(&self.engine) => {}
            }
            self.crash(self.downtime).await;
        }
    }

    /// Replaces the node with a new one, and lets `downtime` pass before the new node looks for work.
    pub async fn crash(&mut self, downtime: u64) {
        self.crashed_at = Some(self.world.now() - self.world.epoch);
        // The CPU decides how many attempts the crashed node began after its last commit, so count afresh.
        if let Some(attempts) = &self.world.attempts {
            attempts.store(0, SeqCst);
        }
        self.engine = boot(&self.world, self.config.clone()).await;
        self.world.sleep_until(self.world.now() + downtime).await;
    }

    /// Runs `work` under the fault plan that `plan` makes from the number of commits so far. Returns `None`
    /// if the node crashed before `work` ended. Restarts the node in either case.
    pub async fn run_with_fault<T>(
        &mut self,
        plan: impl Fn(usize) -> FaultPlan,
        work: impl AsyncFnOnce(&Engine) -> T,
    ) -> Option<T> {
        *self.world.fault_plan.lock().unwrap() = Some(plan(self.commits()));
        let result = tokio::select! {
            () = self.world.crashed.notified() => None,
            result = work(&self.engine) => Some(result),
        };
        *self.world.fault_plan.lock().unwrap() = None;
        self.crash(0).await;
        result
    }

    /// Starts another node on the same store.
    pub async fn other_node(&self) -> Engine {
        boot(&self.world, self.config.clone()).await
    }

    /// Delays the result of each lookup of a gate in the store, so the result may be stale when it arrives.
    pub fn delay_questions(&self, ms: u64) {
        *self.world.question_delay.lock().unwrap() = ms;
    }

    pub fn commits(&self) -> usize {
        self.world.commits.load(SeqCst)
    }

    /// Returns how often a flow has been instantiated.
    pub fn instances(&self) -> usize {
        self.world.instances.load(SeqCst)
    }

    /// Returns the name in each request to a `url` tool.
    pub fn requests(&self) -> Vec<String> {
        self.world.requests.lock().unwrap().iter().map(|(name, _)| name.clone()).collect()
    }

    /// Returns the time of each request to a `url` tool, counted from the start.
    pub fn request_times(&self) -> Vec<u64> {
        self.world.requests.lock().unwrap().iter().map(|(_, at)| at - self.world.epoch).collect()
    }

    /// Returns each request to a `url` tool as `NAME@TIME`, separated by spaces.
    pub fn timeline(&self) -> String {
        let mut requests = Vec::from_iter(self.request_times().into_iter().zip(self.requests()));
        // Real time slices decide the order within one virtual millisecond, so such requests are sorted by name.
        requests.sort();
        requests.iter().map(|(at, name)| format!("{name}@{at}")).collect::<Vec<_>>().join(" ")
    }

    pub async fn state(&self, id: &str) -> State {
        self.engine.history().state(&self.engine.history().locate(id).await.unwrap(), None).await.unwrap()
    }

    pub async fn rows(&self) -> Vec<Row> {
        self.world.store.list(&Filter { limit: 10_000, ..Filter::default() }).await.unwrap()
    }

    /// Returns the output of an execution, which must have completed.
    pub async fn output(&self, id: &str) -> Value {
        let state = self.state(id).await;
        assert_eq!(state.status, Status::Completed, "{state:#?}");
        serde_json::to_value(&state.ending).unwrap()["completed"].take()
    }
}

/// Runs `scenario` without a crash. Then runs it twice for each commit, with a crash before and after.
pub fn at_every_write(scenario: impl AsyncFn(&mut Sim)) {
    let run = |plan| {
        simulate(async {
            let mut sim = Sim::new(event_by_event(), plan).await;
            println!("with {plan:?}");
            scenario(&mut sim).await;
            sim.commits()
        })
    };
    for commit in 0..run(None) {
        run(Some(FaultPlan::CrashBefore(commit)));
        run(Some(FaultPlan::CrashAfter(commit)));
    }
}
