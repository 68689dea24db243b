//! The functions that a guest can import, and the linkers that hold them.
//!
//! Flows and tools are linked against the same interfaces, so one component can export both. An import that is not
//! meant for the instance's purpose traps when it is called. Nothing that a flow imports may give a result that
//! could differ on a replay.

pub(crate) mod bindings;
mod filesystem;
mod interpreter;
mod syscalls;
mod virtual_wasi;

use std::sync::Arc;

use wasmtime::{
    Engine, Module, Result,
    component::{Component, HasSelf, Linker},
};

use crate::{instance::InstanceState, link::MEMORY_IMPORT};

#[derive(Clone)]
pub(crate) struct Linkers {
    /// Its clocks and random bytes are virtual.
    pub(crate) flow: Linker<InstanceState>,
    /// Its clocks and random bytes are real.
    pub(crate) tool: Linker<InstanceState>,
}

impl Linkers {
    pub(crate) fn new(engine: &Engine) -> Result<Self> {
        let mut common = Linker::new(engine);
        common.allow_shadowing(true);
        wasmtime_wasi::p2::add_to_linker_async(&mut common)?;
        bindings::App::add_to_linker::<_, HasSelf<InstanceState>>(&mut common, |state| state)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut common)?;
        interpreter::add_script_to_linker(&mut common, None)?;
        interpreter::add_image_to_linker(&mut common)?;
        interpreter::add_snapshot_to_linker(&mut common)?;

        let mut flow = common.clone();
        virtual_wasi::add_to_linker(&mut flow)?;
        let mut tool = common;
        filesystem::add_to_linker(&mut tool)?;
        Ok(Self { flow, tool })
    }

    /// A copy of these linkers that gives the interpreter `script` to run.
    pub(crate) fn with_script(&self, script: Arc<[u8]>) -> Result<Self> {
        let mut linkers = self.clone();
        interpreter::add_script_to_linker(&mut linkers.flow, Some(script.clone()))?;
        interpreter::add_script_to_linker(&mut linkers.tool, Some(script))?;
        Ok(linkers)
    }
}

/// A copy of `linker` that gives an interpreter the memory that `memory` exports.
pub(crate) fn with_memory(linker: &Linker<InstanceState>, memory: &Module) -> Result<Linker<InstanceState>> {
    let mut linker = linker.clone();
    linker.root().module(MEMORY_IMPORT, memory)?;
    Ok(linker)
}

/// A linker in which every import of `component` traps, except the imports for memory images.
pub(crate) fn isolating_linker(component: &Component) -> Result<Linker<InstanceState>> {
    let mut linker = Linker::new(component.engine());
    linker.define_unknown_imports_as_traps(component)?;
    linker.allow_shadowing(true);
    interpreter::add_image_to_linker(&mut linker)?;
    Ok(linker)
}
