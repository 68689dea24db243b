//! The real engine, SQLite and `script` component under virtual time, with a store that can fail.
//!
//! The `url` tools are stood in for: `{"name", "ms"}` is answered `ms` after the first request
//! under its idempotency key, so a retry after a crash changes no timing. With `busyFor`, it is
//! turned away until that long after the first.

use std::{
    collections::HashMap,
    future::pending,
    pin::Pin,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use async_trait::async_trait;
use loom_engine::{
    Clock, Config, Engine, Runtime,
    attempt::{Report, Runner, ToolCall},
    commands::{self, Bundle, Placement, Release, StartRequest},
    guest::{Allowance, Compiler, Exit, Module, Role, SyscallChannel},
    tools::{Provider, ToolProvider},
};
use loom_journal::{
    Digest, ExecutionId, Failure, FailureKind, Fingerprint, Json, Millis, Record, Sequence, State, Status,
};
use loom_manifest::{Limits, Span, ToolKind, ToolSpec};
use loom_store::*;
use serde_json::Value;
use tokio::{sync::Notify, time::Instant};

use super::{
    meddled::{Meddled, Meddler},
    script,
};

pub const EPOCH: Millis = 1_800_000_000_000;

const MANIFEST: &str = r#"
tools.echo = { module = "script.wasm" }
tools.act = { module = "script.wasm" }
tools.once = { url = "http://simulated", timeout = "1h" }
tools.safe = { url = "http://simulated", timeout = "1h", idempotent = true }
tools.tool = { url = "http://simulated", TOOL }
flows.relay = { module = "script.wasm" }

[flows.script]
module = "script.wasm"
tools = ["echo", "act", "once", "safe", "tool", "loom.send", "loom.state"]
"#;

/// What outlives a crash.
struct World {
    /// How late the answer to a search for a gate arrives.
    lag: Mutex<u64>,
    origin: Instant,
    /// The time then.
    epoch: Millis,
    draws: AtomicU64,
    store: SqlStore,
    /// Each request's name and time.
    requests: Mutex<Vec<(String, Millis)>>,
    /// When each key was first seen.
    firsts: Mutex<HashMap<u128, Millis>>,
    appends: AtomicUsize,
    instances: AtomicUsize,
    code: Compiled,
    /// With a probe, how many attempts have begun since the last crash.
    attempts: Option<AtomicU64>,
    fault: Mutex<Option<Plan>>,
    crashed: Notify,
}

/// What goes wrong with the store.
#[derive(Clone, Copy, Debug)]
pub enum Plan {
    /// The host dies in place of this commit, counting from 0.
    CrashBefore(usize),
    /// It dies once this commit is written.
    CrashAfter(usize),
    /// Of every three writes, one fails and one is written but reported as failed.
    Flaky,
}

impl Clock for World {
    fn now(&self) -> Millis {
        self.epoch + self.origin.elapsed().as_millis() as u64
    }

    fn sleep_until(&self, time: Millis) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(tokio::time::sleep_until(
            self.origin + Duration::from_millis(time.saturating_sub(self.epoch)),
        ))
    }

    fn entropy(&self) -> Digest {
        Digest::of(&[&self.draws.fetch_add(1, SeqCst).to_le_bytes()])
    }
}

pub type Compiled = (Arc<[u8]>, Arc<dyn Module>);

pub fn compile(bytes: Vec<u8>) -> Compiled {
    let compile = || {
        let bytes: Arc<[u8]> = bytes.into();
        let runtime =
            loom_wasm::runtime(&Config::default(), Some(env!("CARGO_TARGET_TMPDIR").into())).unwrap();
        let module = tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(runtime.compiler().compile(&Fingerprint::of(&bytes), bytes.clone()));
        (bytes, module.unwrap())
    };
    std::thread::spawn(compile).join().unwrap()
}

fn compiled_script() -> &'static Compiled {
    static SCRIPT: OnceLock<Compiled> = OnceLock::new();
    SCRIPT.get_or_init(|| compile(script(1)))
}

/// The world's component, counting how often a flow is instantiated.
struct Counted(Arc<World>);

