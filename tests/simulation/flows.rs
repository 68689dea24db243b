//! Generated flows, their interpreter, and the tools that they call. They are native code behind the
//! engine's guest interface, and not WebAssembly, so a seed runs quickly.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use loom_engine::{
    Runtime,
    attempt::{Exchange, Report, Runner, ToolCall},
    guest::{Allowance, Child, Compiler, Exit, Gate, Module, Request, Role, SyscallChannel, Task, Timer},
    tools::{AttemptProvider, Provider},
};
use loom_journal::{Failure, FailureKind, Fingerprint, Json, code, payload::Ending};
use loom_manifest::{ToolKind, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    app_flows, checks,
    faults::NodeProcess,
    limits::{RunningAttempt, keys_of},
    world::{World, pause},
};

pub const MANIFEST: &str = r#"
name = "shop"
flows.near = { module = "m", export = "flow", tools = TOOLS }
flows.far = { module = "m", export = "flow", tools = TOOLS, label = "far" }
flows.crowded = { module = "m", export = "flow", tools = TOOLS, concurrency = 2, rate = "3/2s" }
flows.ordered = { module = "m", export = "flow", tools = TOOLS, KEYED }
flows.leaf = { module = "m", export = "flow", tools = TOOLS, KEYED }
tools.pure = { module = "m" }
tools.once = { url = "http://simulated" }
tools.safe = { url = "http://simulated", idempotent = true }
tools.scarce = { url = "http://simulated", concurrency = 2, rate = "3/2s" }
tools.keyed = { url = "http://simulated", KEYED, breaker = { failures = 2, cooldown = "3s" }, retry = { max-attempts = 99, max-backoff = "1s" } }
tools.fickle = { url = "http://simulated", deny-output = ["secret"] }
tools.declining = { url = "http://simulated" }
"#;
/// The limits that [`MANIFEST`] abbreviates as `KEYED`. [`crate::limits`] repeats all the limits.
pub const KEYED: &str =
    r#"concurrency = { key = "key", limit = 1 }, rate = { key = "group", limit = "2/3s" }"#;

/// Some runs redeploy the project with this manifest after every flow has started.
pub const REDUCED_MANIFEST: &str = r#"
name = "shop"
flows.idle = { module = "m", export = "flow" }
tools.safe = { url = "http://simulated", idempotent = true }
"#;
/// The tools that a flow may call. Generated steps use only the first six.
pub const TOOLS: [&str; 9] =
    ["pure", "once", "safe", "scarce", "keyed", "fickle", "declining", "loom.send", "loom.state"];

/// One operation of a generated flow. Each name is unique within a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Op {
    /// Runs steps concurrently. Each step is given as its name, its tool and its duration.
    Steps(Vec<(String, String, u64)>),
    Sleep(u64),
    /// Takes the next message, which a client sends under this name.
    Receive(String),
    Gate(String),
    /// Adds one to the key that all flows share.
    Count,
    /// Runs a child, given as its name, its flow and its operations. The child ends by sending its name
    /// to the parent, and the parent then receives that message.
    Child(String, String, Vec<Op>),
    Continue,
}

#[derive(Serialize, Deserialize)]
pub struct Input {
    pub ops: Vec<Op>,
    /// The outcomes that this execution and its predecessors have seen. They become the flow's output.
    pub seen: Vec<String>,
    /// For a child, the parent's id and the child's own name.
    pub parent: Option<(String, String)>,
    /// The keys for `concurrency` and for `rate`.
    pub key: u8,
    pub group: u8,
}

impl Input {
    /// The input of the root or the child `name`.
    pub fn new(name: &str, ops: Vec<Op>, parent: Option<(String, String)>) -> Self {
        let [key, group] = keys_of(name);
        Self { ops, seen: Vec::new(), parent, key, group }
    }
}

