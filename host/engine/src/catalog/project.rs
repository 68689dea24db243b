//! A project: what its manifest deploys, and what its executions still need of earlier manifests.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loom_journal::{Fingerprint, Millis, payload::Start};
use loom_manifest::{Connections, FlowSpec, SQL, Source, TenantSpec, removed_statements};
use serde::{Deserialize, Serialize};

use super::{Entries, Flow, Tool};

/// What one manifest has deployed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    /// Its name when it was first deployed, `@` and the version of that deployment. Executions hold this.
    pub(crate) id: Arc<str>,
    /// The ids of the projects that have been merged into it.
    pub(crate) former_ids: BTreeSet<Arc<str>>,
    pub(crate) name: String,
    /// Whether its manifest gives the name.
    pub(crate) is_named: bool,
    /// Where its manifest was last deployed from.
    pub(crate) source: Option<Source>,
    /// Whether only `loom run` has ever deployed it.
    pub(crate) is_trial: bool,
    /// Whether it is as format 1 stored it, and has not been deployed since.
    pub(crate) is_of_format_1: bool,
    /// Whether a damaged deployment may have changed it. Nothing of it runs until it is deployed again.
    pub is_unconfirmed: bool,
    pub(crate) entries: Entries,
    pub(crate) removed: Removed,
}

/// The entries that have left a project's manifest. Only executions from before that can use them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Removed {
    pub(crate) flows: BTreeMap<String, Kept<Flow>>,
    pub(crate) tools: BTreeMap<String, Kept<Tool>>,
    pub(crate) tenants: BTreeMap<String, TenantSpec>,
    /// For each deployment that deleted statements of `loom.sql`, its connections with only those statements.
    pub(crate) statements: Vec<Kept<Connections>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Kept<T> {
    pub(crate) entry: T,
    /// The version of the deployment that removed it.
    removed_in: u64,
    /// The flows that listed it then, each with its `sql`.
    listed_by: BTreeMap<String, Vec<String>>,
}

impl<T> Kept<T> {
    /// Whether the execution that began with `start` is older than the removal.
    pub(crate) fn was_there_for(&self, start: &Start) -> bool {
        start.project.as_ref().is_none_or(|membership| membership.deployment < self.removed_in)
    }

    /// If that execution could call this before the removal, the `sql` that its flow had.
    pub(crate) fn granted_to(&self, start: &Start) -> Option<&[String]> {
        let sql = self.listed_by.get(start.entry.as_deref()?)?;
        self.was_there_for(start).then_some(sql)
    }
}

impl Project {
    pub(crate) fn new(name: &str, version: u64) -> Self {
        Self { id: format!("{name}@{version}").into(), name: name.into(), ..Self::default() }
    }

    pub(crate) fn has_id(&self, id: &str) -> bool {
        *self.id == *id || self.former_ids.contains(id)
    }

    /// Whether it has anything that can be started or called. Otherwise it is kept only for its executions.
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

    /// Every flow, those that have been removed too.
    pub fn flows(&self) -> impl Iterator<Item = (&String, &Flow)> {
        self.entries.flows.iter().chain(self.removed.flows.iter().map(|(name, kept)| (name, &kept.entry)))
    }

    /// Every tool, those that have been removed too.
    pub(crate) fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.entries.tools.values().chain(self.removed.tools.values().map(|kept| &kept.entry))
    }

    pub(crate) fn modules(&self) -> impl Iterator<Item = &Fingerprint> {
        let flows = self.flows().map(|(_, flow)| flow).chain(&self.entries.agent);
        flows.map(|flow| &flow.module).chain(self.tools().filter_map(|tool| tool.module.as_ref()))
    }

    /// Takes over the entries and the executions of `other`.
    pub(crate) fn absorb(&mut self, other: Self) {
        self.former_ids.extend(other.former_ids);
        self.former_ids.insert(other.id);
        self.is_trial &= other.is_trial;
        self.entries.extend(other.entries);
        self.removed.flows.extend(other.removed.flows);
        self.removed.tools.extend(other.removed.tools);
        self.removed.tenants.extend(other.removed.tenants);
        self.removed.statements.extend(other.removed.statements);
    }

    /// Replaces every entry, in the deployment `version`.
    pub(crate) fn replace(&mut self, mut new: Entries, version: u64, now: Millis) {
        for (name, schedule) in &mut new.schedules {
            let old = self.entries.schedules.get(name).filter(|old| {
                old.spec.cron == schedule.spec.cron && old.spec.time_zone == schedule.spec.time_zone
            });
            schedule.since = old.map_or(now, |old| old.since);
        }
        new.agent = new.agent.or(self.entries.agent.take());
        let flows = self.leaving(&self.entries.flows, &new.flows, version, |spec| &spec.children);
        let tools = self.leaving(&self.entries.tools, &new.tools, version, |spec| &spec.tools);
        self.removed.statements.extend(self.leaving_statements(&new, version));
        self.removed.flows.extend(flows);
        self.removed.tools.extend(tools);
        self.removed.tenants.extend(self.entries.tenants.clone());
        self.removed.flows.retain(|name, _| !new.flows.contains_key(name));
        self.removed.tools.retain(|name, _| !new.tools.contains_key(name));
        self.removed.tenants.retain(|name, _| !new.tenants.contains_key(name));
        self.entries = new;
    }

    /// Removes every entry. Its executions keep its limits.
    pub(crate) fn empty(&mut self, version: u64) {
        self.replace(Entries { limits: self.entries.limits, ..Entries::default() }, version, 0);
        self.source = None;
    }

    /// The entries of `old` that `new` lacks. `list` gives the list in which a flow would name one.
    fn leaving<T: Clone>(
        &self,
        old: &BTreeMap<String, T>,
        new: &BTreeMap<String, T>,
        version: u64,
        list: fn(&FlowSpec) -> &Vec<String>,
    ) -> Vec<(String, Kept<T>)> {
        let leaving = old.iter().filter(|(name, _)| !new.contains_key(*name));
        leaving.map(|(name, entry)| (name.clone(), self.keep(name, entry.clone(), version, list))).collect()
    }

    /// The statements that `new` lacks, if it still has `loom.sql`. Otherwise that whole tool is kept.
    fn leaving_statements(&self, new: &Entries, version: u64) -> Option<Kept<Connections>> {
        let old = self.entries.tools.get(SQL)?.spec.kind.connections()?;
        let leaving = removed_statements(old, new.tools.get(SQL)?.spec.kind.connections()?);
        (!leaving.is_empty()).then(|| self.keep(SQL, leaving, version, |spec| &spec.tools))
    }

    fn keep<T>(&self, name: &str, entry: T, version: u64, list: fn(&FlowSpec) -> &Vec<String>) -> Kept<T> {
        let specs = self.flows().filter_map(|(caller, flow)| Some((caller, flow.spec()?)));
        let callers = specs.filter(|(_, spec)| list(spec).iter().any(|listed| listed == name));
        let listed_by = callers.map(|(caller, spec)| (caller.clone(), spec.sql.clone())).collect();
        Kept { entry, removed_in: version, listed_by }
    }
}