#[async_trait]
impl Module for Counted {
    fn run(
        &self,
        export: Arc<str>,
        input: Json,
        allowance: Allowance,
        port: SyscallChannel,
    ) -> Pin<Box<dyn Future<Output = Exit> + Send>> {
        self.0.instances.fetch_add(1, SeqCst);
        self.0.code.1.run(export, input, allowance, port)
    }
    async fn describe(
        &self,
        role: Role,
        allowance: Allowance,
    ) -> std::result::Result<Option<String>, String> {
        self.0.code.1.describe(role, allowance).await
    }
    fn tool(self: Arc<Self>, spec: &Arc<ToolSpec>) -> std::result::Result<Runner, String> {
        let real = self.0.code.1.clone().tool(spec)?;
        let Some(earlier) = self.0.attempts.as_ref().map(|count| count.fetch_add(1, SeqCst)) else {
            return Ok(real);
        };
        // Each takes longer than the last, so that their order does not depend on the CPU.
        Ok(Box::new(move |call| {
            Box::pin(async move {
                tokio::time::sleep(Duration::from_millis(1 + earlier)).await;
                real(call).await
            })
        }))
    }
    fn imports(&self) -> Option<Vec<String>> {
        self.0.code.1.imports()
    }
    fn keep(&self) {}
}

struct Simulated(Arc<World>);

#[async_trait]
impl Compiler for Simulated {
    async fn compile(
        &self,
        _: &Fingerprint,
        bytes: Arc<[u8]>,
    ) -> std::result::Result<Arc<dyn Module>, String> {
        Ok(if bytes == self.0.code.0 { Arc::new(Counted(self.0.clone())) } else { compile(bytes.to_vec()).1 })
    }
}

impl Provider for Simulated {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::Url(_))
    }
}

#[async_trait]
impl ToolProvider for Simulated {
    async fn prepare(&self, _: &Arc<ToolSpec>) -> std::result::Result<Runner, String> {
        let world = self.0.clone();
        Ok(Box::new(|call| Box::pin(world.answer(call))))
    }
}

/// The world answers `url` tools. There is no sandbox, as that keeps real time.
fn runtime(world: &Arc<World>) -> Runtime {
    let runtime = Runtime::new(Arc::new(Simulated(world.clone())));
    loom_tools::register_inline(runtime).with_provider(Simulated(world.clone()))
}

impl World {
    async fn answer(self: Arc<Self>, call: Arc<ToolCall>) -> Report {
        call.note_sending();
        let log = self.store.events(&call.execution, Sequence(0), usize::MAX >> 1).await.unwrap();
        let announced = |record: &Record| record.decode().unwrap().meta.id.as_ref() == Some(&call.step);
        assert!(log.iter().any(announced), "an effect ran before its commit");

        let input: Value = serde_json::from_str(call.input.text()).unwrap();
        let name = input["name"].as_str().unwrap();
        let number = |key: &str| input[key].as_u64().unwrap_or(0);
        self.requests.lock().unwrap().push((name.into(), self.now()));
        let first = *self.firsts.lock().unwrap().entry(call.idempotency_key.0).or_insert(self.now());
        if let wait @ 1.. = (first + number("busyFor")).saturating_sub(self.now()) {
            return Report::Failed(Failure {
                retry_after_ms: Some(wait),
                ..Failure::new(FailureKind::Transient, "busy", "")
            });
        }
        self.sleep_until(first + number("busyFor") + number("ms")).await;
        call.emit("loom.usage", Json::of(&serde_json::json!({"tokens": number("tokens")}))).unwrap();
        if name.starts_with("bad") {
            Report::Failed(Failure::permanent(name, ""))
        } else {
            Report::Output(Json::of(&name))
        }
    }
}

/// One life's view of the store.
struct Faulty {
    world: Arc<World>,
    is_dead: Mutex<bool>,
    writes: AtomicUsize,
}

impl Faulty {
    async fn write<T>(&self, write: impl Future<Output = Result<T>>) -> Result<T> {
        if *self.is_dead.lock().unwrap() {
            return pending().await;
        }
        let is_flaky = matches!(*self.world.fault.lock().unwrap(), Some(Plan::Flaky));
        match self.writes.fetch_add(1, SeqCst) % 3 {
            0 if is_flaky => Err(Fault::passing("simulated: busy")),
            1 if is_flaky => write.await.and(Err(Fault::passing("simulated: no acknowledgement"))),
            _ => write.await,
        }
    }
}

