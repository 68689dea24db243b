//! A project: the entries of its latest manifest, and the removed entries that its older executions still use.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loom_journal::{Fingerprint, Millis, payload::Start};
use loom_manifest::{Connections, FlowSpec, Source, TenantSpec};
use serde::{Deserialize, Serialize};

use super::{Entries, Flow, Tool, sql_grants};

/// What one manifest has deployed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    /// `NAME@VERSION`, from the project's first deployment. Executions record this id, so it never changes.
    pub(crate) id: Arc<str>,
    /// The ids of the projects that have been merged into this one.
    pub(crate) former_ids: BTreeSet<Arc<str>>,
    pub(crate) name: String,
    /// True if the manifest sets `name`.
    pub(crate) is_named: bool,
    /// Where the manifest was last deployed from.
    pub(crate) source: Option<Source>,
    /// True if only `loom run` has ever deployed the project.
    #[serde(rename = "isTrial")]
    pub(crate) is_run_only: bool,
    /// True if the project was converted from format 1, and has not been deployed since.
    pub(crate) is_of_format_1: bool,
    /// True if a damaged deployment may have changed the project. Nothing in the project runs until an operator
    /// deploys it again or rolls back.
    pub is_unconfirmed: bool,
    pub(crate) entries: Entries,
    pub(crate) removed: RemovedEntries,
}

/// The entries that were deleted from a project's manifest. Only executions that began earlier can use them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct RemovedEntries {
    pub(super) flows: BTreeMap<String, RemovedEntry<Flow>>,
    tools: BTreeMap<String, RemovedEntry<Tool>>,
    pub(super) tenants: BTreeMap<String, TenantSpec>,
    /// One item for each deployment that deleted SQL statements. Its connections have only those statements.
    pub(super) statements: Vec<RemovedEntry<Connections>>,
}

/// The last version of a removed entry, with a record of who was allowed to use it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RemovedEntry<T> {
    pub(super) entry: T,
    /// The version of the deployment that removed the entry.
    removed_in: u64,
    /// The flows that listed the entry at that time, each with its `sql` list.
    listed_by: BTreeMap<String, Vec<String>>,
}

/// A tool that a flow's entry lists, with that entry's `sql` list.
pub(super) struct ListedTool<'a> {
    pub(super) tool: &'a Tool,
    pub(super) sql: &'a [String],
}

/// Selects the list in which a flow's entry names one kind of entry: `tools` or `children`.
type ListSelector = fn(&FlowSpec) -> &Vec<String>;

impl<T> RemovedEntry<T> {
    /// True if the execution belongs to a deployment from before the removal.
    fn existed_for(&self, start: &Start) -> bool {
        start.project.as_ref().is_none_or(|membership| membership.deployment < self.removed_in)
    }

    /// If the execution may still use the entry, returns the `sql` list that its flow had at the removal.
    pub(super) fn grant_for(&self, start: &Start) -> Option<&[String]> {
        let sql = self.listed_by.get(start.entry.as_deref()?)?;
        self.existed_for(start).then_some(sql)
    }
}

impl Project {
    pub(crate) fn new(name: &str, version: u64) -> Self {
        Self { id: format!("{name}@{version}").into(), name: name.into(), ..Self::default() }
    }

    pub(super) fn has_id(&self, id: &str) -> bool {
        *self.id == *id || self.former_ids.contains(id)
    }

    /// True if the project has a flow, a tool or a tenant. Otherwise it is kept only for its executions.
    pub(crate) fn is_deployed(&self) -> bool {
        !self.entries.flows.is_empty() || !self.entries.tools.is_empty() || !self.entries.tenants.is_empty()
    }

    /// The flow `name`, even if it has been removed.
    pub fn flow(&self, name: &str) -> Option<&Flow> {
        self.entries.flows.get(name).or_else(|| Some(&self.removed.flows.get(name)?.entry))
    }

    /// The tool `name`, even if it has been removed.
    pub(crate) fn tool(&self, name: &str) -> Option<&Tool> {
        self.entries.tools.get(name).or_else(|| Some(&self.removed.tools.get(name)?.entry))
    }

    pub(crate) fn has_removed_tenant(&self, name: &str) -> bool {
        self.removed.tenants.contains_key(name)
    }

    /// Every flow with its name, including the removed flows.
    pub fn flows(&self) -> impl Iterator<Item = (&String, &Flow)> {
        let removed = self.removed.flows.iter().map(|(name, removed)| (name, &removed.entry));
        self.entries.flows.iter().chain(removed)
    }

