//! Compiling and checking what a user wants to deploy. Nothing here touches the store.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::Attributes;
use loom_manifest::{
    AGENT, AGENTS_MODULE, FlowSpec, Limits, MAX_NAME, Manifest, ScheduleSpec, Source, ToolEntry, ToolSpec,
    WebhookSpec, built_in_tools, check_label, suggest, tool_header,
};

use super::{StartRequest, projection_check, view_check};
use crate::{
    catalog::{Catalog, Entries, Flow, FlowEntry, Project, Schedule, Tool},
    guest::{Export, LoadedModule, Role},
    tools::Runtime,
};

/// What a user deploys.
pub enum Bundle {
    /// A manifest, the bytes of its modules by path, and the place that it was read from, if that is known.
    Project(Box<Manifest>, BTreeMap<String, Arc<[u8]>>, Option<Source>),
    /// A bare file: the path and the bytes of one component, with no manifest. Its flows may call its own
    /// tools, and those tools get no grants.
    File(String, Arc<[u8]>),
}

pub(super) struct CompiledModule {
    pub(super) loaded: Arc<LoadedModule>,
    pub(super) bytes: Arc<[u8]>,
}

/// A bundle's modules, by path.
pub(super) type CompiledModules = BTreeMap<String, CompiledModule>;

/// The error is a message for the user.
type Checked<T> = Result<T, String>;

/// Compiles the modules of `bundle`, and builds a catalog that holds only that bundle.
pub(super) async fn check(
    runtime: &Runtime,
    bundle: Bundle,
    bare_file_limits: Limits,
) -> Checked<(Catalog, CompiledModules)> {
    match bundle {
        Bundle::Project(manifest, mut files, source) => {
            let manifest = manifest.expand()?;
            for path in manifest.embedded_modules() {
                if let Some(bytes) = runtime.compiler().embedded_module(path) {
                    files.insert(path.into(), bytes);
                }
            }
            let modules = compile(runtime, files, &manifest.limits).await?;
            let checker = ManifestChecker { runtime, manifest: &manifest, modules: &modules };
            Ok((checker.catalog(source)?, modules))
        }
        Bundle::File(path, bytes) => {
            let modules = compile(runtime, BTreeMap::from([(path, bytes)]), &bare_file_limits).await?;
            Ok((catalog_of_bare_file(&modules, bare_file_limits)?, modules))
        }
    }
}

async fn compile(
    runtime: &Runtime,
    files: BTreeMap<String, Arc<[u8]>>,
    limits: &Limits,
) -> Checked<CompiledModules> {
    let mut modules = CompiledModules::new();
    for (path, bytes) in files {
        limits.check_module(&path, bytes.len() as u64)?;
        let loaded = LoadedModule::new(&**runtime.compiler(), bytes.clone(), limits).await;
        let loaded = loaded.map_err(|error| format!("{path} {error}"))?;
        modules.insert(path, CompiledModule { loaded: Arc::new(loaded), bytes });
    }
    Ok(modules)
}

fn catalog_of_bare_file(modules: &CompiledModules, limits: Limits) -> Checked<Catalog> {
    let mut flows = BTreeMap::new();
    for (path, module) in modules {
        let exports = module.loaded.exports(Role::Flow);
        if exports.is_empty() {
            return Err(format!(
                "{path} holds no flow; export one, or name the file as a tool's `module` in a loom.toml"
            ));
        }
        for export in exports {
            limits.check_name("a flow's id", &export.id)?;
            flows.insert(export.id.clone(), flow_of_export(&module.loaded, export)?);
        }
    }
    // `Catalog::index` would reset `limits`, because there is no project to take them from.
    Ok(Catalog { bare_file_flows: flows.clone(), flows, limits, ..Catalog::default() })
}

/// Checks the entries of an expanded manifest against each other and against its modules.
struct ManifestChecker<'a> {
    runtime: &'a Runtime,
    manifest: &'a Manifest,
    modules: &'a CompiledModules,
}

