//! The engine's view of guest code: the WIT's calls as plain values, and the traits that run it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use loom_journal::{
    Digest, ExecutionId, Failure, Fingerprint, FrameNo, Json, Millis,
    payload::{Ending, Retry},
};
use parking_lot::Mutex;

use crate::{Limits, Port, Size, Span, manifest::ToolSpec};

/// Turns modules into something that runs, and reaches `url` tools.
#[async_trait]
pub trait Runtime: Send + Sync + 'static {
    /// Compiles and links a module. An error finishes the sentence "the file …".
    async fn compile(&self, fingerprint: &Fingerprint, bytes: Arc<[u8]>) -> Result<Arc<dyn Module>, String>;

    /// Checks what only the runtime understands of a tool's entry.
    fn check_tool(&self, spec: &ToolSpec) -> Result<(), String>;

    /// Makes one attempt at a `url` tool.
    async fn post(&self, call: Arc<ToolCall>) -> Report;
}

/// A compiled module.
#[async_trait]
pub trait Module: Send + Sync + 'static {
    /// What its `describe` returns for `role`, or `None` if it does not export that role.
    async fn describe(&self, role: Role, budget: Budget) -> Result<Option<String>, String>;

    /// Runs a flow in a fresh instance. It may wait for nothing but `port`, and must yield now and
    /// then while it computes. Dropping the future ends it.
    fn run(&self, export: Arc<str>, input: Json, budget: Budget, port: Port) -> BoxFuture<'static, Exit>;

    /// Makes one attempt at a tool in a fresh instance. Dropping the future ends it.
    async fn call(&self, call: Arc<ToolCall>) -> Report;

    /// The module is in the store for good, so its compiled form is worth keeping too.
    fn keep(&self);
}

/// What a component is run as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Deterministic, with syscalls.
    Flow,
    /// With whatever its entry grants.
    Tool,
}

/// What a flow's instance may use.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Its memory.
    pub memory: Size,
    /// Its computing between two syscalls.
    pub cpu: Span,
}

/// How a flow's instance ended.
#[derive(Debug)]
pub enum Exit {
    /// `run` returned.
    Returned(Ending),
    /// It panicked or broke the contract, as it would on any host.
    Trapped(String),
    /// It ran out of CPU, memory or stack, as it might not on another host.
    Exhausted(String),
}

/// A syscall that makes a frame.
#[derive(Clone, Debug)]
pub enum Request {
    /// `execute`
    Execute(Task),
    /// `suspend`
    Suspend(Gate),
    /// `sleep`
    Sleep(Timer),
    /// `receive`, with the topic.
    Receive(String),
    /// `spawn`
    Spawn(Child),
    /// `decide`, with the id, choice and details.
    Decide(String, Json, Option<Json>),
    /// `patched`, with the id.
    Patched(String),
    /// `emit`, with the type and payload.
    Emit(String, Json),
    /// `abandon`, with the handle.
    Abandon(FrameNo),
}

/// The WIT's `task`.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the WIT documents each field")]
pub struct Task {
    pub id: String,
    pub tool: String,
    pub input: Json,
    pub retry: Option<Retry>,
    pub timeout_ms: Option<u64>,
    pub options: Option<Json>,
}

/// The WIT's `gate`.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "the WIT documents each field")]
pub struct Gate {
    pub on: String,
    pub timeout_ms: Option<u64>,
    pub correlation_key: Option<String>,
    pub view: Option<Json>,
    pub answer_schema: Option<Json>,
    pub options: Option<Json>,
}

/// The WIT's `child`.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the WIT documents each field")]
pub struct Child {
    pub id: String,
    pub flow: String,
    pub input: Json,
    pub detached: bool,
    pub grants: Option<Vec<String>>,
    pub options: Option<Json>,
}

/// When a timer fires.
#[derive(Clone, Copy, Debug)]
pub enum Timer {
    /// This many milliseconds after it is set.
    After(u64),
    /// At this time.
    At(Millis),
    /// Like `After`, for a language's own sleep, which cannot fail.
    Native(u64),
}

/// One attempt at a tool: what it is given, and what it has done so far.
pub struct ToolCall {
    /// The caller.
    pub execution: ExecutionId,
    /// The step's id.
    pub step: Arc<str>,
    /// Counts from 1.
    pub number: u32,
    /// The same for every attempt at the step.
    pub idempotency_key: Digest,
    /// The tool's id inside its component.
    pub export: Arc<str>,
    /// Its grants.
    pub spec: Arc<ToolSpec>,
    /// The limits in force.
    pub limits: Limits,
    /// Its input.
    pub input: Json,
    pub(crate) touched: AtomicBool,
    /// The events so far, and their size.
    pub(crate) emitted: Mutex<(Vec<(Arc<str>, Json)>, u64)>,
}

impl ToolCall {
    /// Must be called before anything is sent or written. From then on, an attempt that breaks
    /// off has an unknown result.
    pub fn touch(&self) {
        self.touched.store(true, Ordering::SeqCst);
    }

    /// Holds a domain event, to be committed with the step's outcome.
    pub fn emit(&self, event_type: &str, payload: Json) -> Result<(), String> {
        /// What a stored event costs beyond its text.
        const OVERHEAD: usize = 64;
        self.limits.check_event_type(event_type)?;
        self.limits.check_value("the event's payload", &payload)?;
        let (events, bytes) = &mut *self.emitted.lock();
        self.limits.check_bytes("what this attempt has emitted", *bytes)?;
        *bytes += (OVERHEAD + event_type.len() + payload.text().len()) as u64;
        events.push((event_type.into(), payload));
        Ok(())
    }
}

/// How an attempt ended.
#[derive(Debug)]
pub enum Report {
    /// With an output.
    Output(Json),
    /// With the tool's own word on what went wrong.
    Failed(Failure),
    /// It took effect or not as the tool meant, but what it returned cannot be used.
    Unusable(Failure),
    /// It was cut off. The failure's kind holds only if nothing was [touched](ToolCall::touch).
    BrokeOff(Failure),
}
