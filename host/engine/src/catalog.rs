//! Everything deployed in a data folder, and what it lets an execution call.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loom_journal::{Failure, Fingerprint, Json, State, code, payload::Start};
use serde::{Deserialize, Serialize};

use crate::{
    Error, Limits, Result,
    error::suggest,
    guards::Guard,
    guest::{Allowance, Role},
    manifest::{AGENT, FlowSpec, MENU, TenantSpec, ToolSpec, Upgrade, WebhookSpec},
    modules::{Export, Loaded},
    schedules::Schedule,
    schema::Schema,
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Catalog {
    #[serde(skip)]
    pub(crate) version: u64,
    pub(crate) flows: BTreeMap<String, Flow>,
    pub(crate) tools: BTreeMap<String, Tool>,
    /// `loom.agent`, once some flow may spawn it.
    pub(crate) agent: Option<Flow>,
    pub(crate) tenants: BTreeMap<String, TenantSpec>,
    pub(crate) schedules: BTreeMap<String, Schedule>,
    pub(crate) webhooks: BTreeMap<String, WebhookSpec>,
    pub(crate) limits: Limits,
    pub(crate) pauses: Pauses,
    /// The version that a rollback goes back to, or 0.
    pub(crate) previous: u64,
}

/// What `loom pause` holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Pauses {
    /// Everything.
    pub all: bool,
    /// These flows.
    pub flows: BTreeSet<String>,
    /// These tools.
    pub tools: BTreeSet<String>,
}

impl Pauses {
    pub(crate) fn holds(&self, state: &State) -> bool {
        self.all
            || [&state.flow].into_iter().chain(&state.start.entry).any(|name| self.flows.contains(&**name))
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
    ("loom.sql", Code::Sql),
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

    pub(crate) fn check_input(&self, input: &Json) -> std::result::Result<(), Failure> {
        self.guards[0].check("the step's input", input)
    }

    pub(crate) fn check_output(&self, output: &Json) -> std::result::Result<(), Failure> {
        self.guards[1].check("the step's output", output)
    }

    /// Holds an event or a failure to the output's deny patterns. Without any, nothing is serialised.
    pub(crate) fn check_aside(&self, what: &str, value: &impl Serialize) -> std::result::Result<(), Failure> {
        if self.spec.deny_output.is_empty() {
            return Ok(());
        }
        self.guards[1].check_patterns(what, &Json::of(value))
    }
}

impl Flow {
    pub(crate) fn check_input(&self, name: &str, input: &Json) -> std::result::Result<(), String> {
        let what = format!("the input of `{name}`");
        let check = |schema: &Schema| match schema.sensitive() {
            [] => schema.check(&what, input),
            _ => schema.check_quietly(&what, input),
        };
        self.input_schema.as_ref().map_or(Ok(()), check)
    }
}

fn denied(message: String) -> Failure {
    Failure::permanent(code::DENIED, message)
}

impl Catalog {
    pub(crate) fn flow(&self, name: &str) -> Result<&Flow> {
        self.flows.get(name).ok_or_else(|| {
            Error::NotFound(if self.flows.is_empty() {
                format!(
                    "there is no flow `{name}`, as nothing is deployed; `loom deploy` registers a loom.toml"
                )
            } else {
                format!("there is no flow `{name}`; {}", suggest(name, self.flows.keys()))
            })
        })
    }

    /// A misspelt tenant would escape its budget.
    pub(crate) fn check_tenant(&self, tenant: Option<&str>) -> Result<()> {
        match tenant.filter(|name| !self.tenants.contains_key(*name)) {
            Some(name) => Err(Error::NotFound(format!("there is no [tenants.{name}]; add it to loom.toml"))),
            None => Ok(()),
        }
    }

    pub(crate) fn modules(&self) -> impl Iterator<Item = &Fingerprint> {
        let tools = self
            .tools
            .values()
            .filter_map(|tool| if let Code::Module(it) = &tool.code { Some(it) } else { None });
        self.flows.values().chain(&self.agent).map(|flow| &flow.module).chain(tools)
    }

    /// The flow whose entry governs an execution, as it is deployed now.
    fn governor(&self, start: &Start) -> Option<&Flow> {
        self.flows.get(start.entry.as_deref()?)
    }

