//! Makes and keeps the snapshots that a script's flows and tools start from.
//!
//! A snapshot is the interpreter's memory after the script's top level has run. Flows have one snapshot, and it is
//! the same in every process. Tools share another, unless the top level reads a part of the environment that differs
//! between them. So a snapshot that holds a secret serves only the tools that have that secret.

use std::sync::Arc;

use loom_engine::guest::{Allowance, Role};
use parking_lot::Mutex;
use wasmtime::{
    Module, Result, Store,
    component::{Instance, Linker, WasmList},
    format_err,
};

use super::template::InstanceTemplate;
use crate::{
    errors::one_line,
    imports::Linkers,
    instance::{Environment, EnvironmentRead, InstanceState, Purpose, StopReason, TopLevel},
    link::READ_EXPORT,
    memory::{Contents, SCRIPT_INTERFACE},
};

/// How many snapshots the tools of one script may have. Each rotation of a secret can add one.
const MAX_TOOL_SNAPSHOTS: usize = 64;

pub(super) struct Snapshot {
    /// The core module that exports the memory.
    pub(super) memory: Module,
    /// Makes instances that start from this snapshot, in the role that it was made for.
    pub(super) template: InstanceTemplate,
    environment_read: EnvironmentRead,
}

pub(super) struct Snapshots {
    /// Makes instances with the interpreter's own memory, in which the top level then runs.
    blank: InstanceTemplate,
    linkers: Linkers,
    /// The oldest snapshot is first.
    for_tools: Mutex<Vec<Arc<Snapshot>>>,
    /// Only one snapshot is made at a time, so that many attempts do not all make the same one.
    making: tokio::sync::Mutex<()>,
    allowance: Allowance,
}

impl Snapshots {
    pub(super) fn new(blank: InstanceTemplate, linkers: Linkers, allowance: Allowance) -> Self {
        Self { blank, linkers, for_tools: Mutex::default(), making: Default::default(), allowance }
    }

    /// Returns the snapshot for a tool with this environment, if it has been made.
    pub(super) fn find_for_tool(&self, environment: &Environment) -> Option<Arc<Snapshot>> {
        self.for_tools
            .lock()
            .iter()
            .find(|snapshot| snapshot.environment_read.is_the_same_in(environment))
            .cloned()
    }

    pub(super) async fn for_tool(
        self: Arc<Self>,
        environment: Environment,
    ) -> Result<Arc<Snapshot>, StopReason> {
        let _turn = self.making.lock().await;
        if let Some(snapshot) = self.find_for_tool(&environment) {
            return Ok(snapshot);
        }
        let snapshot = self.make(Role::Tool, environment, &self.linkers.tool).await?;
        let mut all = self.for_tools.lock();
        if all.len() == MAX_TOOL_SNAPSHOTS {
            all.remove(0);
        }
        all.push(snapshot.clone());
        Ok(snapshot)
    }

    pub(super) async fn for_flows(self: Arc<Self>) -> Result<Arc<Snapshot>, StopReason> {
        self.make(Role::Flow, Environment::default(), &self.linkers.flow).await
    }

    /// Runs as much of the top level as a snapshot can hold. The rest runs in each call.
    async fn make(
        &self,
        role: Role,
        environment: Environment,
        linker: &Linker<InstanceState>,
    ) -> Result<Arc<Snapshot>, StopReason> {
        let mut failed_steps = Vec::new();
        loop {
            let top_level = Arc::new(Mutex::new(TopLevel::new(role, environment.clone())));
            let arguments = (role == Role::Flow, failed_steps.clone());
            let purpose = Purpose::TopLevel(top_level.clone());
            let result = self
                .blank
                .run_unattended(purpose, self.allowance, move |store, instance| {
                    Box::pin(load(store, instance, arguments))
                })
                .await;
            let step = top_level.lock().step();
            match result {
                Ok(contents) => {
                    let environment_read = top_level.lock().environment_read();
                    let snapshot = self.link(contents, linker, environment_read).await;
                    return snapshot.map_err(|error| StopReason::NotStarted(one_line(&error)));
                }
                // A limit is not retried. Another host might not reach it, and all must make the same snapshot.
                Err(StopReason::Trapped(why)) => match step.filter(|step| !failed_steps.contains(step)) {
                    Some(step) => {
                        tracing::debug!("a part of a script's top level will run in each call: {why}");
                        failed_steps.push(step);
                    }
                    None => return Err(StopReason::Trapped(why)),
                },
                Err(reason) => return Err(reason),
            }
        }
    }

    async fn link(
        &self,
        contents: Contents,
        linker: &Linker<InstanceState>,
        environment_read: EnvironmentRead,
    ) -> Result<Arc<Snapshot>> {
        let memory = contents.compile(linker.engine()).await?;
        let template = self.blank.with_memory(linker, &memory)?;
        Ok(Arc::new(Snapshot { memory, template, environment_read }))
    }
}

async fn load(
    store: &mut Store<InstanceState>,
    instance: Instance,
    arguments: (bool, Vec<u32>),
) -> Result<Contents> {
    let interface = instance.get_export_index(&mut *store, None, SCRIPT_INTERFACE);
    let load = instance.get_export_index(&mut *store, interface.as_ref(), "load");
    let load = load.ok_or_else(|| format_err!("`{SCRIPT_INTERFACE}` lacks `load`"))?;
    instance.get_typed_func::<_, ()>(&mut *store, load)?.call_async(&mut *store, arguments).await?;
    read_memory(store, instance).await
}

/// Copies the whole memory of an interpreter's instance.
pub(super) async fn read_memory(store: &mut Store<InstanceState>, instance: Instance) -> Result<Contents> {
    let read = instance.get_typed_func::<(), (WasmList<u8>,)>(&mut *store, READ_EXPORT)?;
    let (memory,) = read.call_async(&mut *store, ()).await?;
    Ok(Contents::of_memory(memory.as_le_slice(&*store).into()))
}
