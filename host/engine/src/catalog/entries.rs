//! What one manifest deploys: its flows, tools, tenants, schedules, webhooks and limits.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::{Failure, Fingerprint, Json, Millis};
use loom_manifest::{
    FlowSpec, Guard, Guards, Limits, ScheduleSpec, Schema, TenantSpec, ToolSpec, WebhookSpec,
};
use serde::{Deserialize, Serialize};

use crate::guest::Export;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Entries {
    pub(crate) flows: BTreeMap<String, Flow>,
    pub(crate) tools: BTreeMap<String, Tool>,
    /// `loom.agent`, once some flow may spawn it.
    pub(crate) agent: Option<Flow>,
    pub(crate) tenants: BTreeMap<String, TenantSpec>,
    pub(crate) schedules: BTreeMap<String, Schedule>,
    pub(crate) webhooks: BTreeMap<String, WebhookSpec>,
    pub(crate) limits: Limits,
}

impl Entries {
    /// The kind and name of each entry that callers name, and that two projects therefore cannot both have.
    pub(crate) fn shared_names(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let flows = self.flows.keys().map(|name| ("flow", name));
        let schedules = self.schedules.keys().map(|name| ("schedule", name));
        let webhooks = self.webhooks.keys().map(|name| ("webhook", name));
        flows.chain(schedules).chain(webhooks)
    }

    /// The first flow, schedule or webhook that `other` has too.
    pub(crate) fn name_in_common(&self, other: &Self) -> Option<(&'static str, &String)> {
        self.shared_names().find(|(kind, name)| match *kind {
            "flow" => other.flows.contains_key(*name),
            "schedule" => other.schedules.contains_key(*name),
            _ => other.webhooks.contains_key(*name),
        })
    }

    /// Each entry as text that can be compared, under a label such as `flow order`.
    pub(crate) fn texts(&self) -> BTreeMap<String, Json> {
        fn label<T: Serialize>(kind: &str, (name, entry): (&String, &T)) -> (String, Json) {
            (format!("{kind} {name}"), Json::of(entry))
        }
        let mut texts = BTreeMap::new();
        texts.extend(self.flows.iter().map(|entry| label("flow", entry)));
        texts.extend(self.tools.iter().map(|entry| label("tool", entry)));
        texts.extend(self.tenants.iter().map(|entry| label("tenant", entry)));
        texts.extend(self.schedules.iter().map(|(name, it)| label("schedule", (name, &it.spec))));
        texts.extend(self.webhooks.iter().map(|entry| label("webhook", entry)));
        if self.limits != Limits::default() {
            texts.insert("limits".into(), Json::of(&self.limits));
        }
        texts
    }

    /// Adds the entries of `other`, whose limits then apply.
    pub(crate) fn extend(&mut self, other: Self) {
        self.flows.extend(other.flows);
        self.tools.extend(other.tools);
        self.agent = other.agent.or(self.agent.take());
        self.tenants.extend(other.tenants);
        self.schedules.extend(other.schedules);
        self.webhooks.extend(other.webhooks);
        self.limits = other.limits;
    }
}

/// A flow that can be started.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Flow {
    pub(crate) module: Fingerprint,
    pub(crate) export: Arc<str>,
    pub(crate) description: Option<Arc<str>>,
    pub(crate) input_schema: Option<Schema>,
    pub(crate) output_schema: Option<Schema>,
    /// The name and text of the entry that governs it. A file deployed with no manifest has none.
    pub(crate) entry: Option<(Arc<str>, Arc<FlowSpec>)>,
    /// The entries of its own manifest that have its component, its own included. It may spawn
    /// them unlisted, so they are never taken from another deployment.
    pub(crate) siblings: Vec<String>,
}

/// A deployed schedule.
#[derive(Clone, Serialize, Deserialize)]
pub struct Schedule {
    /// The schedule's entry.
    pub spec: ScheduleSpec,
    /// When the schedule's times last changed. No occurrence from before that is run.
    pub since: Millis,
}

/// A tool that can be called.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tool {
    /// The component that runs the tool. A tool that has none is run by the provider of its kind.
    pub(crate) module: Option<Fingerprint>,
    /// What the manifest or else the component says about the tool.
    pub description: Option<Arc<str>>,
    /// The tool's settings.
    pub spec: Arc<ToolSpec>,
    /// The checks on the tool's input and output.
    pub guards: Arc<Guards>,
}

impl Tool {
    /// For a tool in a component, `component` has the module and what that module says about the tool.
    pub(crate) fn new(spec: ToolSpec, component: Option<(&Fingerprint, &Export)>) -> Self {
        let (module, export) = component.unzip();
        let guards = Guards {
            input: Guard::new(&spec.input, export.and_then(|export| export.input_schema.clone())),
            output: Guard::new(&spec.output, export.and_then(|export| export.output_schema.clone())),
        };
        let description = spec.description.as_deref().map(Arc::from).or_else(|| export?.description.clone());
        Self { module: module.cloned(), description, spec: Arc::new(spec), guards: Arc::new(guards) }
    }

    pub(crate) fn check_input(&self, input: &Json) -> Result<(), Failure> {
        self.guards.input.check("the step's input", input)
    }

    pub(crate) fn check_output(&self, output: &Json) -> Result<(), Failure> {
        self.guards.output.check("the step's output", output)
    }

    /// Checks an event or a failure against the output's deny patterns. With no patterns, nothing is serialised.
    pub(crate) fn check_deny_patterns(&self, what: &str, value: &impl Serialize) -> Result<(), Failure> {
        if self.spec.output.deny.is_empty() {
            return Ok(());
        }
        self.guards.output.check_patterns(what, &Json::of(value))
    }
}

impl Flow {
    /// The flow's entry. A flow that was deployed without a manifest has none.
    pub fn spec(&self) -> Option<&FlowSpec> {
        self.entry.as_ref().map(|(_, spec)| &**spec)
    }

    pub(crate) fn check_input(&self, name: &str, input: &Json) -> Result<(), String> {
        let what = format!("the input of `{name}`");
        let check = |schema: &Schema| match schema.sensitive() {
            [] => schema.check(&what, input),
            _ => schema.check_quietly(&what, input),
        };
        self.input_schema.as_ref().map_or(Ok(()), check)
    }
}
