//! From what a user hands over to what can be deployed. Nothing here touches the store.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::{Fingerprint, Json, State};
use loom_manifest::{
    AGENT, AGENTS_MODULE, FlowSpec, Limits, MAX_NAME, Manifest, ScheduleSpec, Schema, Source, ToolEntry,
    ToolSpec, WebhookSpec, built_in_tools, check_label, suggest, tool_header,
};

use super::start_request::{StartRequest, admit};
use crate::{
    catalog::{Catalog, Entries, Flow, Pauses, Project, Schedule, Tool},
    error::{Error, Result},
    guest::{Export, LoadedModule, Role},
    tools::Runtime,
};

/// What a user deploys.
pub enum Bundle {
    /// A manifest, the bytes of each module that it names, by path, and where it was read if that is known.
    Project(Box<Manifest>, BTreeMap<String, Arc<[u8]>>, Option<Source>),
    /// One component and its path. Its flows may call its own tools, with no grants.
    File(String, Arc<[u8]>),
}

/// A bundle whose modules compile and whose names all fit together.
pub struct Release {
    /// One that holds only this bundle, unless the release is all that is [deployed](super::deployed).
    pub(crate) catalog: Catalog,
    /// By path.
    pub(crate) modules: BTreeMap<String, (Arc<LoadedModule>, Arc<[u8]>)>,
}

type Checked<T> = std::result::Result<T, String>;

impl Release {
    /// Checks `bundle`. A file with no manifest is held to `limits`.
    pub async fn check(runtime: &Runtime, bundle: Bundle, limits: Limits) -> Result<Self> {
        let (manifest, mut files, source) = match bundle {
            Bundle::Project(manifest, files, source) => {
                (Some(manifest.expand().map_err(Error::Invalid)?), files, source)
            }
            Bundle::File(path, bytes) => (None, BTreeMap::from([(path, bytes)]), None),
        };
        for path in manifest.iter().flat_map(Manifest::embedded_modules) {
            files.extend(runtime.compiler().embedded_module(path).map(|bytes| (path.into(), bytes)));
        }
        let limits = manifest.as_ref().map_or(limits, |manifest| manifest.limits);
        let catalog = Catalog { limits, ..Catalog::default() };
        let mut release = Self { catalog, modules: BTreeMap::new() };
        for (path, bytes) in files {
            limits.check_module(&path, bytes.len() as u64).map_err(Error::Invalid)?;
            let module = LoadedModule::new(&**runtime.compiler(), bytes.clone(), &limits).await;
            let module = module.map_err(|error| Error::Invalid(format!("{path} {error}")))?;
            release.modules.insert(path, (Arc::new(module), bytes));
        }
        match manifest {
            Some(manifest) => release.add_manifest(runtime, &manifest, source),
            None => release.add_file(),
        }
        .map_err(Error::Invalid)?;
        Ok(release)
    }

    /// Its flows' names.
    pub fn flows(&self) -> impl Iterator<Item = &str> + Clone {
        self.catalog.flows.keys().map(String::as_str)
    }

    pub(crate) fn has_manifest(&self) -> bool {
        !self.catalog.projects.is_empty()
    }

    /// Its projects' names.
    pub fn projects(&self) -> impl Iterator<Item = &str> {
        self.catalog.deployed().map(|project| &*project.name)
    }

    /// The name of the project that has the flow `name`. The flow of a bare file has none.
    pub fn project_of(&self, name: &str) -> Option<&str> {
        self.catalog.owner(name).map(|project| &*project.name)
    }

    /// Each tool's project, name and entry.
    pub fn tools(&self) -> impl Iterator<Item = (&str, &str, &Arc<ToolSpec>)> {
        self.catalog.deployed().flat_map(|project| {
            project.entries.tools.iter().map(|(name, tool)| (&*project.name, &**name, &tool.spec))
        })
    }

    /// What a damaged deployment holds up, and how to mend that.
    pub fn trouble(&self) -> Option<String> {
        self.catalog.trouble()
    }

