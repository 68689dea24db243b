//! Reading a deployment of format 1, which merged every manifest into one set of entries.
//!
//! It did not record which manifest an entry came from. So the flows of each component become a project,
//! with a copy of the tools that they list. The next deployment of a manifest merges those that it shares a
//! name with, and touches no other.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::Fingerprint;
use loom_manifest::{Guards, Limits, SQL, TenantSpec, ToolEntry, ToolSpec, WebhookSpec};
use serde::{Deserialize, de::Error};

use super::{Catalog, Entries, Flow, Pauses, Project, Schedule, Tool};

/// A deployment as format 1 stored it.
#[derive(Deserialize)]
struct StoredCatalog {
    flows: BTreeMap<String, Flow>,
    tools: BTreeMap<String, StoredTool>,
    agent: Option<Flow>,
    tenants: BTreeMap<String, TenantSpec>,
    schedules: BTreeMap<String, Schedule>,
    webhooks: BTreeMap<String, WebhookSpec>,
    limits: Limits,
    pauses: Pauses,
    previous: u64,
}

/// Format 1 stored a tool's entry as it was written.
#[derive(Deserialize)]
struct StoredTool {
    /// Either `{"module": FINGERPRINT}`, or the name of a kind that has no module.
    code: serde_json::Value,
    description: Option<Arc<str>>,
    spec: ToolEntry,
    guards: Arc<Guards>,
}

impl StoredTool {
    fn convert(self, name: &str) -> serde_json::Result<Tool> {
        let module = self.code.get("module").map(Fingerprint::deserialize).transpose()?;
        let spec = ToolSpec::from_stored(name, self.spec).map_err(serde_json::Error::custom)?;
        Ok(Tool { module, description: self.description, spec: Arc::new(spec), guards: self.guards })
    }
}

/// The id under which an execution of format 1 finds the project of its entry. No later id starts with `#`.
pub(super) fn id(entry: &str) -> Arc<str> {
    format!("#{}", entry.replace('@', "%40")).into()
}

pub(super) fn convert(text: &str) -> serde_json::Result<Catalog> {
    let stored: StoredCatalog = serde_json::from_str(text)?;
    let mut all = Entries {
        flows: stored.flows,
        tools: BTreeMap::new(),
        agent: stored.agent,
        tenants: stored.tenants,
        schedules: stored.schedules,
        webhooks: stored.webhooks,
        limits: stored.limits,
    };
    for (name, tool) in stored.tools {
        let tool = tool.convert(&name)?;
        all.tools.insert(name, tool);
    }
    let mut catalog = Catalog { pauses: stored.pauses, previous: stored.previous, ..Catalog::default() };
    let mut groups = BTreeMap::<&str, Project>::new();
    for (name, flow) in &all.flows {
        if flow.entry.is_none() {
            catalog.files.insert(name.clone(), flow.clone());
            continue;
        }
        let has_same_module =
            |other: &&String| all.flows.get(*other).is_some_and(|it| it.module == flow.module);
        let first = flow.siblings.iter().filter(has_same_module).min().unwrap_or(name);
        let project = groups.entry(first).or_insert_with(|| empty_project(first, &all));
        project.former_ids.insert(id(name));
        add_flow(&mut project.entries, name, flow, &all);
    }
    // A flow may have listed a child from another component, which it must still be able to spawn.
    catalog.projects = merge_families(groups.into_values().collect());
    add_unused(&mut catalog, all);
    Ok(catalog)
}

fn empty_project(name: &str, all: &Entries) -> Project {
    let entries = Entries {
        agent: all.agent.clone(),
        tenants: all.tenants.clone(),
        limits: all.limits,
        ..Entries::default()
    };
    Project { id: id(name), name: name.into(), is_of_format_1: true, entries, ..Project::default() }
}

/// Adds a flow with its tools, schedules and webhooks.
fn add_flow(entries: &mut Entries, name: &str, flow: &Flow, all: &Entries) {
    let mut flow = flow.clone();
    let (_, spec) = flow.entry.as_mut().expect("it came from a manifest");
    if let Some(sql) = all.tools.get(SQL).filter(|_| spec.tools.iter().any(|tool| tool == SQL)) {
        // To list `loom.sql` was to be granted every connection.
        Arc::make_mut(spec).sql =
            sql.spec.kind.connections().into_iter().flat_map(|all| all.keys().cloned()).collect();
    }
    let schedules = all.schedules.iter().filter(|(_, schedule)| schedule.spec.flow == name);
    entries.schedules.extend(schedules.map(|(name, schedule)| (name.clone(), schedule.clone())));
    let webhooks =
        all.webhooks.iter().filter(|(_, hook)| hook.flows.first().is_some_and(|first| first == name));
    entries.webhooks.extend(webhooks.clone().map(|(name, hook)| (name.clone(), hook.clone())));
    for tool in spec.tools.iter().chain(webhooks.map(|(_, hook)| &hook.tool)) {
        entries.tools.extend(all.tools.get(tool).map(|entry| (tool.clone(), entry.clone())));
    }
    entries.flows.insert(name.into(), flow);
}

/// Merges each project with those whose flows it spawns, as one manifest must have declared them.
fn merge_families(projects: Vec<Project>) -> Vec<Project> {
    let spawns = |parent: &Project, other: &Project| {
        let mut children =
            parent.entries.flows.values().filter_map(Flow::spec).flat_map(|spec| &spec.children);
        children.any(|child| other.entries.flows.contains_key(child))
    };
    let mut merged: Vec<Project> = Vec::new();
    for mut project in projects {
        while let Some(at) =
            merged.iter().position(|other| spawns(&project, other) || spawns(other, &project))
        {
            project.absorb(merged.remove(at));
        }
        merged.push(project);
    }
    merged
}

/// Gives the first project the tools that no flow lists, or makes one for them and the tenants.
fn add_unused(catalog: &mut Catalog, all: Entries) {
    if catalog.projects.is_empty() {
        catalog.projects.push(empty_project("default", &all));
    }
    for (name, tool) in all.tools {
        if !catalog.projects.iter().any(|project| project.entries.tools.contains_key(&name)) {
            catalog.projects[0].entries.tools.insert(name, tool);
        }
    }
}
