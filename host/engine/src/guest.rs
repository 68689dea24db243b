//! The engine's view of guest code: the WIT's calls as plain values, and the traits that run it.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use loom_journal::{
    Fingerprint, FrameNo, Json, Millis,
    payload::{Ending, Retry},
};

use crate::{Port, Runner, Size, Span, manifest::ToolSpec};

/// Turns modules into something that runs, and supplies the tools that have no module.
#[async_trait]
pub trait Runtime: Send + Sync + 'static {
    /// Compiles and links a module. An error finishes the sentence "the file …".
    async fn compile(&self, fingerprint: &Fingerprint, bytes: Arc<[u8]>) -> Result<Arc<dyn Module>, String>;

    /// Checks what only the runtime understands of a tool's entry.
    fn check_tool(&self, spec: &ToolSpec) -> Result<(), String>;

    /// Readies a `url` tool, an MCP server's, or `loom.sql`. An error says what this host lacks, such as a secret.
    fn remote_tool(&self, spec: &Arc<ToolSpec>) -> Result<Runner, String>;

    /// Readies `loom.sandbox`.
    async fn sandbox(&self) -> Result<Runner, String>;

    /// The component that holds the agent loop and the tools for models.
    fn agents(&self) -> Option<Arc<[u8]>> {
        None
    }

    /// The module has left the store, so its compiled form is of no more use.
    fn forget(&self, _: &Fingerprint) {}

    /// What would keep a tool from running on this host as things are, if anything.
    fn lacks(&self, spec: &Arc<ToolSpec>) -> Option<String> {
        self.remote_tool(spec).err()
    }
}

/// A compiled module.
#[async_trait]
pub trait Module: Send + Sync + 'static {
    /// What its `describe` returns for `role`, or `None` if it does not export that role.
    async fn describe(&self, role: Role, allowance: Allowance) -> Result<Option<String>, String>;

    /// Runs a flow in a fresh instance. It may wait for nothing but `port`, and must yield now and
    /// then while it computes. Dropping the future ends it.
    fn run(
        &self,
        export: Arc<str>,
        input: Json,
        allowance: Allowance,
        port: Port,
    ) -> BoxFuture<'static, Exit>;

    /// Readies a tool, to run in a fresh instance. An error says what this host lacks.
    fn tool(self: Arc<Self>, spec: &Arc<ToolSpec>) -> Result<Runner, String>;

    /// The interfaces that it imports, such as `wasi:http/outgoing-handler@0.2.6`. An interpreter
    /// has no such list, as it imports the same whatever its program does.
    fn imports(&self) -> Option<Vec<String>>;

    /// The module is in the store, so its compiled form is worth keeping too.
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
pub struct Allowance {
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
    /// The host had no memory or descriptor for it. That says nothing about the flow, which must run again.
    Starved(String),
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
