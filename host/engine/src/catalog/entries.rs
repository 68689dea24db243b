//! What one manifest deploys: its flows, tools, tenants, schedules, webhooks, projections, views and limits.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::{Attributes, Failure, Fingerprint, Json, Millis};
use loom_manifest::{
    FlowSpec, Guard, Guards, Limits, ScheduleSpec, Schema, TenantSpec, ToolSpec, WebhookSpec, view::ViewSpec,
};
use serde::{Deserialize, Serialize};

use super::{Projection, subject::value_at};
use crate::guest::{Export, Interface};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Entries {
    pub(crate) flows: BTreeMap<String, Flow>,
    pub(crate) tools: BTreeMap<String, Tool>,
    /// The built-in flow `loom.agent`. It is set once any flow has listed it as a child.
    pub(crate) agent: Option<Flow>,
    pub(crate) tenants: BTreeMap<String, TenantSpec>,
    pub(crate) schedules: BTreeMap<String, Schedule>,
    pub(crate) webhooks: BTreeMap<String, WebhookSpec>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) projections: BTreeMap<String, Projection>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) views: BTreeMap<String, Arc<ViewSpec>>,
    pub(crate) limits: Limits,
}

/// An entry that two manifests both declare.
pub(super) struct SharedName<'a> {
    /// The word for the kind of entry, such as `flow`.
    pub(super) kind: &'static str,
    pub(super) name: &'a str,
}

impl Entries {
    /// The first flow, schedule, webhook, projection or view that `other` has too. Callers use the names of those
    /// entries, so two projects cannot have the same one.
    pub(super) fn first_shared_name(&self, other: &Self) -> Option<SharedName<'_>> {
        fn first_shared<'a, T>(
            kind: &'static str,
            own: &'a BTreeMap<String, T>,
            other: &BTreeMap<String, T>,
        ) -> Option<SharedName<'a>> {
            let name = own.keys().find(|name| other.contains_key(*name))?;
            Some(SharedName { kind, name })
        }
        first_shared("flow", &self.flows, &other.flows)
            .or_else(|| first_shared("schedule", &self.schedules, &other.schedules))
            .or_else(|| first_shared("webhook", &self.webhooks, &other.webhooks))
            .or_else(|| first_shared("projection", &self.projections, &other.projections))
            .or_else(|| first_shared("view", &self.views, &other.views))
    }

    /// Each entry as JSON that can be compared, under a label such as `flow order`.
    pub(super) fn json_by_label(&self) -> BTreeMap<String, Json> {
        fn labelled(kind: &str, name: &str, entry: &impl Serialize) -> (String, Json) {
            (format!("{kind} {name}"), Json::of(entry))
        }
        let mut all = BTreeMap::new();
        all.extend(self.flows.iter().map(|(name, flow)| labelled("flow", name, flow)));
        all.extend(self.tools.iter().map(|(name, tool)| labelled("tool", name, tool)));
        all.extend(self.tenants.iter().map(|(name, tenant)| labelled("tenant", name, tenant)));
        all.extend(self.schedules.iter().map(|(name, schedule)| labelled("schedule", name, &schedule.spec)));
        all.extend(self.webhooks.iter().map(|(name, webhook)| labelled("webhook", name, webhook)));
        all.extend(
            self.projections.iter().map(|(name, projection)| labelled("projection", name, projection)),
        );
        all.extend(self.views.iter().map(|(name, view)| labelled("view", name, view)));
        if self.limits != Limits::default() {
            all.insert("limits".into(), Json::of(&self.limits));
        }
        all
    }

    /// Adds the entries of `other`, and takes its limits.
    pub(super) fn extend(&mut self, other: Self) {
        self.flows.extend(other.flows);
        self.tools.extend(other.tools);
        self.agent = other.agent.or(self.agent.take());
        self.tenants.extend(other.tenants);
        self.schedules.extend(other.schedules);
        self.webhooks.extend(other.webhooks);
        self.projections.extend(other.projections);
        self.views.extend(other.views);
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
    #[serde(default, skip_serializing_if = "Interface::is_empty")]
    pub(crate) interface: Arc<Interface>,
    /// The entry that governs the flow. The flow of a bare file has none.
    pub(crate) entry: Option<FlowEntry>,
    /// The flows in the same manifest that come from the same component, including this flow. It may spawn
    /// them without listing them in `children`, so they are never taken from another deployment.
    pub(crate) siblings: Vec<String>,
}

/// A `[flows.NAME]` table. It is stored as the array `[name, spec]`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredFlowEntry", into = "StoredFlowEntry")]
pub(crate) struct FlowEntry {
    pub(crate) name: Arc<str>,
    pub(crate) spec: Arc<FlowSpec>,
}

type StoredFlowEntry = (Arc<str>, Arc<FlowSpec>);

impl From<StoredFlowEntry> for FlowEntry {
    fn from((name, spec): StoredFlowEntry) -> Self {
        Self { name, spec }
    }
}

impl From<FlowEntry> for StoredFlowEntry {
    fn from(entry: FlowEntry) -> Self {
        (entry.name, entry.spec)
    }
}

impl Flow {
    /// The settings in the flow's entry. The flow of a bare file has none.
    pub fn spec(&self) -> Option<&FlowSpec> {
        self.entry.as_ref().map(|entry| &*entry.spec)
    }

    pub(crate) fn entry_name(&self) -> Option<&Arc<str>> {
        self.entry.as_ref().map(|entry| &entry.name)
    }

    /// The dotted path of the input's field that names an execution's subject, if the entry sets one.
    pub(super) fn subject_path(&self) -> Option<&str> {
        self.spec()?.subject.as_deref()
    }

    /// Checks `input` against the flow's schema. The error calls the flow `name`.
    pub(crate) fn check_input(&self, name: &str, input: &Json) -> Result<(), String> {
        let Some(schema) = &self.input_schema else { return Ok(()) };
        schema.check_discreetly(&format!("the input of `{name}`"), input)
    }

    pub(crate) fn is_entity(&self) -> bool {
        self.interface.entity.is_some()
    }

    /// The attributes that the flow's entry takes from `input`. A field that the input lacks gives none.
    pub(crate) fn attributes_of(&self, input: &Json) -> Result<Attributes, String> {
        let mut attributes = Attributes::default();
        for (name, path) in self.spec().iter().flat_map(|spec| &spec.attributes) {
            if let Some(value) = value_at(input, path) {
                attributes.set(name, &value).map_err(|why| format!("at `{path}` in the input, {why}"))?;
            }
        }
        Ok(attributes)
    }
}

/// A deployed schedule.
#[derive(Clone, Serialize, Deserialize)]
pub struct Schedule {
    /// The schedule's entry.
    pub spec: ScheduleSpec,
    /// When the schedule's `cron` or time zone last changed. No occurrence from before this time is run.
    pub since: Millis,
}

/// A tool that can be called.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tool {
    /// The component that runs the tool. A tool that has none is run by the provider of its kind.
    pub(crate) module: Option<Fingerprint>,
    /// The description in the manifest or, if there is none, in the component.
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

    /// Checks an event or a failure against the output's deny patterns. If the tool has no patterns, this
    /// does not serialise `value`.
    pub(crate) fn check_deny_patterns(&self, what: &str, value: &impl Serialize) -> Result<(), Failure> {
        if self.spec.output.deny.is_empty() {
            return Ok(());
        }
        self.guards.output.check_patterns(what, &Json::of(value))
    }
}