pub fn generate(world: &World, prefix: &str, depth: u32) -> Vec<Op> {
    let step = |name| (name, TOOLS[world.draw(0..6) as usize].to_owned(), 1 << world.draw(0..12));
    let op = |no| {
        let name = format!("{prefix}.{no}");
        match world.draw(0..13) {
            0 | 1 => Op::Steps((0..world.draw(2..5)).map(|no| step(format!("{name}.{no}"))).collect()),
            2 => Op::Sleep(world.draw(1..4000)),
            3..6 if depth == 0 => Op::Receive(name),
            6 if depth == 0 => Op::Gate(name),
            7 => Op::Count,
            // A `leaf` has no children, so that no two flows wait for each other's places.
            8 if depth < 2 && world.one_in(2) => {
                Op::Child(name.clone(), "leaf".into(), generate(world, &name, 2))
            }
            8 if depth < 2 => Op::Child(
                name.clone(),
                ["near", "far"][world.draw(0..2) as usize].into(),
                generate(world, &name, depth + 1),
            ),
            9 => Op::Continue,
            _ => Op::Steps(vec![step(name)]),
        }
    };
    (0..world.draw(1..if depth == 0 { 12 } else { 4 })).map(op).collect()
}

pub fn task(id: &str, tool: &str, input: Value) -> Request {
    let id = id.into();
    let tool = tool.into();
    let input = Json::of(&input);
    Request::Execute(Task { id, tool, input, retry: None, timeout_ms: None, options: None })
}

pub fn parse<T: serde::de::DeserializeOwned>(json: &Json) -> T {
    serde_json::from_str(json.text()).unwrap()
}

async fn interpret(
    syscalls: SyscallChannel,
    Input { ops, mut seen, parent, key, group }: Input,
) -> Result<Ending, Failure> {
    let mut ops = ops.into_iter();
    while let Some(op) = ops.next() {
        match op {
            Op::Steps(steps) => {
                for (name, tool, ms) in &steps {
                    let [key, group] = keys_of(name);
                    syscalls.issue(task(name, tool, json!({"ms": ms, "key": key, "group": group}))).await;
                }
                let mut names = Vec::new();
                for _ in steps {
                    names.push(parse::<String>(&syscalls.next().await.1?));
                }
                names.sort();
                seen.extend(names);
            }
            Op::Sleep(ms) => drop(syscalls.call(Request::Sleep(Timer::After(ms))).await?),
            Op::Receive(_) => seen.push(parse(&syscalls.call(Request::Receive("clients".into())).await?)),
            Op::Gate(on) => {
                seen.push(parse(&syscalls.call(Request::Suspend(Gate { on, ..Gate::default() })).await?))
            }
            Op::Count => loop {
                let old: Value =
                    parse(&syscalls.call(task("get", "loom.state", json!({"op": "get", "key": "n"}))).await?);
                let new = old["value"].as_u64().unwrap_or(0) + 1;
                let set = json!({"op": "set", "key": "n", "value": new, "expectedRevision": old["revision"]});
                match syscalls.call(task("set", "loom.state", set)).await {
                    Err(failure) if failure.code == code::CONFLICT => {}
                    outcome => break drop(outcome?),
                }
            },
            Op::Child(id, flow, ops) => {
                let input =
                    Json::of(&Input::new(&id, ops, Some((syscalls.execution_id().to_string(), id.clone()))));
                let child = Child { id, flow, input, detached: false, grants: None, options: None };
                seen.extend(parse::<Vec<String>>(&syscalls.call(Request::Spawn(child)).await?));
                seen.push(parse(&syscalls.call(Request::Receive("children".into())).await?));
            }
            Op::Continue => {
                return Ok(Ending::Continued(Json::of(&Input {
                    ops: ops.collect(),
                    seen,
                    parent,
                    key,
                    group,
                })));
            }
        }
    }
    if let Some((to, name)) = parent {
        syscalls
            .call(task("tell", "loom.send", json!({"to": to, "topic": "children", "payload": name})))
            .await?;
    }
    Ok(Ending::Completed(Json::of(&seen)))
}

