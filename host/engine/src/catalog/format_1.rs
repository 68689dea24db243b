//! Reading a deployment of format 1, which merged every manifest into one set of entries.
//!
//! Format 1 did not record which manifest an entry came from. So the flows of each component become one
//! project, with a copy of the tools that they list. When a manifest is next deployed, it takes over the
//! projects with which it shares a flow, schedule or webhook. It leaves the other projects alone.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::Fingerprint;
use loom_manifest::{Guards, Limits, TenantSpec, ToolEntry, ToolSpec, WebhookSpec};
use serde::{Deserialize, de::Error};

use super::{Catalog, Entries, Flow, FlowEntry, Pauses, Project, Schedule, Tool, sql_grants};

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

/// The id under which an execution of format 1 finds the project of its entry. Only these ids start with `#`.
pub(super) fn project_id(entry: &str) -> Arc<str> {
    format!("#{}", entry.replace('@', "%40")).into()
}

pub(super) fn convert(text: &str) -> serde_json::Result<Catalog> {
    let stored: StoredCatalog = serde_json::from_str(text)?;
    let mut all = Entries {
        projections: BTreeMap::new(),
        views: BTreeMap::new(),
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
    let mut projects = BTreeMap::<&str, Project>::new();
    for (name, flow) in &all.flows {
        if flow.entry.is_none() {
            catalog.bare_file_flows.insert(name.clone(), flow.clone());
            continue;
        }
        let project_name = first_sibling(flow, &all).unwrap_or(name);
        let project = projects.entry(project_name).or_insert_with(|| new_project(project_name, &all));
        project.former_ids.insert(project_id(name));
        add_flow(&mut project.entries, name, flow, &all);
    }
    catalog.projects = merge_parents_with_children(projects.into_values());
    if catalog.projects.is_empty() {
        // The tenants and the tools still need a project.
        catalog.projects.push(new_project("default", &all));
    }
    add_unlisted_tools(&mut catalog.projects, all.tools);
    Ok(catalog)
}

/// The first name, in sorted order, among the siblings of `flow` that still have the same module.
fn first_sibling<'a>(flow: &'a Flow, all: &Entries) -> Option<&'a String> {
    let has_same_module = |name: &str| all.flows.get(name).is_some_and(|other| other.module == flow.module);
    flow.siblings.iter().filter(|name| has_same_module(name)).min()
}

/// A project that has only what every project gets: `loom.agent`, the tenants and the limits.
fn new_project(name: &str, all: &Entries) -> Project {
    let entries = Entries {
        agent: all.agent.clone(),
        tenants: all.tenants.clone(),
        limits: all.limits,
        ..Entries::default()
    };
    Project { id: project_id(name), name: name.into(), is_of_format_1: true, entries, ..Project::default() }
}

/// Adds a flow to `entries`, with its tools, schedules and webhooks.
fn add_flow(entries: &mut Entries, name: &str, flow: &Flow, all: &Entries) {
    let mut flow = flow.clone();
    let FlowEntry { spec, .. } = flow.entry.as_mut().expect("the flow came from a manifest");
    sql_grants::grant_as_format_1_did(spec, all);
    for (schedule_name, schedule) in &all.schedules {
        if schedule.spec.flow == name {
            entries.schedules.insert(schedule_name.clone(), schedule.clone());
        }
    }
    let mut tool_names: Vec<&String> = spec.tools.iter().collect();
    for (webhook_name, webhook) in &all.webhooks {
        if webhook.flows.first().is_some_and(|first| first == name) {
            entries.webhooks.insert(webhook_name.clone(), webhook.clone());
            tool_names.push(&webhook.tool);
        }
    }
    for tool_name in tool_names {
        if let Some(tool) = all.tools.get(tool_name) {
            entries.tools.insert(tool_name.clone(), tool.clone());
        }
    }
    entries.flows.insert(name.into(), flow);
}

/// Merges each project with the projects whose flows it lists as children.
///
/// One manifest must have declared both flows, and the parent must still be able to spawn the child.
fn merge_parents_with_children(projects: impl Iterator<Item = Project>) -> Vec<Project> {
    let are_related = |a: &Project, b: &Project| lists_child_from(a, b) || lists_child_from(b, a);
    let mut merged: Vec<Project> = Vec::new();
    for mut project in projects {
        while let Some(index) = merged.iter().position(|other| are_related(&project, other)) {
            project.merge(merged.remove(index));
        }
        merged.push(project);
    }
    merged
}

fn lists_child_from(parent: &Project, other: &Project) -> bool {
    let specs = parent.entries.flows.values().filter_map(Flow::spec);
    specs.flat_map(|spec| &spec.children).any(|child| other.entries.flows.contains_key(child))
}

/// Gives the first project the tools that no project has yet.
fn add_unlisted_tools(projects: &mut [Project], tools: BTreeMap<String, Tool>) {
    for (name, tool) in tools {
        if !projects.iter().any(|project| project.entries.tools.contains_key(&name)) {
            projects[0].entries.tools.insert(name, tool);
        }
    }
}
