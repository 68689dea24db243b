//! Setting up wasmtime, and compiling.

use std::{collections::VecDeque, path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use loom_egress::Broker;
use loom_engine::{
    capacity::shortage,
    guest::{Compiler, Module},
};
use loom_journal::Fingerprint;
use loom_manifest::{AGENTS_MODULE, ToolSpec};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use wasmtime::{
    Config, Enabled, Engine, PoolingAllocationConfig, Result,
    component::{HasSelf, Linker},
};
use wasmtime_wasi::{
    filesystem::{WasiFilesystem, WasiFilesystemView},
    p2::bindings::filesystem::preopens,
};

use crate::{
    bindings::App,
    cache::Compiled,
    component::{Linked, Linkers, flatten},
    folders, image,
    instance::{GROWTH_STEP, Instance, shortage_in},
    script,
    ticker::Ticker,
    virtual_wasi,
};

/// What one component may be made of.
const MEMORIES: u32 = 4;
const TABLES: u32 = 16;
const CORE_INSTANCES: u32 = 256;

const AGENTS_COMPONENT: &[u8] = include_bytes!(env!("LOOM_AGENTS"));

const RECENT: usize = 8;
type Compiling = Arc<OnceCell<Arc<Compiled>>>;

/// The engine's [`Compiler`] on wasmtime.
pub(crate) struct WasmCompiler {
    engine: Engine,
    linkers: Linkers,
    data: Option<PathBuf>,
    broker: Arc<Broker>,
    /// The latest first. So scripts share their interpreter, and what is checked and then deployed
    /// is compiled once.
    recent: Mutex<VecDeque<(Fingerprint, Compiling)>>,
}

impl WasmCompiler {
    /// Sizes the pool for an engine with this `config`. Compiled code is cached in the data folder
    /// `data`, which no tool may be granted.
    pub(crate) fn new(config: &loom_engine::Config, data: Option<PathBuf>) -> Result<Self, String> {
        let engine =
            engine((config.flow_slots + config.tool_slots + 8) as u32).map_err(|error| flatten(&error))?;
        let ticker = Ticker::start(&engine).map_err(|error| error.to_string())?;
        let linkers = linkers(&engine, ticker).map_err(|error| flatten(&error))?;
        Ok(Self { engine, linkers, data, broker: Arc::default(), recent: Mutex::default() })
    }

    async fn link(&self, fingerprint: &Fingerprint, bytes: Arc<[u8]>) -> Result<Arc<Linked>, String> {
        check_header(&bytes)?;
        let (compiled, linkers) = match script::split(&bytes) {
            Some((interpreter, script)) => {
                let mut linkers = self.linkers.clone();
                for linker in [&mut linkers.flow, &mut linkers.tool] {
                    script::add_to_linker(linker, Some(script.into())).map_err(|error| flatten(&error))?;
                }
                (self.compiled(&Fingerprint::of(interpreter), interpreter).await?, &{ linkers })
            }
            None => (self.compiled(fingerprint, &bytes).await?, &self.linkers),
        };
        Linked::new(compiled, linkers, self.broker.clone()).await.map(Arc::new)
    }

    /// Compiles and links a component that is built into the host, and caches its code.
    pub(crate) async fn link_embedded(&self, bytes: &[u8]) -> Result<Arc<Linked>, String> {
        let compiled = self.compiled(&Fingerprint::of(bytes), bytes).await?;
        compiled.keep();
        Linked::new(compiled, &self.linkers, self.broker.clone()).await.map(Arc::new)
    }

    async fn compiled(&self, fingerprint: &Fingerprint, bytes: &[u8]) -> Result<Arc<Compiled>, String> {
        let cell = {
            let mut recent = self.recent.lock();
            let known = recent.iter().position(|(it, _)| it == fingerprint).and_then(|at| recent.remove(at));
            recent.truncate(RECENT - 1);
            recent.push_front(known.unwrap_or((fingerprint.clone(), Arc::default())));
            recent[0].1.clone()
        };
        cell.get_or_try_init(|| self.compile_or_load(fingerprint, bytes.into())).await.cloned()
    }

    async fn compile_or_load(
        &self,
        fingerprint: &Fingerprint,
        bytes: Arc<[u8]>,
    ) -> Result<Arc<Compiled>, String> {
        let folder = self.data.as_ref().map(|data| data.join("cache"));
        let (engine, fingerprint, size) = (self.engine.clone(), fingerprint.clone(), bytes.len());
        let mut work = tokio::task::spawn_blocking(move || {
            loop {
                let compiled = Compiled::new(&engine, folder.as_deref(), &fingerprint, &bytes);
                let Some(why) = compiled.as_ref().err().and_then(shortage_in) else { return compiled };
                shortage::warn(&why);
                std::thread::sleep(10 * shortage::PAUSE);
            }
        });
        for seconds in (1..).step_by(5) {
            let patience = Duration::from_secs(if seconds == 1 { 1 } else { 5 });
            if let Ok(compiled) = tokio::time::timeout(patience, &mut work).await {
                let compiled = compiled.map_err(|error| format!("could not be compiled: {error}"))?;
                return compiled.map(Arc::new).map_err(|error| {
                    format!("is not a component that Loom can run ({}); rebuild it", flatten(&error))
                });
            }
            tracing::info!(
                "compiling a module of {} KiB, {seconds} s so far; the result is cached",
                size >> 10
            );
        }
        unreachable!("the range has no end")
    }
}

fn engine(instances: u32) -> Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(1 << 20).async_stack_size(2 << 20);
    config.cranelift_nan_canonicalization(true).relaxed_simd_deterministic(true);
    config.wasm_backtrace_max_frames(std::num::NonZeroUsize::new(32));

    // Sized so that the pool cannot run out before the engine's slots do. It is only address space.
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(instances).total_stacks(instances);
    pool.max_memories_per_component(MEMORIES)
        .max_memories_per_module(MEMORIES)
        .total_memories(instances * MEMORIES);
    pool.max_tables_per_component(TABLES).max_tables_per_module(TABLES).total_tables(instances * TABLES);
    pool.max_core_instances_per_component(CORE_INSTANCES).total_core_instances(instances * CORE_INSTANCES);
    pool.table_elements(50_000).table_keep_resident(64 << 10);
    // Where the kernel can say which pages were written, copying those back beats unmapping them.
    // Python writes over 1 MiB in the shortest call, and takes three times as long if that is unmapped.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(4 << 20);
    }
    Engine::new(config.clone().allocation_strategy(pool)).or_else(|error| {
        tracing::debug!("instances will not be pooled: {}", flatten(&error));
        // Address space is short, so memories get explicit bounds checks instead of 4 GiB each.
        Engine::new(
            config
                .memory_reservation(0)
                .memory_guard_size(64 << 10)
                .memory_reservation_for_growth(GROWTH_STEP as u64),
        )
    })
}