/// Runs one attempt of a tool. A successful attempt outputs the step's name.
async fn request(process: NodeProcess, call: Arc<ToolCall>) -> Report {
    pause(process.world.draw(0..3)).await;
    let mut _running = None;
    if call.spec.has_effects() {
        process.wait_out_stall().await;
        call.wait_for_lease().await;
        _running = Some(RunningAttempt::begin(&process.world, &call));
        if &*call.tool == "keyed" && process.world.one_in(3) {
            return Report::Failed(Failure::new(FailureKind::Transient, code::NETWORK, "no connection"));
        }
        call.begin_request();
        if &*call.tool == "fickle" && process.world.one_in(3) {
            process.world.note("lost request", &call.step);
            return Report::Interrupted(Failure::new(FailureKind::Transient, code::NETWORK, "no answer"));
        }
        checks::effect(&process, &call).await;
    }
    pause(parse::<Value>(&call.input)["ms"].as_u64().unwrap()).await;
    process.wait_out_stall().await;
    if call.spec.has_effects() {
        call.end_request();
        call.note_exchange(true, Exchange::Accepted);
    }
    match &*call.tool {
        "fickle" => failure_after_write(&process.world),
        "declining" => Report::Failed(Failure::permanent("declined", "the tool's own word")),
        _ => Report::Output(Json::of(&call.step)),
    }
}

/// Picks one of the ways in which an attempt can fail after its request was accepted.
fn failure_after_write(world: &World) -> Report {
    let way = world.draw(0..6);
    world.note("failure after a write", way);
    match way {
        0 => Report::Failed(Failure::permanent(code::UNHANDLED_ERROR, "a bug in reading the answer")),
        1 => Report::Failed(Failure::permanent("http.404", "after a redirect")),
        2 => Report::Failed(Failure::permanent("declined", "a secret, which the guard withholds")),
        3 => Report::Failed(Failure::new(FailureKind::Transient, "busy", "the tool is wrong")),
        4 => Report::Interrupted(Failure::permanent(code::TRAP, "a panic")),
        _ => Report::Output(Json::of(&"a secret, which the guard blocks")),
    }
}

#[async_trait]
impl Compiler for NodeProcess {
    async fn compile(&self, _: &Fingerprint, _: Arc<[u8]>) -> Result<Arc<dyn Module>, String> {
        Ok(Arc::new(self.clone()))
    }
}

impl Provider for NodeProcess {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::Url(_))
    }
}

#[async_trait]
impl AttemptProvider for NodeProcess {
    async fn prepare(&self, _: &Arc<ToolSpec>) -> Result<Runner, String> {
        Ok(runner(self.clone()))
    }
}

fn runner(process: NodeProcess) -> Runner {
    Box::new(|call| Box::pin(request(process, call)))
}

/// Returns a runtime whose flows and tools are the native code in this file.
pub fn runtime(process: &NodeProcess) -> Runtime {
    loom_tools::register_inline(Runtime::new(Arc::new(process.clone()))).with_provider(process.clone())
}

#[async_trait]
impl Module for NodeProcess {
    async fn describe(&self, role: Role, _: Allowance) -> Result<Option<String>, String> {
        let exports = match role {
            Role::Flow => [vec![json!({"id": "flow"})], app_flows::describe()].concat(),
            Role::Tool => vec![json!({"id": "pure"})],
        };
        Ok(Some(json!(exports).to_string()))
    }

    fn run(
        &self,
        export: Arc<str>,
        input: Json,
        _: Allowance,
        syscalls: SyscallChannel,
    ) -> BoxFuture<'static, Exit> {
        Box::pin(async move {
            let ending = match &*export {
                "flow" => interpret(syscalls, parse(&input)).await,
                export => app_flows::run(export, syscalls, parse(&input)).await,
            };
            Exit::Returned(ending.unwrap_or_else(Ending::Failed))
        })
    }

    fn tool(self: Arc<Self>, _: &Arc<ToolSpec>) -> Result<Runner, String> {
        Ok(runner(NodeProcess::clone(&self)))
    }

    fn imports(&self) -> Option<Vec<String>> {
        None
    }

    fn keep(&self) {}
}