    /// Its schedules, by name.
    pub fn schedules(&self) -> impl Iterator<Item = (&str, &ScheduleSpec)> {
        self.catalog.schedules.iter().map(|(name, schedule)| (&**name, &schedule.spec))
    }

    /// Its webhooks, by name.
    pub fn webhooks(&self) -> &BTreeMap<String, WebhookSpec> {
        &self.catalog.webhooks
    }

    /// Its version and its pauses, if it is what is [deployed](super::deployed).
    pub fn standing(&self) -> (u64, &Pauses) {
        (self.catalog.version, &self.catalog.pauses)
    }

    /// Checks that a new execution could start on this release.
    pub fn admit(&self, request: &StartRequest) -> Result<()> {
        admit(&self.catalog, request).map(drop)
    }

    /// The entry of the flow `name`. A file with no manifest has none.
    pub fn flow_spec(&self, name: &str) -> Option<&FlowSpec> {
        self.catalog.flows.get(name)?.entry.as_ref().map(|(_, spec)| &**spec)
    }

    /// What the flow `name` says of itself, and the schema of its input.
    pub fn flow_description(&self, name: &str) -> (Option<&str>, Option<&Json>) {
        let Some(flow) = self.catalog.flows.get(name) else { return (None, None) };
        (flow.description.as_deref(), flow.input_schema.as_ref().map(Schema::text))
    }

