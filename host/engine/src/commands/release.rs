//! A release, and what callers can ask about one. Nothing here touches the store.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::{Fingerprint, Json, State};
use loom_manifest::{FlowSpec, Limits, ScheduleSpec, Schema, ToolSpec, WebhookSpec};

use super::{
    Bundle, StartRequest,
    bundle::{self, CompiledModules},
};
use crate::{
    catalog::{Catalog, Pauses, Tool},
    error::{Error, Result},
    guest::Interface,
    guest::{LoadedModule, Role},
    tools::Runtime,
};

/// A [`Bundle`] that is ready to deploy: its modules compile, and every name in it refers to something.
///
/// [`deployed`](super::deployed) also returns a release. That one describes everything that is deployed, and
/// has no modules.
pub struct Release {
    pub(super) catalog: Catalog,
    pub(super) modules: CompiledModules,
}

impl Release {
    /// Compiles and checks `bundle`. A manifest sets its own limits, so `limits` applies only to a bare file.
    pub async fn check(runtime: &Runtime, bundle: Bundle, limits: Limits) -> Result<Self> {
        let (catalog, modules) = bundle::check(runtime, bundle, limits).await.map_err(Error::Invalid)?;
        Ok(Self { catalog, modules })
    }

    pub(super) fn has_manifest(&self) -> bool {
        !self.catalog.projects.is_empty()
    }

    /// The names of the flows.
    pub fn flows(&self) -> impl Iterator<Item = &str> + Clone {
        self.catalog.flows.keys().map(String::as_str)
    }

    /// The names of the projects.
    pub fn projects(&self) -> impl Iterator<Item = &str> {
        self.catalog.deployed_projects().map(|project| &*project.name)
    }

    /// The name of the project that has the flow `name`. The flow of a bare file has no project.
    pub fn project_of(&self, name: &str) -> Option<&str> {
        self.catalog.project_of_flow(name).map(|project| &*project.name)
    }

    /// For each tool, its project's name, its own name and its settings.
    pub fn tools(&self) -> impl Iterator<Item = (&str, &str, &Arc<ToolSpec>)> {
        self.catalog.deployed_projects().flat_map(|project| {
            project.entries.tools.iter().map(|(name, tool)| (&*project.name, &**name, &tool.spec))
        })
    }

    /// If a damaged deployment keeps anything from running, returns a message with the cause and the remedy.
    pub fn damage_report(&self) -> Option<String> {
        self.catalog.damage_report()
    }

    /// The schedules, each with its name.
    pub fn schedules(&self) -> impl Iterator<Item = (&str, &ScheduleSpec)> {
        self.catalog.schedules.iter().map(|(name, schedule)| (&**name, &schedule.spec))
    }

    /// The webhooks, by name.
    pub fn webhooks(&self) -> &BTreeMap<String, WebhookSpec> {
        &self.catalog.webhooks
    }

    /// The deployment's version and pauses. Only a release from [`deployed`](super::deployed) has these.
    pub fn version_and_pauses(&self) -> (u64, &Pauses) {
        (self.catalog.version, &self.catalog.pauses)
    }

    /// Checks that `request` could start an execution on this release.
    pub fn check_start(&self, request: &StartRequest) -> Result<()> {
        request.check(&self.catalog).map(drop)
    }

    /// Like [`check_start`](Self::check_start), for a release that is about to join `deployed`.
    pub fn check_start_beside(&self, request: &StartRequest, deployed: &Catalog) -> Result<()> {
        request.check(&self.catalog.with_tenants_of(deployed)).map(drop)
    }

    /// Like [`check_start`](Self::check_start), and returns the subject that the execution would have.
    pub fn subject_of_start(&self, request: &StartRequest) -> Result<Option<String>> {
        Ok(request.check(&self.catalog)?.subject)
    }

    /// Gives every tool for which `chooses` is true to the workers of `queue`. Each keeps its policies and its guards.
    pub fn hand_to_workers(&mut self, queue: &str, chooses: impl Fn(&str, &ToolSpec) -> bool) {
        let tools = self.catalog.projects.iter_mut().flat_map(|project| &mut project.entries.tools);
        for (_, tool) in tools.filter(|(name, tool)| chooses(name, &tool.spec)) {
            tool.spec = Arc::new(tool.spec.for_workers(queue));
            tool.module = None;
        }
    }

    /// Every tool that workers run, with its name.
    pub fn worker_tools(&self) -> impl Iterator<Item = (&String, &Tool)> {
        let tools = self.catalog.projects.iter().flat_map(|project| &project.entries.tools);
        tools.filter(|(_, tool)| tool.spec.kind.worker().is_some())
    }

    /// The settings in the entry of the flow `name`. The flow of a bare file has none.
    pub fn flow_spec(&self, name: &str) -> Option<&FlowSpec> {
        self.catalog.flows.get(name)?.spec()
    }

    /// The description of the flow `name`, and the JSON Schema of its input.
    pub fn flow_description(&self, name: &str) -> (Option<&str>, Option<&Json>) {
        let Some(flow) = self.catalog.flows.get(name) else { return (None, None) };
        (flow.description.as_deref(), flow.input_schema.as_ref().map(Schema::text))
    }

    /// The JSON Schema of the output of the flow `name`, and the requests and topics that it declares.
    pub fn flow_interface(&self, name: &str) -> Option<(Option<&Json>, &Interface)> {
        let flow = self.catalog.flows.get(name)?;
        Some((flow.output_schema.as_ref().map(Schema::text), &flow.interface))
    }

    /// The other flows that come from the same component as the flow `name`, and that have their own entries.
    pub fn siblings<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let siblings = self.catalog.flows.get(name).into_iter().flat_map(|flow| &flow.siblings);
        siblings.map(String::as_str).filter(move |sibling| *sibling != name)
    }

    /// The imports of the module at `path`.
    pub fn imports(&self, path: &str) -> Option<Vec<String>> {
        self.modules.get(path)?.loaded.code.imports()
    }

    /// True if this release has a version of the flow that `state` runs.
    pub fn has_code_for(&self, state: &State) -> bool {
        let name = if self.has_manifest() { entry_name(state) } else { &state.start.export };
        self.catalog.flows.contains_key(name)
    }

    /// The module in this release that would replace the one that `state` pins, and that module's bytes.
    pub fn module_for(&self, state: &State) -> Result<(&Arc<LoadedModule>, &Arc<[u8]>)> {
        let export = &state.start.export;
        let named_by_entry = self.catalog.flows.get(entry_name(state)).map(|flow| &flow.module);
        for module in self.modules.values() {
            let is_candidate = !self.has_manifest() || named_by_entry == Some(&module.loaded.fingerprint);
            if is_candidate && module.loaded.export(Role::Flow, export).is_some() {
                return Ok((&module.loaded, &module.bytes));
            }
        }
        Err(Error::Invalid(format!("that module has no flow `{export}`, which {} runs", state.id)))
    }

    /// The fingerprints of the modules.
    pub fn fingerprints(&self) -> impl Iterator<Item = &Fingerprint> {
        self.modules.values().map(|module| &module.loaded.fingerprint)
    }
}

/// The name under which a manifest would declare the flow that `state` runs.
pub(super) fn entry_name(state: &State) -> &str {
    state.start.entry.as_ref().unwrap_or(&state.flow)
}