    /// That entry.
    pub(crate) fn spec(&self, start: &Start) -> Option<&FlowSpec> {
        self.governor(start)?.entry.as_ref().map(|(_, spec)| &**spec)
    }

    pub(crate) fn allowance(&self, start: &Start) -> Allowance {
        let memory = self.spec(start).and_then(|spec| spec.memory).unwrap_or(self.limits.memory);
        Allowance { memory, cpu: self.limits.cpu }
    }

    /// The module that an execution's successor, or a child from its own component, runs.
    pub(crate) fn next_module(&self, state: &State) -> Fingerprint {
        let upgrades = self.spec(&state.start).is_some_and(|spec| spec.upgrade == Upgrade::OnContinue);
        self.governor(&state.start).filter(|_| upgrades).map_or(&state.module, |flow| &flow.module).clone()
    }

    /// The tool `name`, if an execution that began with `start` and runs `own` may call it.
    /// `own` is needed only when there is no entry.
    pub(crate) fn tool(
        &self,
        start: &Start,
        own: Option<&Loaded>,
        name: &str,
    ) -> std::result::Result<Tool, Failure> {
        // The menu tells only of what is granted, and a server's entry only describes its tools.
        let server_of = |tool| self.tools.get(tool)?.spec.server(tool);
        let covers =
            |granted| name == granted || server_of(name) == Some(granted) || server_of(granted) == Some(name);
        if name != MENU && start.grants.as_ref().is_some_and(|grants| !grants.iter().any(|it| covers(it))) {
            return Err(denied(format!(
                "the tool `{name}` is not in the `grants` that this child was given"
            )));
        }
        if let Some(own) = own {
            return match own.export(Role::Tool, name) {
                Some(export) => Ok(Tool::new(
                    Code::Module(own.fingerprint.clone()),
                    name,
                    ToolSpec::default(),
                    Some(export),
                )),
                None => Err(denied(format!(
                    "a file run with no manifest may call only the tools that it exports, and `{name}` is not one; {}",
                    suggest(name, own.names(Role::Tool))
                ))),
            };
        }
        let listed = self.spec(start).is_some_and(|spec| spec.tools.iter().any(|listed| listed == name));
        self.tools.get(name).filter(|_| listed).cloned().ok_or_else(|| {
            let entry = start.entry.as_deref().unwrap_or_default();
            denied(format!(
                "the tool `{name}` is not allowed; add it to `tools` under [flows.{entry}] in loom.toml"
            ))
        })
    }

    /// The flow `name`, if the execution `parent`, which runs `own`, may spawn it.
    pub(crate) fn child(
        &self,
        parent: &State,
        own: &Loaded,
        name: &str,
    ) -> std::result::Result<Flow, Failure> {
        let (governor, spec) = (self.governor(&parent.start), self.spec(&parent.start));
        let is_listed = spec.is_some_and(|spec| spec.children.iter().any(|listed| listed == name));
        if let Some(agent) = self.agent.as_ref().filter(|_| name == AGENT && is_listed) {
            return Ok(Flow { entry: governor.and_then(|flow| flow.entry.clone()), ..agent.clone() });
        }
        let declared = self.flows.get(name).filter(|flow| spec.is_some() && flow.entry.is_some());
        let sibling = declared.filter(|flow| {
            governor.is_some_and(|it| it.module == flow.module && it.siblings.iter().any(|it| it == name))
        });
        if let Some(flow) = declared
            && sibling.is_none()
            && is_listed
        {
            return Ok(flow.clone());
        }
        let export = sibling.map_or(name, |flow| &flow.export);
        if let Some(pinned) = own.export(Role::Flow, export) {
            return Ok(Flow {
                module: self.next_module(parent),
                export: export.into(),
                description: None,
                input_schema: pinned.input_schema.clone(),
                output_schema: pinned.output_schema.clone(),
                siblings: Vec::new(),
                entry: sibling.or(governor).and_then(|flow| flow.entry.clone()),
            });
        }
        Err(denied(match &parent.start.entry {
            Some(entry) => format!(
                "the flow `{name}` is not in this component; add it to `children` under [flows.{entry}] in loom.toml"
            ),
            None => format!(
                "the flow `{name}` is not in this component; {}",
                suggest(name, own.names(Role::Flow))
            ),
        }))
    }
}