    /// The other flows with entries of their own that come from the same component as `name`.
    pub fn siblings<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.catalog
            .flows
            .get(name)
            .into_iter()
            .flat_map(|flow| &flow.siblings)
            .map(String::as_str)
            .filter(move |it| *it != name)
    }

    /// What the module at `path` imports.
    pub fn imports(&self, path: &str) -> Option<Vec<String>> {
        self.modules.get(path)?.0.code.imports()
    }

    /// Whether it is meant to replace the code that `state` runs.
    pub fn has_code_for(&self, state: &State) -> bool {
        let name = if self.has_manifest() {
            state.start.entry.as_ref().unwrap_or(&state.flow)
        } else {
            &state.start.export
        };
        self.catalog.flows.contains_key(&**name)
    }

    /// The module of this release that takes the place of the one that `state` pins.
    pub fn module_for(&self, state: &State) -> Result<&(Arc<LoadedModule>, Arc<[u8]>)> {
        let (export, entry) = (&state.start.export, state.start.entry.as_ref().unwrap_or(&state.flow));
        let named = self.catalog.flows.get(&**entry).map(|flow| &flow.module);
        let fits = |module: &LoadedModule| {
            module.export(Role::Flow, export).is_some()
                && (!self.has_manifest() || named == Some(&module.fingerprint))
        };
        let module = self.modules.values().find(|(module, _)| fits(module));
        module.ok_or_else(|| {
            Error::Invalid(format!("that module has no flow `{export}`, which {} runs", state.id))
        })
    }

    /// The hashes of its modules.
    pub fn fingerprints(&self) -> impl Iterator<Item = &Fingerprint> {
        self.modules.values().map(|(module, _)| &module.fingerprint)
    }

    fn add_file(&mut self) -> Checked<()> {
        for (path, (module, _)) in &self.modules {
            if module.exports(Role::Flow).is_empty() {
                return Err(format!(
                    "{path} holds no flow; export one, or name it as a tool's `module` in a loom.toml"
                ));
            }
            for export in module.exports(Role::Flow) {
                self.catalog.limits.check_name("a flow's id", &export.id)?;
                self.catalog.files.insert(export.id.clone(), flow(module, export)?);
            }
        }
        self.catalog.flows = self.catalog.files.clone();
        Ok(())
    }

    fn add_manifest(
        &mut self,
        runtime: &Runtime,
        manifest: &Manifest,
        source: Option<Source>,
    ) -> Checked<()> {
        let entries = self.entries(runtime, manifest)?;
        let name = match (&manifest.name, &source) {
            (Some(name), _) => check_project_name(name)?,
            (None, Some(source)) => source.default_name(),
            (None, None) => "default".into(),
        };
        let project =
            Project { is_named: manifest.name.is_some(), source, entries, ..Project::new(&name, 0) };
        if !project.is_deployed() {
            return Err(
                "the manifest is empty; add a [flows.NAME] table, or `loom undeploy` removes a project"
                    .into(),
            );
        }
        self.catalog = Catalog { projects: vec![project], ..Catalog::default() }.index();
        for (name, spec) in &manifest.schedules {
            self.check_schedule(name, spec).map_err(|error| format!("[schedules.{name}]: {error}"))?;
        }
        for (name, spec) in &manifest.webhooks {
            self.check_webhook(name, spec).map_err(|error| format!("[webhooks.{name}]: {error}"))?;
        }
        Ok(())
    }

    fn entries(&self, runtime: &Runtime, manifest: &Manifest) -> Checked<Entries> {
        if manifest.limits.name > MAX_NAME {
            return Err(format!("`limits.name` may be at most {} bytes", MAX_NAME.0));
        }
        for name in manifest.tenants.keys() {
            manifest.limits.check_id("a tenant's name", name)?;
        }
        let mut entries = Entries {
            tenants: manifest.tenants.clone(),
            webhooks: manifest.webhooks.clone(),
            limits: manifest.limits,
            ..Entries::default()
        };
        for (name, entry) in &manifest.tools {
            let tool =
                self.tool(runtime, name, entry).map_err(|error| format!("{}: {error}", tool_header(name)))?;
            entries.tools.insert(name.clone(), tool);
        }
        for (name, spec) in &manifest.flows {
            let flow = self.flow(manifest, name, spec).map_err(|error| format!("[flows.{name}]: {error}"))?;
            entries.flows.insert(name.clone(), flow);
        }
        if manifest.flows.values().any(|flow| flow.children.iter().any(|child| child == AGENT)) {
            let (module, export) = self.export(Role::Flow, AGENTS_MODULE, AGENT)?;
            entries.agent = Some(flow(module, export)?);
        }
        for (name, spec) in &manifest.schedules {
            entries.schedules.insert(name.clone(), Schedule { spec: spec.clone(), since: 0 });
        }
        Ok(entries)
    }

    fn check_schedule(&self, name: &str, spec: &ScheduleSpec) -> Checked<()> {
        self.catalog.limits.check_id("the name", name)?;
        // TOML's dates come through serde as a table with this key.
        if spec.input.as_ref().is_some_and(|input| input.to_string().contains("$__toml_private")) {
            return Err("JSON has no dates, so put those in `input` in quotes".into());
        }
        check_listed("flows", std::slice::from_ref(&spec.flow), self.flows())?;
        let first = spec.times()?.after(0).ok_or_else(|| format!("{:?} never comes", spec.cron))?;
        self.admit(&StartRequest::scheduled(name, spec, first)).map_err(|error| error.to_string())
    }

    fn check_webhook(&self, name: &str, spec: &WebhookSpec) -> Checked<()> {
        self.catalog.limits.check_id("the name", name)?;
        self.catalog.check_tenant(spec.tenant.as_deref()).map_err(|error| error.to_string())?;
        check_listed("flows", &spec.flows, self.flows())?;
        let tools = &self.catalog.projects[0].entries.tools;
        check_listed("tools", std::slice::from_ref(&spec.tool), tools.keys().map(String::as_str))?;
        let tool = &tools[&spec.tool];
        if spec.flows.is_empty() {
            Err("`flows` is empty; list those that it may start, message or answer".into())
        } else if tool.spec.has_effects() || tool.module.is_none() {
            Err(format!(
                "anybody can have `{}` run, so it must be a component with no egress or writable folder",
                spec.tool
            ))
        } else {
            Ok(())
        }
    }

    fn flow(&self, manifest: &Manifest, name: &str, spec: &FlowSpec) -> Checked<Flow> {
        self.catalog.limits.check_name("the name", name)?;
        check_listed(
            "tools",
            &spec.tools,
            manifest
                .tools
                .keys()
                .map(String::as_str)
                .filter(|name| !name.starts_with("loom."))
                .chain(built_in_tools()),
        )?;
        spec.label.as_deref().map(check_label).transpose()?;
        spec.keep.iter().try_for_each(|event_type| self.catalog.limits.check_kept(event_type))?;
        check_listed("flows", &spec.children, manifest.flows.keys().map(String::as_str).chain([AGENT]))?;
        let (module, export) =
            self.export(Role::Flow, &spec.module, spec.export.as_deref().unwrap_or(name))?;
        let is_same =
            |path: &String| self.modules.get(path).is_some_and(|it| it.0.fingerprint == module.fingerprint);
        let siblings = manifest
            .flows
            .iter()
            .filter(|(_, it)| it.agent.is_none() && is_same(&it.module))
            .map(|(name, _)| name.clone())
            .collect();
        let description = spec.description.as_deref().map(Arc::from).or(export.description.clone());
        Ok(Flow {
            entry: Some((name.into(), Arc::new(spec.clone()))),
            siblings,
            description,
            ..flow(module, export)?
        })
    }

    fn tool(&self, runtime: &Runtime, name: &str, entry: &ToolEntry) -> Checked<Tool> {
        self.catalog.limits.check_name("the name", name)?;
        let spec = ToolSpec::new(name, entry.clone())?;
        let component =
            spec.kind.module().map(|path| self.export(Role::Tool, path, &spec.export)).transpose()?;
        runtime.check_tool(&spec)?;
        let tool = Tool::new(spec, component.map(|(module, export)| (&module.fingerprint, export)));
        tool.guards.input.compile()?;
        tool.guards.output.compile()?;
        Ok(tool)
    }

    fn export(&self, role: Role, path: &str, id: &str) -> Checked<(&LoadedModule, &Export)> {
        let (module, _) =
            self.modules.get(path).ok_or_else(|| format!("the module {path} was not supplied"))?;
        let what = if role == Role::Flow { "flow" } else { "tool" };
        match module.export(role, id) {
            Some(export) => Ok((module, export)),
            None if module.exports(role).is_empty() => Err(format!(
                "{path} holds no {what}; export one (a component does so in the world `{what}s` or `app`)"
            )),
            None => Err(format!(
                "{path} has no {what} `{id}`, so change the entry's name or set `export`; {}",
                suggest(id, module.names(role))
            )),
        }
    }
}