impl ManifestChecker<'_> {
    /// A catalog whose only project is the manifest's.
    fn catalog(&self, source: Option<Source>) -> Checked<Catalog> {
        let catalog = Catalog { projects: vec![self.project(source)?], ..Catalog::default() }.index();
        for (name, spec) in &self.manifest.schedules {
            check_schedule(&catalog, name, spec).map_err(|error| format!("[schedules.{name}]: {error}"))?;
        }
        for (name, spec) in &self.manifest.webhooks {
            check_webhook(&catalog, name, spec).map_err(|error| format!("[webhooks.{name}]: {error}"))?;
        }
        for (name, spec) in &self.manifest.views {
            view_check::check(&catalog, name, spec).map_err(|error| format!("[views.{name}]: {error}"))?;
        }
        Ok(catalog)
    }

    fn project(&self, source: Option<Source>) -> Checked<Project> {
        let entries = self.entries()?;
        let name = match (&self.manifest.name, &source) {
            (Some(name), _) => {
                check_project_name(name)?;
                name.clone()
            }
            (None, Some(source)) => source.default_name(),
            (None, None) => "default".into(),
        };
        let is_named = self.manifest.name.is_some();
        let project = Project { is_named, source, entries, ..Project::new(&name, 0) };
        if !project.is_deployed() {
            return Err(
                "the manifest is empty; add a [flows.NAME] table, or use `loom undeploy` to remove a project"
                    .into(),
            );
        }
        Ok(project)
    }

    fn entries(&self) -> Checked<Entries> {
        let manifest = self.manifest;
        if manifest.limits.name > MAX_NAME {
            return Err(format!("`limits.name` may be at most {} bytes", MAX_NAME.0));
        }
        for name in manifest.tenants.keys() {
            manifest.limits.check_id("a tenant's name", name)?;
        }
        let mut entries = Entries {
            tenants: manifest.tenants.clone(),
            webhooks: manifest.webhooks.clone(),
            views: manifest.views.iter().map(|(name, spec)| (name.clone(), Arc::new(spec.clone()))).collect(),
            limits: manifest.limits,
            ..Entries::default()
        };
        for (name, entry) in &manifest.tools {
            let tool = self.tool(name, entry).map_err(|error| format!("{}: {error}", tool_header(name)))?;
            entries.tools.insert(name.clone(), tool);
        }
        for (name, spec) in &manifest.flows {
            let flow = self.flow(name, spec).map_err(|error| format!("[flows.{name}]: {error}"))?;
            entries.flows.insert(name.clone(), flow);
        }
        if manifest.flows.values().any(|flow| flow.children.iter().any(|child| child == AGENT)) {
            let (module, export) = self.find_export(Role::Flow, AGENTS_MODULE, AGENT)?;
            entries.agent = Some(flow_of_export(module, export)?);
        }
        for (name, spec) in &manifest.schedules {
            // The deployment sets `since`.
            entries.schedules.insert(name.clone(), Schedule { spec: spec.clone(), since: 0 });
        }
        for (name, spec) in &manifest.projections {
            let projection = projection_check::check(manifest, self.modules, name, spec);
            let projection = projection.map_err(|error| format!("[projections.{name}]: {error}"))?;
            entries.projections.insert(name.clone(), projection);
        }
        Ok(entries)
    }

    fn tool(&self, name: &str, entry: &ToolEntry) -> Checked<Tool> {
        self.manifest.limits.check_name("the name", name)?;
        let spec = ToolSpec::new(name, entry.clone())?;
        let mut component = None;
        if let Some(path) = spec.kind.module() {
            let (module, export) = self.find_export(Role::Tool, path, &spec.export)?;
            component = Some((&module.fingerprint, export));
        }
        self.runtime.check_tool(&spec)?;
        let tool = Tool::new(spec, component);
        tool.guards.input.compile()?;
        tool.guards.output.compile()?;
        Ok(tool)
    }

    fn flow(&self, name: &str, spec: &FlowSpec) -> Checked<Flow> {
        let manifest = self.manifest;
        manifest.limits.check_name("the name", name)?;
        // A built-in tool may have an entry too, and a suggestion should not name it twice.
        let own_tools = manifest.tools.keys().map(String::as_str).filter(|name| !name.starts_with("loom."));
        check_declared("tools", &spec.tools, own_tools.chain(built_in_tools()))?;
        if let Some(label) = &spec.label {
            check_label(label)?;
        }
        if let Some(debounce) = &spec.debounce {
            debounce.check()?;
        }
        for event_type in &spec.keep {
            manifest.limits.check_kept(event_type)?;
        }
        check_declared("flows", &spec.children, manifest.flows.keys().map(String::as_str).chain([AGENT]))?;

        let export_name = spec.export.as_deref().unwrap_or(name);
        let (module, export) = self.find_export(Role::Flow, &spec.module, export_name)?;
        let flow = Flow {
            entry: Some(FlowEntry { name: name.into(), spec: Arc::new(spec.clone()) }),
            siblings: self.flows_in(module),
            description: spec.description.as_deref().map(Arc::from).or(export.description.clone()),
            ..flow_of_export(module, export)?
        };
        check_triggers_and_attributes(&flow, spec, &manifest.limits)?;
        Ok(flow)
    }

    /// The names of the manifest's flows that run `module`, leaving out the agents.
    fn flows_in(&self, module: &LoadedModule) -> Vec<String> {
        let mut names = Vec::new();
        for (name, spec) in &self.manifest.flows {
            if spec.agent.is_none()
                && let Some(other) = self.modules.get(&spec.module)
                && other.loaded.fingerprint == module.fingerprint
            {
                names.push(name.clone());
            }
        }
        names
    }

    /// The module at `path`, and its flow or tool `id`.
    fn find_export(&self, role: Role, path: &str, id: &str) -> Checked<(&LoadedModule, &Export)> {
        let module = self.modules.get(path).ok_or_else(|| format!("the module {path} was not supplied"))?;
        let module = &*module.loaded;
        let kind = if role == Role::Flow { "flow" } else { "tool" };
        match module.export(role, id) {
            Some(export) => Ok((module, export)),
            None if module.exports(role).is_empty() => Err(format!(
                "{path} holds no {kind}; export one (a component must target the world `{kind}s` or `app`)"
            )),
            None => Err(format!(
                "{path} has no {kind} `{id}`, so change the entry's name or set `export`; {}",
                suggest(id, module.names(role))
            )),
        }
    }
}