fn linkers(engine: &Engine, ticker: Ticker) -> Result<Linkers> {
    let mut tool = Linker::new(engine);
    tool.allow_shadowing(true);
    wasmtime_wasi::p2::add_to_linker_async(&mut tool)?;
    App::add_to_linker::<_, HasSelf<Instance>>(&mut tool, |it| it)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut tool)?;
    script::add_to_linker(&mut tool, None)?;
    image::add_to_linker(&mut tool)?;
    let mut flow = tool.clone();
    virtual_wasi::add_to_linker(&mut flow)?;
    folders::add_to_linker(&mut tool)?;
    // A tool cannot have written anything before it has asked for its folders.
    preopens::add_to_linker::<_, WasiFilesystem>(&mut tool, |instance| {
        let writer =
            instance.attempt().ok().filter(|it| it.call.spec.access.dirs.iter().any(|dir| dir.writable));
        writer.inspect(|attempt| attempt.call.note_writable_folder());
        instance.filesystem()
    })?;
    Ok(Linkers { flow, tool, ticker })
}

fn check_header(bytes: &[u8]) -> Result<(), String> {
    match bytes {
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => Err("is a core WebAssembly module, not a component; \
            in Rust, build it with `--target wasm32-wasip2`"
            .into()),
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ => Err("is not a WebAssembly component; give the .wasm file that your build makes".into()),
    }
}

#[async_trait]
impl Compiler for WasmCompiler {
    async fn compile(&self, fingerprint: &Fingerprint, bytes: Arc<[u8]>) -> Result<Arc<dyn Module>, String> {
        Ok(self.link(fingerprint, bytes).await?)
    }

    fn check_tool(&self, spec: &ToolSpec) -> Result<(), String> {
        spec.access.dirs.iter().try_for_each(|dir| folders::check(&dir.host, self.data.as_deref()))?;
        Broker::check(spec)
    }

    fn missing_for(&self, spec: &Arc<ToolSpec>) -> Option<String> {
        folders::check_before_attempt(spec).and_then(|()| self.broker.grant(spec)).err()
    }

    fn embedded_module(&self, path: &str) -> Option<Arc<[u8]>> {
        (path == AGENTS_MODULE).then(|| AGENTS_COMPONENT.into())
    }

    fn forget(&self, fingerprint: &Fingerprint) {
        self.data.iter().for_each(|data| crate::cache::forget(&data.join("cache"), fingerprint));
    }
}