impl Faulty {
    /// A write that counts as a commit, so that the host can die at it.
    async fn mortal<T>(&self, write: impl Future<Output = Result<T>>) -> Result<T> {
        let counted = async {
            let number = self.world.appends.fetch_add(1, SeqCst);
            let plan = *self.world.fault.lock().unwrap();
            if number == 20_000 {
                // A panic here would end only one task, and virtual time never passes in a livelock.
                eprintln!("livelock in {:?}", std::thread::current().name());
                std::process::abort();
            }
            match plan {
                Some(Plan::CrashBefore(at)) if at == number => {}
                Some(Plan::CrashAfter(at)) if at == number => drop(write.await),
                _ => return write.await,
            }
            *self.is_dead.lock().unwrap() = true;
            self.world.crashed.notify_one();
            pending().await
        };
        self.write(counted).await
    }
}

impl Meddler for Faulty {
    fn store(&self) -> &SqlStore {
        &self.world.store
    }

    async fn meddle<T: Send>(
        &self,
        name: &'static str,
        call: impl Future<Output = Result<T>> + Send,
    ) -> Result<T> {
        match name {
            "append" | "put_subject" | "shred" | "swap_encryption_key" => self.mortal(call).await,
            "create"
            | "claim"
            | "send_mail"
            | "acquire_permit"
            | "release_permit"
            | "swap_value"
            | "create_with_history"
            | "compact"
            | "delete"
            | "set_legal_hold"
            | "move_branch" => self.write(call).await,
            "find_question" if *self.world.lag.lock().unwrap() > 0 => {
                let found = call.await;
                let lag = *self.world.lag.lock().unwrap();
                tokio::time::sleep(Duration::from_millis(lag)).await;
                found
            }
            _ => call.await,
        }
    }
}

pub struct Sim {
    pub engine: Engine,
    /// How long the host stays down after a crash.
    pub downtime: u64,
    pub crashed_at: Option<u64>,
    world: Arc<World>,
    config: Config,
}

/// Polls so rarely that a missed wake-up shows.
pub fn config() -> Config {
    Config { poll: Span(1 << 40), ..Config::default() }
}

/// Commits each event alone, so that a crash can leave any prefix of a log.
pub fn event_by_event() -> Config {
    Config { batch: 1, ..config() }
}

pub fn simulate<T>(scenario: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(scenario)
}

async fn boot(world: &Arc<World>, config: Config) -> Engine {
    let store = Faulty { world: world.clone(), is_dead: false.into(), writes: 0.into() };
    Engine::new(Arc::new(Meddled(store)), runtime(world), world.clone(), config).await.unwrap()
}

impl Sim {
    pub async fn new(config: Config, plan: Option<Plan>) -> Self {
        Self::with_tool(config, plan, "").await
    }

    /// `settings` are those of the tool `tool`.
    pub async fn with_tool(config: Config, plan: Option<Plan>, settings: &str) -> Self {
        let sim = Self::empty(config, plan, compiled_script(), None, EPOCH).await;
        sim.deploy(settings, "").await;
        sim
    }

    /// With nothing deployed, and its clock at `epoch`.
    pub async fn starting_at(epoch: Millis) -> Self {
        Self::empty(config(), None, compiled_script(), None, epoch).await
    }

    /// With the flows of another component.
    pub async fn with_probe(config: Config, plan: Option<Plan>, probe: &Compiled) -> Self {
        let sim = Self::empty(config, plan, probe, Some(0.into()), EPOCH).await;
        sim.deploy_bundle(Bundle::File("probe".into(), probe.0.clone())).await;
        sim
    }

    async fn empty(
        config: Config,
        plan: Option<Plan>,
        code: &Compiled,
        attempts: Option<AtomicU64>,
        epoch: Millis,
    ) -> Self {
        let world = Arc::new(World {
            lag: Mutex::new(0),
            origin: Instant::now(),
            epoch,
            draws: 0.into(),
            store: SqlStore::in_memory().unwrap(),
            requests: Mutex::default(),
            firsts: Mutex::default(),
            appends: 0.into(),
            instances: 0.into(),
            code: code.clone(),
            attempts,
            fault: plan.into(),
            crashed: Notify::new(),
        });
        Self { engine: boot(&world, config.clone()).await, downtime: 0, crashed_at: None, world, config }
    }