/// The flow as its component describes it, with no entry.
fn flow_of_export(module: &LoadedModule, export: &Export) -> Checked<Flow> {
    if let Some(schema) = &export.input_schema
        && let Err(error) = schema.compile()
    {
        return Err(format!("the flow `{}` describes its input, but {error}", export.id));
    }
    let limits = Limits { name: MAX_NAME, ..Limits::default() };
    export.interface.check(&limits).map_err(|why| format!("in the flow `{}`, {why}", export.id))?;
    Ok(Flow {
        interface: export.interface.clone(),
        module: module.fingerprint.clone(),
        export: export.id.as_str().into(),
        description: export.description.clone(),
        input_schema: export.input_schema.clone(),
        output_schema: export.output_schema.clone(),
        entry: None,
        siblings: Vec::new(),
    })
}

/// Checks the keys of an entry that depend on what its `flow` declares.
fn check_triggers_and_attributes(flow: &Flow, spec: &FlowSpec, limits: &Limits) -> Checked<()> {
    if flow.is_entity()
        && (!spec.on.is_empty() || spec.debounce.is_some() || spec.deadline.is_some() || spec.mcp)
    {
        return Err("only a request starts an entity, which never ends; remove `on`, `debounce`, `deadline` and `mcp`".into());
    }
    if !flow.is_entity() && spec.history.is_some() {
        return Err("only an entity takes `history`; for other flows, use `retention`".into());
    }
    for event_type in &spec.on {
        limits.check_name("an event type in `on`", event_type)?;
    }
    for (name, path) in &spec.attributes {
        Attributes::check_name(name)?;
        if flow.is_sensitive_at(path) {
            return Err(format!(
                "the attribute `{name}` comes from the sensitive field `{path}`, and a search would reveal it"
            ));
        }
    }
    Ok(())
}

/// Checks a schedule's entry, and that `catalog` would accept the start of its first occurrence.
fn check_schedule(catalog: &Catalog, name: &str, spec: &ScheduleSpec) -> Checked<()> {
    catalog.limits.check_id("the name", name)?;
    // serde represents a TOML date as a table with this key.
    if spec.input.as_ref().is_some_and(|input| input.to_string().contains("$__toml_private")) {
        return Err("JSON has no dates, so put the dates in `input` in quotes".into());
    }
    check_declared("flows", [&spec.flow], catalog.flows.keys().map(String::as_str))?;
    let first_time = spec.times()?.after(0).ok_or_else(|| format!("{:?} never comes", spec.cron))?;
    let request = StartRequest::scheduled(name, spec, first_time);
    request.check(catalog).map(drop).map_err(|error| error.to_string())
}

/// Checks a webhook's entry against `catalog`, which has exactly one project.
fn check_webhook(catalog: &Catalog, name: &str, spec: &WebhookSpec) -> Checked<()> {
    catalog.limits.check_id("the name", name)?;
    catalog.check_tenant(spec.tenant.as_deref()).map_err(|error| error.to_string())?;
    check_declared("flows", &spec.flows, catalog.flows.keys().map(String::as_str))?;
    let tools = &catalog.projects[0].entries.tools;
    check_declared("tools", [&spec.tool], tools.keys().map(String::as_str))?;
    if spec.flows.is_empty() {
        return Err("`flows` is empty; list the flows that the webhook may start, message or answer".into());
    }
    let tool = &tools[&spec.tool];
    if tool.spec.has_effects() || tool.module.is_none() {
        return Err(format!(
            "any request to the webhook runs `{}`, so that tool must be a component with no egress or \
             writable folder",
            spec.tool
        ));
    }
    Ok(())
}

fn check_project_name(name: &str) -> Checked<()> {
    let is_allowed = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    if name.len() <= 128 && name.starts_with(char::is_alphanumeric) && name.chars().all(is_allowed) {
        return Ok(());
    }
    Err("`name` is up to 128 letters, digits, `_`, `-` and `.`, and starts with a letter or a digit".into())
}

/// Checks that every name that an entry has `listed` is among the names `declared` in the manifest's `table`.
pub(super) fn check_declared<'a, 'b>(
    table: &str,
    listed: impl IntoIterator<Item = &'a String>,
    declared: impl Iterator<Item = &'b str> + Clone,
) -> Checked<()> {
    for name in listed {
        if !declared.clone().any(|declared| declared == name) {
            let suggestion = suggest(name, declared);
            return Err(format!("it lists `{name}`, but there is no [{table}.{name}]; {suggestion}"));
        }
    }
    Ok(())
}