fn flow(module: &LoadedModule, export: &Export) -> Checked<Flow> {
    if let Some(schema) = &export.input_schema {
        schema
            .compile()
            .map_err(|error| format!("the flow `{}` describes its input, but {error}", export.id))?;
    }
    let (module, input_schema, output_schema) =
        (module.fingerprint.clone(), export.input_schema.clone(), export.output_schema.clone());
    Ok(Flow {
        module,
        export: export.id.as_str().into(),
        description: export.description.clone(),
        input_schema,
        output_schema,
        entry: None,
        siblings: Vec::new(),
    })
}

fn check_project_name(name: &str) -> Checked<String> {
    let fits = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    if name.len() <= 128 && name.starts_with(char::is_alphanumeric) && name.chars().all(fits) {
        return Ok(name.into());
    }
    Err("`name` is up to 128 letters, digits, `_`, `-` and `.`, and starts with a letter or a digit".into())
}

fn check_listed<'a>(
    table: &str,
    listed: &[String],
    declared: impl Iterator<Item = &'a str> + Clone,
) -> Checked<()> {
    match listed.iter().find(|name| !declared.clone().any(|it| it == *name)) {
        Some(name) => {
            Err(format!("it lists `{name}`, but there is no [{table}.{name}]; {}", suggest(name, declared)))
        }
        None => Ok(()),
    }
}