    /// Every tool, including the removed tools.
    pub(super) fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.entries.tools.values().chain(self.removed.tools.values().map(|removed| &removed.entry))
    }

    pub(super) fn modules(&self) -> impl Iterator<Item = &Fingerprint> {
        let flows = self.flows().map(|(_, flow)| flow).chain(&self.entries.agent);
        let flow_modules = flows.map(|flow| &flow.module);
        let projection_modules = self.entries.projections.values().map(|projection| &projection.module);
        flow_modules.chain(projection_modules).chain(self.tools().filter_map(|tool| tool.module.as_ref()))
    }

    /// The flow `name`, unless it had already been removed in the deployment that the execution belongs to.
    pub(super) fn flow_visible_to(&self, start: &Start, name: &str) -> Option<&Flow> {
        if let Some(flow) = self.entries.flows.get(name) {
            return Some(flow);
        }
        let removed = self.removed.flows.get(name)?;
        removed.existed_for(start).then_some(&removed.entry)
    }

    /// True if the execution's entry lists the child `name`, or did so when that flow was removed.
    pub(super) fn lists_child(&self, start: &Start, name: &str) -> bool {
        self.spec_of(start).is_some_and(|spec| spec.children.iter().any(|listed| listed == name))
            || self.removed.flows.get(name).is_some_and(|removed| removed.grant_for(start).is_some())
    }

    /// The tool `name`, if the execution's entry lists it, or did so when the tool was removed.
    pub(super) fn listed_tool(&self, start: &Start, name: &str) -> Option<ListedTool<'_>> {
        let Some(tool) = self.entries.tools.get(name) else {
            let removed = self.removed.tools.get(name)?;
            return Some(ListedTool { tool: &removed.entry, sql: removed.grant_for(start)? });
        };
        let spec = self.spec_of(start)?;
        spec.tools.iter().any(|listed| listed == name).then_some(ListedTool { tool, sql: &spec.sql })
    }

    fn spec_of(&self, start: &Start) -> Option<&FlowSpec> {
        self.flow(start.entry.as_deref()?)?.spec()
    }

    /// The entries that this project had among the `projects` of an earlier catalog. They may be spread over
    /// several projects that have since been merged.
    pub(super) fn entries_among(&self, projects: &[Self]) -> Entries {
        let mut entries = Entries::default();
        for earlier in projects.iter().filter(|earlier| self.has_id(&earlier.id)) {
            entries.extend(earlier.entries.clone());
        }
        entries
    }

    /// Takes over the entries and the executions of `other`.
    pub(super) fn merge(&mut self, other: Self) {
        self.former_ids.extend(other.former_ids);
        self.former_ids.insert(other.id);
        self.is_run_only &= other.is_run_only;
        self.entries.extend(other.entries);
        self.removed.flows.extend(other.removed.flows);
        self.removed.tools.extend(other.removed.tools);
        self.removed.tenants.extend(other.removed.tenants);
        self.removed.statements.extend(other.removed.statements);
    }

    /// Replaces every entry, as part of the deployment `version`. What `new` lacks moves to `removed`.
    pub(super) fn replace_entries(&mut self, mut new: Entries, version: u64, now: Millis) {
        for (name, schedule) in &mut new.schedules {
            let spec = &schedule.spec;
            schedule.since = match self.entries.schedules.get(name) {
                Some(old) if old.spec.cron == spec.cron && old.spec.time_zone == spec.time_zone => old.since,
                _ => now,
            };
        }
        new.agent = new.agent.or(self.entries.agent.take());

        let flows = self.missing_entries(&self.entries.flows, &new.flows, version, |spec| &spec.children);
        let tools = self.missing_entries(&self.entries.tools, &new.tools, version, |spec| &spec.tools);
        let statements = sql_grants::statements_missing_from(self, &new, version);
        self.removed.flows.extend(flows);
        self.removed.tools.extend(tools);
        self.removed.statements.extend(statements);
        self.removed.tenants.extend(self.entries.tenants.clone());

        // An entry that `new` declares does not count as removed, even if an earlier deployment removed it.
        self.removed.flows.retain(|name, _| !new.flows.contains_key(name));
        self.removed.tools.retain(|name, _| !new.tools.contains_key(name));
        self.removed.tenants.retain(|name, _| !new.tenants.contains_key(name));
        self.entries = new;
    }

    /// Removes every entry, as part of the deployment `version`. The limits stay, for the open executions.
    pub(super) fn remove_all_entries(&mut self, version: u64) {
        self.replace_entries(Entries { limits: self.entries.limits, ..Entries::default() }, version, 0);
        self.source = None;
    }

    /// A record of the removal of each entry that `old` has and `new` lacks.
    fn missing_entries<T: Clone>(
        &self,
        old: &BTreeMap<String, T>,
        new: &BTreeMap<String, T>,
        version: u64,
        list: ListSelector,
    ) -> BTreeMap<String, RemovedEntry<T>> {
        let mut missing = BTreeMap::new();
        for (name, entry) in old {
            if !new.contains_key(name) {
                missing.insert(name.clone(), self.record_removal(name, entry.clone(), version, list));
            }
        }
        missing
    }

    /// Builds the record of the removal of the entry `name`, with the flows that have `name` in their `list`.
    pub(super) fn record_removal<T>(
        &self,
        name: &str,
        entry: T,
        version: u64,
        list: ListSelector,
    ) -> RemovedEntry<T> {
        let mut listed_by = BTreeMap::new();
        for (flow_name, flow) in self.flows() {
            if let Some(spec) = flow.spec()
                && list(spec).iter().any(|listed| listed == name)
            {
                listed_by.insert(flow_name.clone(), spec.sql.clone());
            }
        }
        RemovedEntry { entry, removed_in: version, listed_by }
    }
}
