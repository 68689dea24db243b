//! Runs the engine's flows and tools as WebAssembly components, on wasmtime.
//!
//! A component is compiled and linked once. Every run of a flow and every attempt at a tool then gets a fresh
//! instance from a pool. What an instance can reach depends on what it runs:
//!
//! - A flow can reach only its [`SyscallChannel`](loom_engine::guest::SyscallChannel). WASI is linked so that
//!   stock toolchains work, but the flow's clocks, sleeps and random bytes all come from that channel.
//! - A tool gets real time, real randomness, and the folders, origins and secrets that its settings grant.
//!   It has no sockets, and `wasi:http` leads to the egress broker.
//!
//! A guest that runs out of memory, stack or CPU always traps, so no guest can observe a limit and come to depend
//! on it. This crate knows nothing of logs or of Loom's store. In this crate, a "store" is a [`wasmtime::Store`].
//!
//! Each module below uses only the modules that come before it.

mod errors;
mod sections;

mod folders;
mod memory;
mod script;

mod link;

mod cache;

mod instance;

mod imports;

mod component;

mod compiler;

mod sandbox;
mod snapshot;

use std::{path::PathBuf, sync::Arc};

use loom_engine::{Config, Runtime};
pub use script::{SANDBOX_COMPONENT, with_interpreter};
pub use snapshot::snapshot;

/// A runtime that runs components and `loom.sandbox`, sized for an engine with this `config`.
///
/// Compiled code is cached in the data folder `data`, which no tool may be granted.
pub fn runtime(config: &Config, data: Option<PathBuf>) -> Result<Runtime, String> {
    let compiler = Arc::new(compiler::WasmCompiler::new(config, data)?);
    Ok(Runtime::new(compiler.clone()).with_provider(sandbox::SandboxTool::new(compiler)))
}
