//! The engine's view of guest code: the traits that compile and run it, and the syscalls that a flow makes.
//!
//! The engine knows nothing of WebAssembly. `host/wasm` implements these traits on wasmtime, and the simulation
//! implements them with native code. A flow can reach the host only through its [`SyscallChannel`].

mod interface;
mod modules;
mod request;
mod syscalls;

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
pub use interface::{EntityInterface, Interface, Signature};
pub(crate) use interface::{check_payload, marks_of};
use loom_journal::{Fingerprint, Json, payload::Ending};
use loom_manifest::{Size, Span, ToolSpec};
pub(crate) use modules::Export;
pub use modules::{LoadedModule, Modules};
pub use request::{Child, Gate, HandlerReply, Request, Task, Timer};
pub use syscalls::SyscallChannel;
pub(crate) use syscalls::{Reply, Syscall};

use crate::attempt::Runner;

/// Turns the bytes of a module into something that runs.
#[async_trait]
pub trait Compiler: Send + Sync + 'static {
    /// Compiles and links a module. An error finishes the sentence "the file …".
    async fn compile(&self, fingerprint: &Fingerprint, bytes: Arc<[u8]>) -> Result<Arc<dyn Module>, String>;

    /// Checks the grants of a tool that runs in a component, when the tool is deployed.
    fn check_tool(&self, _spec: &ToolSpec) -> Result<(), String> {
        Ok(())
    }

    /// Says what this host lacks for running such a tool, such as a secret. Returns `None` if it lacks nothing.
    fn missing_for(&self, _spec: &Arc<ToolSpec>) -> Option<String> {
        None
    }

    /// The bytes of a module that is built into the host, by the path that a manifest gives it.
    fn embedded_module(&self, _path: &str) -> Option<Arc<[u8]>> {
        None
    }

    /// Discards the cached code of a module that has left the store.
    fn forget(&self, _fingerprint: &Fingerprint) {}
}

/// A compiled module.
#[async_trait]
pub trait Module: Send + Sync + 'static {
    /// Calls the module's `describe` for `role`. Returns `None` if the module does not export that role.
    async fn describe(&self, role: Role, allowance: Allowance) -> Result<Option<String>, String>;

    /// Runs a flow in a fresh instance. The future may wait only for `channel`, and must yield regularly while
    /// the flow computes. Dropping the future ends the instance.
    fn run(
        &self,
        export: Arc<str>,
        input: Json,
        allowance: Allowance,
        channel: SyscallChannel,
    ) -> BoxFuture<'static, Exit>;

    /// Prepares a tool for one attempt in a fresh instance. An error says what this host lacks.
    fn tool(self: Arc<Self>, spec: &Arc<ToolSpec>) -> Result<Runner, String>;

    /// The interfaces that the module imports, such as `wasi:http/outgoing-handler@0.2.6`. Returns `None` for an
    /// interpreter, which has the same imports whatever its program does.
    fn imports(&self) -> Option<Vec<String>>;

    /// Called once the module is in the store, which makes its compiled code worth caching.
    fn keep(&self);
}

/// What a component is run as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A flow is deterministic, and can only make syscalls.
    Flow,
    /// A tool can use whatever its manifest entry grants.
    Tool,
}

/// What a flow's instance may use.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// The most memory that the instance may have.
    pub memory: Size,
    /// The longest time that the instance may compute between two syscalls.
    pub cpu: Span,
}

/// How a flow's instance ended.
#[derive(Debug)]
pub enum Exit {
    /// The flow's `run` returned.
    Returned(Ending),
    /// The flow panicked or misused a syscall. It would do the same on any host.
    Trapped(String),
    /// The flow passed its limit of CPU, memory or stack. Another host might allow it more.
    OverLimit(String),
    /// The host had no memory or file descriptor for the instance. The flow is not at fault, and must run again.
    Shortage(String),
}
