//! From what a user hands over to what can be deployed. Nothing here touches the store.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::Json;

use crate::{
    Error, Limits, Result, Runtime,
    catalog::{Catalog, Flow, Tool},
    commands::admit,
    error::suggest,
    guest::Role,
    manifest::{FlowSpec, Manifest, ToolSpec, check_retry},
    modules::{Export, Loaded},
};

/// What a user deploys.
pub enum Bundle {
    /// A manifest, with the bytes of each module that it names, by path.
    Project(Box<Manifest>, BTreeMap<String, Arc<[u8]>>),
    /// One component and its path. Its flows may call its own tools, with no grants.
    File(String, Arc<[u8]>),
}

/// A bundle whose modules compile and whose names all fit together.
pub struct Release {
    pub(crate) catalog: Catalog,
    pub(crate) has_manifest: bool,
    /// By path.
    pub(crate) modules: BTreeMap<String, (Arc<Loaded>, Arc<[u8]>)>,
}

type Checked<T> = std::result::Result<T, String>;

impl Release {
    /// Checks `bundle`. A file with no manifest is held to `limits`.
    pub async fn check(runtime: &dyn Runtime, bundle: Bundle, limits: Limits) -> Result<Self> {
        let (manifest, files) = match bundle {
            Bundle::Project(manifest, files) => (Some(manifest), files),
            Bundle::File(path, bytes) => (None, BTreeMap::from([(path, bytes)])),
        };
        let limits = manifest.as_ref().map_or(limits, |manifest| manifest.limits);
        let catalog = Catalog { limits, ..Catalog::default() };
        let mut release = Self { catalog, has_manifest: manifest.is_some(), modules: BTreeMap::new() };
        for (path, bytes) in files {
            limits.check_module(&path, bytes.len() as u64).map_err(Error::Invalid)?;
            let module = Loaded::new(runtime, bytes.clone(), &limits).await;
            let module = module.map_err(|error| Error::Invalid(format!("{path} {error}")))?;
            release.modules.insert(path, (Arc::new(module), bytes));
        }
        match manifest {
            Some(manifest) => release.add_manifest(runtime, &manifest),
            None => release.add_file(),
        }
        .map_err(Error::Invalid)?;
        Ok(release)
    }

    /// Its flows' names.
    pub fn flows(&self) -> impl Iterator<Item = &str> {
        self.catalog.flows.keys().map(String::as_str)
    }

    /// Its tools' names.
    pub fn tools(&self) -> impl Iterator<Item = &str> {
        self.catalog.tools.keys().map(String::as_str)
    }

    /// Checks that a new execution could start on this release.
    pub fn admit(&self, flow: &str, input: &Json, id: Option<&str>) -> Result<()> {
        admit(&self.catalog, flow, input, id).map(drop)
    }

    fn add_file(&mut self) -> Checked<()> {
        for (path, (module, _)) in &self.modules {
            if module.exports(Role::Flow).is_empty() {
                return Err(format!(
                    "{path} holds no flow; name it as a tool's `module` in a loom.toml, \
                     or build it for the world `flows` or `app`"
                ));
            }
            for export in module.exports(Role::Flow) {
                self.catalog.limits.check_name("a flow's id", &export.id)?;
                self.catalog.flows.insert(export.id.clone(), flow(module, export)?);
            }
        }
        Ok(())
    }

    fn add_manifest(&mut self, runtime: &dyn Runtime, manifest: &Manifest) -> Checked<()> {
        for (name, spec) in &manifest.tools {
            let tool = self.tool(runtime, name, spec).map_err(|error| format!("[tools.{name}]: {error}"))?;
            self.catalog.tools.insert(name.clone(), tool);
        }
        for (name, spec) in &manifest.flows {
            let flow = self.flow(manifest, name, spec).map_err(|error| format!("[flows.{name}]: {error}"))?;
            self.catalog.flows.insert(name.clone(), flow);
        }
        Ok(())
    }

    fn flow(&self, manifest: &Manifest, name: &str, spec: &FlowSpec) -> Checked<Flow> {
        self.catalog.limits.check_name("the name", name)?;
        check_listed("tools", &spec.tools, &manifest.tools)?;
        check_listed("flows", &spec.children, &manifest.flows)?;
        let (module, export) =
            self.export(Role::Flow, &spec.module, spec.export.as_deref().unwrap_or(name))?;
        Ok(Flow { entry: Some((name.into(), Arc::new(spec.clone()))), ..flow(module, export)? })
    }

    fn tool(&self, runtime: &dyn Runtime, name: &str, spec: &ToolSpec) -> Checked<Tool> {
        self.catalog.limits.check_name("the name", name)?;
        if name.starts_with("loom.") {
            return Err("names that start with `loom.` are reserved for built-in tools".into());
        }
        check_retry(&spec.retry.into())?;
        let export = spec.export.as_deref().unwrap_or(name);
        let module = match (&spec.module, &spec.url) {
            (Some(path), None) => Some(self.export(Role::Tool, path, export)?.0.fingerprint.clone()),
            (None, Some(_)) if spec.export.is_none() && spec.memory.is_none() && spec.dirs.is_empty() => None,
            (None, Some(_)) => return Err("a `url` tool takes no `export`, `memory` or `dirs`".into()),
            _ => return Err("a tool needs either a `module` or a `url`".into()),
        };
        runtime.check_tool(spec)?;
        Ok(Tool { module, export: export.into(), spec: Arc::new(spec.clone()) })
    }

    fn export(&self, role: Role, path: &str, id: &str) -> Checked<(&Loaded, &Export)> {
        let (module, _) =
            self.modules.get(path).ok_or_else(|| format!("the module {path} was not supplied"))?;
        let what = if role == Role::Flow { "flow" } else { "tool" };
        match module.export(role, id) {
            Some(export) => Ok((module, export)),
            None if module.exports(role).is_empty() => {
                Err(format!("{path} holds no {what}; build it for the world `{what}s` or `app`"))
            }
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
    let (module, input_schema) = (module.fingerprint.clone(), export.input_schema.clone());
    Ok(Flow { module, export: export.id.as_str().into(), input_schema, entry: None })
}

fn check_listed<T>(table: &str, listed: &[String], declared: &BTreeMap<String, T>) -> Checked<()> {
    match listed.iter().find(|name| !declared.contains_key(*name)) {
        Some(name) => Err(format!(
            "it lists `{name}`, but there is no [{table}.{name}]; {}",
            suggest(name, declared.keys())
        )),
        None => Ok(()),
    }
}
