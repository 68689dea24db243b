//! Loading and caching compiled modules, with the lists of what they export.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use loom_journal::{Fingerprint, Json};
use loom_manifest::{Limits, Schema};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::OnceCell;

use super::{Allowance, Compiler, Interface, Module, Role};
use crate::{error::Error, storage::Storage};

/// One entry of a component's `describe`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Export {
    pub(crate) id: String,
    pub(crate) description: Option<Arc<str>>,
    pub(crate) input_schema: Option<Schema>,
    pub(crate) output_schema: Option<Schema>,
    /// What a projection declares. A component lists its projections among its flows.
    pub(crate) projection: Option<ProjectionInterface>,
    /// This is read from the same object as the other fields.
    #[serde(skip)]
    pub(crate) interface: Arc<Interface>,
}

/// What a projection says about itself in `describe`.
#[derive(Deserialize)]
pub(crate) struct ProjectionInterface {
    pub(crate) version: Option<Arc<str>>,
    pub(crate) events: Vec<String>,
    pub(crate) initial: Json,
}

fn parse_exports(text: &str) -> serde_json::Result<Vec<Export>> {
    let mut exports: Vec<Export> = serde_json::from_str(text)?;
    for (export, interface) in exports.iter_mut().zip(serde_json::from_str::<Vec<_>>(text)?) {
        export.interface = interface;
    }
    Ok(exports)
}

/// A compiled module, with the flows and tools that it exports.
pub struct LoadedModule {
    /// The hash of the module's bytes.
    pub fingerprint: Fingerprint,
    pub(crate) code: Arc<dyn Module>,
    flows: Vec<Export>,
    tools: Vec<Export>,
    pub(crate) projections: Vec<Export>,
}

impl LoadedModule {
    /// Compiles a module and asks it what it exports. An error finishes the sentence "the file …".
    pub async fn new(compiler: &dyn Compiler, bytes: Arc<[u8]>, limits: &Limits) -> Result<Self, String> {
        let fingerprint = Fingerprint::of(&bytes);
        let code = compiler.compile(&fingerprint, bytes).await?;
        let describe = async |role| -> Result<Vec<Export>, String> {
            let allowance =
                Allowance { memory: limits.memory.max(Limits::default().memory), cpu: limits.cpu };
            let text = code
                .describe(role, allowance)
                .await
                .map_err(|error| format!("fails in `describe`: {error}"))?;
            parse_exports(text.as_deref().unwrap_or("[]")).map_err(|error| {
                format!(
                    "has a `describe` that does not return a JSON list like [{{\"id\": \"name\"}}]: {error}"
                )
            })
        };
        let (projections, flows) =
            describe(Role::Flow).await?.into_iter().partition(|export| export.projection.is_some());
        let tools = describe(Role::Tool).await?;
        Ok(Self { fingerprint, code, flows, tools, projections })
    }

    pub(crate) fn exports(&self, role: Role) -> &[Export] {
        match role {
            Role::Flow => &self.flows,
            Role::Tool => &self.tools,
        }
    }

    pub(crate) fn export(&self, role: Role, id: &str) -> Option<&Export> {
        self.exports(role).iter().find(|export| export.id == id)
    }

    pub(crate) fn names(&self, role: Role) -> impl Iterator<Item = &str> {
        self.exports(role).iter().map(|export| &*export.id)
    }
}

/// The cache holds this many modules beyond the deployed ones, and more only while they are running.
const MAX_UNDEPLOYED: usize = 32;

type ModuleCell = Arc<OnceCell<Arc<LoadedModule>>>;

/// The modules in the store, with a cache of the compiled ones. Each module is compiled once, however many
/// executions ask for it at the same time.
pub struct Modules {
    storage: Arc<Storage>,
    compiler: Arc<dyn Compiler>,
    cache: Mutex<HashMap<Fingerprint, ModuleCell>>,
    deployed: Mutex<HashSet<Fingerprint>>,
    /// The limits under which a stored module's `describe` runs.
    limits: Mutex<Limits>,
}

impl Modules {
    pub(crate) fn new(storage: Arc<Storage>, compiler: Arc<dyn Compiler>) -> Self {
        Self {
            storage,
            compiler,
            cache: Mutex::default(),
            deployed: Mutex::default(),
            limits: Mutex::default(),
        }
    }

    pub(crate) fn set_limits(&self, limits: Limits) {
        *self.limits.lock() = limits;
    }

    fn cell(&self, fingerprint: &Fingerprint) -> ModuleCell {
        self.cache.lock().entry(fingerprint.clone()).or_default().clone()
    }

    /// Notes which modules are deployed, and drops the others from the cache unless they are in use.
    pub(crate) fn set_deployed(&self, deployed: HashSet<Fingerprint>) {
        self.prune(|module| deployed.contains(module));
        *self.deployed.lock() = deployed;
    }

    pub(crate) fn is_deployed(&self, module: &Fingerprint) -> bool {
        self.deployed.lock().contains(module)
    }

    /// Makes room for one more module.
    fn trim(&self) {
        let deployed = self.deployed.lock();
        if self.cache.lock().len() > deployed.len() + MAX_UNDEPLOYED {
            self.prune(|module| deployed.contains(module));
        }
    }

    /// Drops from the cache each module that is not running, not loading and not `wanted`.
    fn prune(&self, wanted: impl Fn(&Fingerprint) -> bool) {
        self.cache.lock().retain(|fingerprint, cell| {
            wanted(fingerprint) || cell.get().is_none_or(|module| Arc::strong_count(module) > 1)
        });
    }

    /// Drops the compiled code of modules that have been removed from the store.
    pub fn forget(&self, removed: &[Fingerprint]) {
        self.prune(|module| !removed.contains(module));
        removed.iter().for_each(|module| self.compiler.forget(module));
    }

    /// Loads a module from the cache or the store. An error is a whole sentence.
    pub async fn load(&self, fingerprint: &Fingerprint) -> Result<Arc<LoadedModule>, String> {
        let compile = async || {
            self.trim();
            let bytes = self.storage.retry_store(|| self.storage.store().module(fingerprint)).await;
            let bytes = bytes.map_err(|fault| format!("cannot be read, as {fault}"))?;
            let intact = bytes.filter(|bytes| Fingerprint::of(bytes) == *fingerprint);
            let bytes = intact.ok_or("is missing from the store, or damaged")?;
            let limits = *self.limits.lock();
            let module = LoadedModule::new(&*self.compiler, bytes.into(), &limits).await?;
            module.code.keep();
            Ok::<_, String>(Arc::new(module))
        };
        let module = self.cell(fingerprint).get_or_try_init(compile).await.cloned();
        module.map_err(|error| format!("the module {fingerprint} {error}"))
    }

    /// Keeps retention from reclaiming a stored module before something pins it. Returns false if the module
    /// is already gone.
    pub async fn reserve(&self, module: &Fingerprint) -> Result<bool, Error> {
        let store = self.storage.store();
        let Some(bytes) = store.module(module).await? else { return Ok(false) };
        store.put_module(module, bytes.into(), self.storage.clock().now()).await?;
        Ok(true)
    }

    /// Puts a module in the store, where it stays for as long as anything pins it.
    pub async fn save(&self, module: &Arc<LoadedModule>, bytes: &Arc<[u8]>) -> Result<(), Error> {
        let storage = &self.storage;
        let put = || storage.store().put_module(&module.fingerprint, bytes.clone(), storage.clock().now());
        storage.retry_store(put).await?;
        module.code.keep();
        // If the module is in the cache already, that copy is as good.
        let _ = self.cell(&module.fingerprint).set(module.clone());
        Ok(())
    }
}
