//! From what a user hands over to what can be deployed. Nothing here touches the store.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::Json;

use crate::{
    Error, Limits, Result, Runtime, StartRequest,
    catalog::{BUILT_IN, Catalog, Code, Entries, Flow, Pauses, Project, Tool},
    commands::admit,
    error::suggest,
    guest::Role,
    limits::MAX_NAME,
    manifest::{
        AGENT, AGENTS_MODULE, FlowSpec, Manifest, ScheduleSpec, Source, ToolSpec, WebhookSpec, check_label,
        check_retry,
    },
    modules::{Export, Loaded},
    schedules::Schedule,
    schema::Schema,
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
    /// One that holds only this bundle, unless the release is all that is [deployed](crate::Engine::deployed).
    pub(crate) catalog: Catalog,
    /// By path.
    pub(crate) modules: BTreeMap<String, (Arc<Loaded>, Arc<[u8]>)>,
}

type Checked<T> = std::result::Result<T, String>;

impl Release {
    /// Checks `bundle`. A file with no manifest is held to `limits`.
    pub async fn check(runtime: &dyn Runtime, bundle: Bundle, limits: Limits) -> Result<Self> {
        let (manifest, mut files, source) = match bundle {
            Bundle::Project(manifest, files, source) => {
                (Some(manifest.expand().map_err(Error::Invalid)?), files, source)
            }
            Bundle::File(path, bytes) => (None, BTreeMap::from([(path, bytes)]), None),
        };
        if manifest.as_ref().is_some_and(Manifest::has_agents) {
            files.extend(runtime.agents().map(|bytes| (AGENTS_MODULE.into(), bytes)));
        }
        let limits = manifest.as_ref().map_or(limits, |manifest| manifest.limits);
        let catalog = Catalog { limits, ..Catalog::default() };
        let mut release = Self { catalog, modules: BTreeMap::new() };
        for (path, bytes) in files {
            limits.check_module(&path, bytes.len() as u64).map_err(Error::Invalid)?;
            let module = Loaded::new(runtime, bytes.clone(), &limits).await;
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

    /// Its version and its pauses, if it is what is [deployed](crate::Engine::deployed).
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
        runtime: &dyn Runtime,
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

    fn entries(&self, runtime: &dyn Runtime, manifest: &Manifest) -> Checked<Entries> {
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
        // A built-in tool needs no entry, but may have one.
        let is_listed =
            |name: &&str| manifest.flows.values().any(|flow| flow.tools.iter().any(|tool| tool == name));
        let built_in = BUILT_IN.map(|(name, _)| name).into_iter().filter(is_listed);
        let mut tools: BTreeMap<_, _> = built_in.map(|name| (name.to_owned(), ToolSpec::default())).collect();
        tools.extend(manifest.tools.clone());
        for (name, spec) in &tools {
            let tool = self
                .tool(runtime, name, spec)
                .map_err(|error| format!("{}: {error}", crate::manifest::tool_header(name)))?;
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
        self.admit(&spec.request(name, first)).map_err(|error| error.to_string())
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
        } else if tool.spec.has_effects() || !matches!(tool.code, Code::Module(_)) {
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
            manifest.tools.keys().map(String::as_str).chain(BUILT_IN.map(|it| it.0)),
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

    fn tool(&self, runtime: &dyn Runtime, name: &str, spec: &ToolSpec) -> Checked<Tool> {
        self.catalog.limits.check_name("the name", name)?;
        check_retry(&spec.retry.into())?;
        let export = spec.export.as_deref().unwrap_or(name);
        let is_built_in = name.starts_with("loom.");
        let (code, described) = match (&spec.module, &spec.url) {
            _ if is_built_in => (built_in(name, spec)?, None),
            _ if !spec.connections.is_empty() => return Err("only `loom.sql` takes `connections`".into()),
            (Some(_), None) if !spec.headers.is_empty() => {
                return Err("only a `url` tool takes `headers`".into());
            }
            (Some(path), None) => {
                let (module, described) = self.export(Role::Tool, path, export)?;
                (Code::Module(module.fingerprint.clone()), Some(described))
            }
            (None, Some(_))
                if (spec.export.is_some() && spec.mcp.is_none())
                    || spec.memory.is_some()
                    || spec.dirs.len() + spec.egress.len() + spec.plain_secrets.len() > 0 =>
            {
                return Err(
                    "a `url` tool takes no `export`, `memory`, `dirs`, `egress` or `plain-secrets`".into()
                );
            }
            (None, Some(_)) => (Code::Url, None),
            _ => return Err("a tool needs either a `module` or a `url`, or a `model`".into()),
        };
        runtime.check_tool(spec)?;
        let tool = Tool::new(code, export, spec.clone(), described);
        tool.guards.iter().try_for_each(|guard| guard.compile())?;
        Ok(tool)
    }

    fn export(&self, role: Role, path: &str, id: &str) -> Checked<(&Loaded, &Export)> {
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

fn flow(module: &Loaded, export: &Export) -> Checked<Flow> {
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

fn built_in(name: &str, spec: &ToolSpec) -> Checked<Code> {
    let Some((_, code)) = BUILT_IN.into_iter().find(|it| it.0 == name) else {
        let closest = suggest(name, BUILT_IN.map(|it| it.0));
        return Err(format!("names that start with `loom.` are reserved for built-in tools; {closest}"));
    };
    let mut rest = spec.clone();
    (rest.timeout, rest.memory, rest.rate, rest.concurrency, rest.unmetered) = Default::default();
    (rest.input_schema, rest.output_schema, rest.deny_input, rest.deny_output) = Default::default();
    rest.description = None;
    if code == Code::Sql {
        (rest.connections, rest.retry, rest.on_exhausted, rest.idempotent_for) = Default::default();
        if spec.connections.is_empty() {
            return Err("it has no database; add one as [tools.\"loom.sql\".connections.NAME]".into());
        }
    }
    if rest != ToolSpec::default() {
        return Err("a built-in tool takes only `description`, `timeout`, `memory`, `rate`, `concurrency`, `unmetered`, schemas and deny \
            patterns, and `loom.sql` also `connections`, `retry`, `on-exhausted` and `idempotent-for`"
            .into());
    }
    if code != Code::Sandbox && (spec.memory.is_some() || (spec.timeout.is_some() && code != Code::Sql)) {
        return Err("of the built-in tools, only `loom.sandbox` takes `timeout` and `memory`, and `loom.sql` `timeout`".into());
    }
    Ok(code)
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
