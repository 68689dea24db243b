//! Runs the engine's flows and tools as WebAssembly components, on wasmtime.
//!
//! Every run of a flow and every attempt at a tool gets a fresh store, from a pool, instantiated
//! from a module that was compiled and linked once. What a store can reach is decided by its role:
//!
//! - A flow sees its [`SyscallChannel`](loom_engine::guest::SyscallChannel) and nothing else. WASI is linked, so that stock
//!   toolchains work, but its clocks, sleeps and random bytes all come from the port.
//! - A tool sees real time, real randomness, and the folders, origins and secrets that its entry
//!   grants. It has no sockets: `wasi:http` leads to the egress broker.
//!
//! Running out of memory, stack or CPU always traps, so no guest can observe a limit and depend
//! on it. This crate knows nothing of logs or stores.

mod bindings;
mod cache;
mod compiler;
mod component;
mod folders;
mod http_hooks;
mod image;
mod instance;
mod masking;
mod mould;
mod output;
mod sandbox;
mod script;
mod shape;
mod syscalls;
mod ticker;
mod virtual_wasi;

use std::{path::PathBuf, sync::Arc};

use loom_engine::{Config, Runtime};
pub use sandbox::SANDBOX_COMPONENT;
pub use script::with_interpreter;

/// A runtime that runs components and `loom.sandbox`, sized for an engine with this `config`.
///
/// Compiled code is cached in the data folder `data`, which no tool may be granted.
pub fn runtime(config: &Config, data: Option<PathBuf>) -> Result<Runtime, String> {
    let compiler = Arc::new(compiler::WasmCompiler::new(config, data)?);
    Ok(Runtime::new(compiler.clone()).with_provider(sandbox::Sandbox::new(compiler)))
}
