//! Compiles and links modules. This is the engine's [`Compiler`].
//!
//! Compiling runs on a blocking thread. Its result is shared with other requests for the same module, and is cached
//! on disk once the engine keeps the module.

mod settings;

use std::{collections::VecDeque, path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use loom_egress::Broker;
use loom_engine::{
    Config,
    guest::{Compiler, Module},
};
use loom_journal::Fingerprint;
use loom_manifest::{AGENTS_MODULE, ToolSpec};
use parking_lot::Mutex;
use settings::PoolSize;
use tokio::{sync::OnceCell, time::timeout};
use wasmtime::Engine;

use crate::{
    cache::{self, CompiledCode},
    component::LinkedComponent,
    errors::{one_line, until_no_shortage},
    folders,
    imports::Linkers,
    instance::Ticker,
    memory,
    script::{self, ScriptComponent},
};

const AGENTS_COMPONENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agents.wasm"));

/// The pool has this many instances beyond those that the engine's flows and tools can use.
const SPARE_INSTANCES: usize = 8;
/// How many compiled modules the compiler keeps in memory.
const MAX_RECENT: usize = 8;
/// The user is told about a compilation that takes this long, and then again at each interval.
const FIRST_NOTICE: Duration = Duration::from_secs(1);
const NOTICE_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct WasmCompiler {
    engine: Engine,
    ticker: Ticker,
    linkers: Linkers,
    data_folder: Option<PathBuf>,
    broker: Arc<Broker>,
    /// The most recently used module is first. Because of this list, all scripts share one compiled interpreter,
    /// and a module that is checked and then deployed is compiled once.
    recent: Mutex<VecDeque<RecentModule>>,
}

#[derive(Clone)]
struct RecentModule {
    fingerprint: Fingerprint,
    /// The cell is empty while the module is being compiled.
    code: Arc<OnceCell<Arc<CompiledCode>>>,
}

impl WasmCompiler {
    /// Sizes the pool of instances for an engine with this `config`.
    pub(crate) fn new(config: &Config, data_folder: Option<PathBuf>) -> Result<Self, String> {
        let size = PoolSize {
            flows: (config.flow_slots + SPARE_INSTANCES) as u32,
            tools: config.tool_instances() as u32,
        };
        let engine = settings::new_engine(size).map_err(|error| one_line(&error))?;
        let ticker = Ticker::start(&engine).map_err(|error| error.to_string())?;
        let linkers = Linkers::new(&engine).map_err(|error| one_line(&error))?;
        Ok(Self { engine, ticker, linkers, data_folder, broker: Arc::default(), recent: Mutex::default() })
    }

    /// Compiles and links a component that is not a deployed module, and caches its code.
    pub(crate) async fn link_and_keep(&self, bytes: &[u8]) -> Result<Arc<LinkedComponent>, String> {
        let component = self.link(None, bytes, &self.linkers).await?;
        component.keep();
        Ok(component)
    }

    /// `fingerprint` is that of `bytes`, if the caller has it.
    async fn link(
        &self,
        fingerprint: Option<&Fingerprint>,
        bytes: &[u8],
        linkers: &Linkers,
    ) -> Result<Arc<LinkedComponent>, String> {
        let mut memory = None;
        let code = if memory::is_interpreter(bytes) {
            // An interpreter has tens of megabytes, so this would hold up other tasks.
            let interpreter = Vec::from(bytes);
            let parting = tokio::task::spawn_blocking(move || memory::take_apart(&interpreter));
            let parts = parting.await.expect("a panic aborts the process").map_err(not_runnable)?;
            memory = Some(parts.contents.compile(&self.engine).await.map_err(not_runnable)?);
            self.code_for(&parts.fingerprint, &parts.code).await?
        } else {
            self.code_for(&fingerprint.cloned().unwrap_or_else(|| Fingerprint::of(bytes)), bytes).await?
        };
        LinkedComponent::new(code, memory.as_ref(), linkers, &self.ticker, self.broker.clone()).map(Arc::new)
    }

    fn cache_folder(&self) -> Option<PathBuf> {
        self.data_folder.as_ref().map(|data| data.join("cache"))
    }

    async fn code_for(&self, fingerprint: &Fingerprint, bytes: &[u8]) -> Result<Arc<CompiledCode>, String> {
        let module = self.mark_recent(fingerprint);
        module.code.get_or_try_init(|| self.load_or_compile(fingerprint.clone(), bytes.into())).await.cloned()
    }

    /// Puts a module first among the recent modules, and returns its entry.
    fn mark_recent(&self, fingerprint: &Fingerprint) -> RecentModule {
        let mut recent = self.recent.lock();
        let position = recent.iter().position(|module| module.fingerprint == *fingerprint);
        let module = match position.and_then(|position| recent.remove(position)) {
            Some(module) => module,
            None => RecentModule { fingerprint: fingerprint.clone(), code: Arc::default() },
        };
        recent.push_front(module.clone());
        recent.truncate(MAX_RECENT);
        module
    }

    async fn load_or_compile(
        &self,
        fingerprint: Fingerprint,
        bytes: Arc<[u8]>,
    ) -> Result<Arc<CompiledCode>, String> {
        let engine = self.engine.clone();
        let cache_folder = self.cache_folder();
        let kibibytes = bytes.len() >> 10;
        let mut compiling = tokio::task::spawn_blocking(move || {
            until_no_shortage(|| {
                CompiledCode::load_or_compile(&engine, cache_folder.as_deref(), &fingerprint, &bytes)
            })
        });
        let mut waited = Duration::ZERO;
        let result = loop {
            let wait = if waited.is_zero() { FIRST_NOTICE } else { NOTICE_INTERVAL };
            if let Ok(result) = timeout(wait, &mut compiling).await {
                break result;
            }
            waited += wait;
            let seconds = waited.as_secs();
            tracing::info!("compiling a module of {kibibytes} KiB, {seconds} s so far; the result is cached");
        };
        match result {
            Ok(Ok(code)) => Ok(Arc::new(code)),
            Ok(Err(error)) => Err(not_runnable(error)),
            Err(error) => Err(format!("could not be compiled: {error}")),
        }
    }
}

fn not_runnable(error: wasmtime::Error) -> String {
    format!("is not a component that Loom can run ({}); rebuild it", one_line(&error))
}

/// An error finishes the sentence "the file …".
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
        check_header(&bytes)?;
        let component = match script::split(&bytes) {
            Some(ScriptComponent { interpreter, script }) => {
                let linkers = self.linkers.with_script(script.into()).map_err(|error| one_line(&error))?;
                self.link(None, interpreter, &linkers).await?
            }
            None => self.link(Some(fingerprint), &bytes, &self.linkers).await?,
        };
        Ok(component)
    }

    fn check_tool(&self, spec: &ToolSpec) -> Result<(), String> {
        folders::check_at_deploy(spec, self.data_folder.as_deref())?;
        Broker::check(spec)
    }

    fn missing_for(&self, spec: &Arc<ToolSpec>) -> Option<String> {
        folders::check_before_attempt(spec).and_then(|()| self.broker.grant(spec)).err()
    }

    fn embedded_module(&self, path: &str) -> Option<Arc<[u8]>> {
        (path == AGENTS_MODULE).then(|| AGENTS_COMPONENT.into())
    }

    fn forget(&self, fingerprint: &Fingerprint) {
        if let Some(folder) = self.cache_folder() {
            cache::remove(&folder, fingerprint);
        }
    }
}
