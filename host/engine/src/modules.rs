//! Compiled modules, and what they say of themselves.

use std::{collections::HashMap, sync::Arc};

use loom_journal::Fingerprint;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::OnceCell;

use crate::{
    Limits, Module, Runtime,
    guest::{Allowance, Role},
    host::Host,
    schema::Schema,
};

/// One entry of a component's `describe`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Export {
    pub(crate) id: String,
    pub(crate) description: Option<Arc<str>>,
    pub(crate) input_schema: Option<Schema>,
    pub(crate) output_schema: Option<Schema>,
}

pub(crate) struct Loaded {
    pub(crate) fingerprint: Fingerprint,
    pub(crate) code: Arc<dyn Module>,
    flows: Vec<Export>,
    tools: Vec<Export>,
}

impl Loaded {
    /// An error finishes the sentence "the file …".
    pub(crate) async fn new(
        runtime: &dyn Runtime,
        bytes: Arc<[u8]>,
        limits: &Limits,
    ) -> Result<Self, String> {
        let fingerprint = Fingerprint::of(&bytes);
        let code = runtime.compile(&fingerprint, bytes).await?;
        let describe = async |role| -> Result<Vec<Export>, String> {
            let allowance =
                Allowance { memory: limits.memory.max(Limits::default().memory), cpu: limits.cpu };
            let text = code
                .describe(role, allowance)
                .await
                .map_err(|error| format!("fails in `describe`: {error}"))?;
            serde_json::from_str(text.as_deref().unwrap_or("[]")).map_err(|error| {
                format!(
                    "has a `describe` that does not return a JSON list like [{{\"id\": \"name\"}}]: {error}"
                )
            })
        };
        let (flows, tools) = (describe(Role::Flow).await?, describe(Role::Tool).await?);
        Ok(Self { fingerprint, code, flows, tools })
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

/// The modules in memory. Each is compiled once, however many executions ask at once.
#[derive(Default)]
pub(crate) struct Modules(Mutex<HashMap<Fingerprint, Arc<OnceCell<Arc<Loaded>>>>>);

impl Modules {
    fn cell(&self, fingerprint: &Fingerprint) -> Arc<OnceCell<Arc<Loaded>>> {
        self.0.lock().entry(fingerprint.clone()).or_default().clone()
    }

    /// Forgets those that are not running, not loading and not `deployed`.
    pub(crate) fn prune(&self, deployed: impl Fn(&Fingerprint) -> bool) {
        self.0.lock().retain(|fingerprint, cell| {
            deployed(fingerprint) || cell.get().is_none_or(|module| Arc::strong_count(module) > 1)
        });
    }
}

impl Host {
    /// A module from the store. An error is a whole sentence.
    pub(crate) async fn module(&self, fingerprint: &Fingerprint) -> Result<Arc<Loaded>, String> {
        let load = async || {
            let bytes = self.persist(|| self.store.module(fingerprint)).await;
            let bytes = bytes.map_err(|fault| format!("cannot be read, as {fault}"))?;
            let bytes = bytes.filter(|bytes| Fingerprint::of(bytes) == *fingerprint);
            let bytes = bytes.ok_or("is missing from the store, or damaged")?;
            let module = Loaded::new(&*self.runtime, bytes.into(), &self.catalog().limits).await?;
            module.code.keep();
            Ok::<_, String>(Arc::new(module))
        };
        let module = self.modules.cell(fingerprint).get_or_try_init(load).await.cloned();
        module.map_err(|error| format!("the module {fingerprint} {error}"))
    }

    /// Keeps a stored module from being reclaimed before something pins it. False if it is too late.
    pub(crate) async fn want_module(&self, module: &Fingerprint) -> crate::Result<bool> {
        let Some(bytes) = self.store.module(module).await? else { return Ok(false) };
        Ok(self.store.put_module(module, bytes.into(), self.clock.now()).await.map(|()| true)?)
    }

    /// Puts a module in the store, for as long as anything pins it.
    pub(crate) async fn keep_module(&self, module: &Arc<Loaded>, bytes: &Arc<[u8]>) -> crate::Result<()> {
        self.persist(|| self.store.put_module(&module.fingerprint, bytes.clone(), self.clock.now())).await?;
        module.code.keep();
        // If it is loaded already, that copy is as good.
        let _ = self.modules.cell(&module.fingerprint).set(module.clone());
        Ok(())
    }
}
