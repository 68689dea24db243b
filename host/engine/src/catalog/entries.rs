//! What one manifest deploys: its flows, tools, tenants, schedules, webhooks and limits.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::{Failure, Fingerprint, Json};
use serde::{Deserialize, Serialize};

use crate::{
    Limits,
    guards::Guard,
    manifest::{FlowSpec, MENU, SQL, TenantSpec, ToolSpec, WebhookSpec},
    modules::Export,
    schedules::Schedule,
    schema::Schema,
};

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
pub(crate) struct Flow {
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

/// A tool that can be called.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tool {
    pub(crate) code: Code,
    pub(crate) export: Arc<str>,
    pub(crate) description: Option<Arc<str>>,
    pub(crate) spec: Arc<ToolSpec>,
    /// On its input and its output.
    pub(crate) guards: Arc<[Guard; 2]>,
}

/// What runs when a tool is called.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Code {
    Module(Fingerprint),
    Url,
    Sandbox,
    Send,
    Sql,
    State,
    Budget,
    Memory,
    Menu,
}

pub(crate) const BUILT_IN: [(&str, Code); 7] = [
    ("loom.budget", Code::Budget),
    ("loom.memory", Code::Memory),
    (MENU, Code::Menu),
    ("loom.sandbox", Code::Sandbox),
    ("loom.send", Code::Send),
    (SQL, Code::Sql),
    ("loom.state", Code::State),
];

impl Tool {
    /// `described` is what its component says of it.
    pub(crate) fn new(code: Code, export: &str, spec: ToolSpec, described: Option<&Export>) -> Self {
        let guard = |written: &Option<serde_json::Value>, described: Option<Schema>, deny| {
            Guard::new(written.as_ref().map(|schema| Schema::new(Json::of(schema))), described, deny)
        };
        let guards = Arc::new([
            guard(&spec.input_schema, described.and_then(|it| it.input_schema.clone()), &spec.deny_input),
            guard(&spec.output_schema, described.and_then(|it| it.output_schema.clone()), &spec.deny_output),
        ]);
        let description =
            spec.description.as_deref().map(Arc::from).or_else(|| described?.description.clone());
        Self { code, export: export.into(), description, spec: Arc::new(spec), guards }
    }

    pub(crate) fn module(&self) -> Option<&Fingerprint> {
        if let Code::Module(module) = &self.code { Some(module) } else { None }
    }

    pub(crate) fn check_input(&self, input: &Json) -> Result<(), Failure> {
        self.guards[0].check("the step's input", input)
    }

    pub(crate) fn check_output(&self, output: &Json) -> Result<(), Failure> {
        self.guards[1].check("the step's output", output)
    }

    /// Holds an event or a failure to the output's deny patterns. Without any, nothing is serialised.
    pub(crate) fn check_aside(&self, what: &str, value: &impl Serialize) -> Result<(), Failure> {
        if self.spec.deny_output.is_empty() {
            return Ok(());
        }
        self.guards[1].check_patterns(what, &Json::of(value))
    }
}

impl Flow {
    pub(crate) fn spec(&self) -> Option<&FlowSpec> {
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