    /// With these settings for the tool `tool` and the flow `script`.
    pub async fn deploy(&self, tool: &str, flow: &str) {
        let manifest = toml::from_str(&(MANIFEST.replace("TOOL", tool) + flow)).unwrap();
        let bundle =
            Bundle::Project(manifest, [("script.wasm".into(), self.world.code.0.clone())].into(), None);
        self.deploy_bundle(bundle).await;
    }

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
        let request = StartRequest::new(flow, Json::of(input), Some(id));
        tokio::select! {
            biased;
            started = commands::start(&self.engine, &request, None, Placement::Here) => started,
            // A client asks again, elsewhere. The host is restarted once time goes on.
            () = self.world.crashed.notified() => {
                self.world.crashed.notify_one();
                commands::start(&self.neighbour().await, &request, None, Placement::Queued).await
            }
        }
    }

    pub async fn send(&self, id: &str, topic: &str, payload: impl Into<Value>) -> bool {
        commands::send(&self.engine, id, topic, Json::of(&payload.into()), None).await.is_ok()
    }

    pub async fn resume(&self, id: &str, gate: &str, payload: impl Into<Value>) -> bool {
        commands::resume(&self.engine, id, gate, Json::of(&payload.into()).into()).await.is_ok()
    }

    pub async fn cancel(&self, id: &str) -> bool {
        commands::cancel(&self.engine, id, "test".into(), false, None).await.is_ok()
    }

    /// Serves until `ms` after the start, coming back from any crash.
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

    /// Kills the host and starts another. It does nothing by itself for `downtime`.
    pub async fn crash(&mut self, downtime: u64) {
        self.crashed_at = Some(self.world.now() - self.world.epoch);
        // How many the dead host began after its last commit depends on the CPU.
        self.world.attempts.iter().for_each(|count| count.store(0, SeqCst));
        self.engine = boot(&self.world, self.config.clone()).await;
        self.world.sleep_until(self.world.now() + downtime).await;
    }

    /// Runs `work` on the engine until it ends, or the host dies and another is started.
    pub async fn attempt<T>(
        &mut self,
        plan: impl Fn(usize) -> Plan,
        work: impl AsyncFnOnce(&Engine) -> T,
    ) -> Option<T> {
        *self.world.fault.lock().unwrap() = Some(plan(self.commits()));
        let result = tokio::select! {
            () = self.world.crashed.notified() => None,
            result = work(&self.engine) => Some(result),
        };
        *self.world.fault.lock().unwrap() = None;
        self.crash(0).await;
        result
    }

    /// Another node on the same store.
    pub async fn neighbour(&self) -> Engine {
        boot(&self.world, self.config.clone()).await
    }

    pub fn delay_questions(&self, ms: u64) {
        *self.world.lag.lock().unwrap() = ms;
    }

    pub fn commits(&self) -> usize {
        self.world.appends.load(SeqCst)
    }

    pub fn instances(&self) -> usize {
        self.world.instances.load(SeqCst)
    }

    pub fn requests(&self) -> Vec<String> {
        self.world.requests.lock().unwrap().iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn request_times(&self) -> Vec<u64> {
        self.world.requests.lock().unwrap().iter().map(|(_, at)| at - self.world.epoch).collect()
    }

    pub async fn state(&self, id: &str) -> State {
        self.engine.history().state(&self.engine.history().locate(id).await.unwrap(), None).await.unwrap()
    }

    pub async fn rows(&self) -> Vec<Row> {
        self.world.store.list(&Filter { limit: 10_000, ..Filter::default() }).await.unwrap()
    }

    pub async fn output(&self, id: &str) -> Value {
        let state = self.state(id).await;
        assert_eq!(state.status, Status::Completed, "{state:#?}");
        serde_json::to_value(&state.ending).unwrap()["completed"].take()
    }
}

/// Runs `scenario` straight, and then with a crash before and after each of its commits.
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
        run(Some(Plan::CrashBefore(commit)));
        run(Some(Plan::CrashAfter(commit)));
    }
}
