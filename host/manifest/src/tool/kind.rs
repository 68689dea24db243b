//! The kinds of tool, and the one place that decides which kind an entry describes.
//!
//! To add a kind, add a variant to [`ToolKind`], and make [`ToolKind::of`] return it. The compiler then points to the
//! three functions here that must cover every kind. `docs/architecture.md` has the whole recipe.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Connections, ToolEntry,
    keys::{ONLY_SQL, check_built_in_keys, check_component_keys, check_url_keys, check_worker_keys},
};
use crate::{AGENTS_MODULE, ModelSpec, Span, suggest, view};

/// The name of the built-in tool that runs SQL.
pub const SQL: &str = "loom.sql";
/// The name of the built-in tool that describes the other tools.
pub const MENU: &str = "loom.menu";
/// The name of the built-in tool that keeps notes.
pub const MEMORY: &str = "loom.memory";

/// A worker's task is lost after this long with no heartbeat, unless its tool sets `heartbeat`.
pub(super) const DEFAULT_HEARTBEAT: Span = Span(60_000);

/// The built-in tools. A flow may use these without a `[tools.NAME]` table.
const BUILT_IN: &[(&str, ToolKind)] = &[
    ("loom.budget", ToolKind::Budget),
    ("loom.call", ToolKind::Call),
    (MEMORY, ToolKind::Memory),
    (MENU, ToolKind::Menu),
    ("loom.publish", ToolKind::Publish),
    ("loom.sandbox", ToolKind::Sandbox),
    ("loom.send", ToolKind::Send),
    (SQL, ToolKind::Sql(Connections::new())),
    ("loom.state", ToolKind::State),
    (view::TOOL, ToolKind::View),
];

/// The names of the built-in tools.
pub fn built_in_tools() -> Vec<&'static str> {
    BUILT_IN.iter().map(|(name, _)| *name).collect()
}

/// What runs when a tool is called, with the settings that only this kind has.
///
/// Deployments store this enum. A release that does not know a variant reads such a deployment as damaged, so a new
/// variant needs a storage format that has not been released.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ToolKind {
    /// A function of the component at this path.
    Component(String),
    /// A call of a model, which the embedded component of agents makes.
    Model(ModelSpec),
    /// A POST of the step's input.
    Url(Endpoint),
    /// A call of one tool of an MCP server.
    McpCall(Endpoint),
    /// Asks an MCP server to describe the tools that have these names.
    McpList(Endpoint, Vec<String>),
    /// A task that one of the user's own processes claims.
    Worker(WorkerSpec),
    /// `loom.call`
    Call,
    /// `loom.publish`
    Publish,
    /// `loom.sql`
    Sql(Connections),
    /// `loom.sandbox`
    Sandbox,
    /// `loom.send`
    Send,
    /// `loom.state`
    State,
    /// `loom.memory`
    Memory,
    /// `loom.budget`
    Budget,
    /// `loom.menu`
    Menu,
    /// `loom.view`
    View,
}

/// How a tool's attempts reach its workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerSpec {
    /// The queue that the workers claim tasks from.
    pub queue: String,
    /// A claimed task is lost after this long with no heartbeat.
    pub heartbeat: Span,
}

/// Where the host sends the requests of a tool that has no component.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    /// The URL. In its query, `${NAME}` stands for a secret.
    pub url: String,
    /// The headers of each request. In their values, `${NAME}` stands for a secret.
    pub headers: BTreeMap<String, String>,
}

impl ToolKind {
    /// Decides the kind of the tool `name`. The entry must come from an [expanded](crate::Manifest::expand) manifest.
    pub(super) fn of(name: &str, entry: &ToolEntry) -> Result<Self, String> {
        if name.starts_with("loom.") {
            return Self::built_in(name, entry);
        }
        if let Some(queue) = entry.worker.clone() {
            let heartbeat = entry.heartbeat.unwrap_or(DEFAULT_HEARTBEAT);
            return Ok(Self::Worker(WorkerSpec { queue, heartbeat }));
        }
        if entry.heartbeat.is_some() {
            return Err("only a tool with a `worker` takes `heartbeat`".into());
        }
        match (&entry.module, &entry.url) {
            (Some(path), None) => {
                Ok(entry.model.clone().map_or_else(|| Self::Component(path.clone()), Self::Model))
            }
            (None, Some(url)) => {
                let endpoint = Endpoint { url: url.clone(), headers: entry.headers.clone() };
                Ok(match (&entry.mcp, &entry.export) {
                    (None, _) => Self::Url(endpoint),
                    (Some(_), Some(_)) => Self::McpCall(endpoint),
                    (Some(tools), None) => Self::McpList(endpoint, tools.clone()),
                })
            }
            _ if !entry.connections.is_empty() => Err(ONLY_SQL.into()),
            _ => {
                Err("a tool needs either a `module` or a `url`, unless it has a `worker` or a `model`".into())
            }
        }
    }

    fn built_in(name: &str, entry: &ToolEntry) -> Result<Self, String> {
        match BUILT_IN.iter().find(|(known, _)| *known == name) {
            Some((_, Self::Sql(_))) => Ok(Self::Sql(entry.connections.clone())),
            Some((_, kind)) => Ok(kind.clone()),
            None => {
                let closest = suggest(name, built_in_tools());
                Err(format!("names that start with `loom.` are reserved for built-in tools; {closest}"))
            }
        }
    }

    /// Refuses the keys of `entry` that a tool of this kind does not take.
    pub(super) fn check_keys(&self, entry: &ToolEntry) -> Result<(), String> {
        match self {
            Self::Component(_) | Self::Model(_) => check_component_keys(entry),
            Self::Url(_) | Self::McpCall(_) | Self::McpList(..) => check_url_keys(entry),
            Self::Worker(worker) => check_worker_keys(worker, entry),
            Self::Sql(_)
            | Self::Call
            | Self::Publish
            | Self::Sandbox
            | Self::Send
            | Self::State
            | Self::Memory
            | Self::Budget
            | Self::Menu
            | Self::View => check_built_in_keys(self, entry),
        }
    }

    /// The path of the component that runs the tool, for the kinds that have one.
    pub fn module(&self) -> Option<&str> {
        match self {
            Self::Component(path) => Some(path),
            Self::Model(_) => Some(AGENTS_MODULE),
            _ => None,
        }
    }

    /// Where the host sends the tool's requests, for the kinds that have a `url`.
    pub fn endpoint(&self) -> Option<&Endpoint> {
        match self {
            Self::Url(endpoint) | Self::McpCall(endpoint) | Self::McpList(endpoint, _) => Some(endpoint),
            _ => None,
        }
    }

    /// The model that the tool calls, if it calls one.
    pub fn model(&self) -> Option<&ModelSpec> {
        match self {
            Self::Model(model) => Some(model),
            _ => None,
        }
    }

    /// How the tool's attempts reach its workers, if it has workers.
    pub fn worker(&self) -> Option<&WorkerSpec> {
        match self {
            Self::Worker(worker) => Some(worker),
            _ => None,
        }
    }

    /// The connections of `loom.sql`.
    pub fn connections(&self) -> Option<&Connections> {
        match self {
            Self::Sql(connections) => Some(connections),
            _ => None,
        }
    }

    /// What a tool of this kind reaches beyond its [`Access`](super::Access), as `loom check` lists it.
    pub fn describe_reach(&self, export: &str) -> Vec<String> {
        let line = match self {
            Self::Component(_) | Self::Sandbox | Self::Budget | Self::Menu => return Vec::new(),
            Self::Sql(connections) => return connections.iter().map(|(name, it)| it.summary(name)).collect(),
            Self::Model(model) => format!("the model {}", model.name),
            Self::Url(endpoint) => format!("POST {}", endpoint.url),
            Self::McpCall(endpoint) => format!("the MCP tool {export} at {}", endpoint.url),
            Self::McpList(endpoint, _) => format!("the list of MCP tools at {}", endpoint.url),
            Self::Worker(worker) => format!(
                "anything: the workers of the queue `{}` run outside the sandbox, with no allowlist",
                worker.queue
            ),
            Self::Call => "the handlers of any execution or entity of its tenant".into(),
            Self::Publish => "the flows that subscribe to the events that it publishes".into(),
            Self::Send => "the inbox of any execution of its tenant".into(),
            Self::State => "its tenant's keyed state".into(),
            Self::View => "the layouts of its flow's views, which end users see".into(),
            Self::Memory => "the notes of its tenant, or of its subject".into(),
        };
        vec![line]
    }

    /// How the engine must treat a tool of this kind.
    pub fn traits(&self) -> KindTraits {
        let harmless = KindTraits::default();
        match self {
            // A component has effects only if its entry grants it `egress` or a writable folder.
            Self::Component(_) => harmless,
            Self::Model(_) => KindTraits { only_reads: true, ..harmless },
            Self::Url(_) | Self::McpCall(_) | Self::McpList(..) | Self::Worker(_) => {
                KindTraits { has_effects: true, ..harmless }
            }
            Self::Sql(_) => KindTraits { has_effects: true, is_idempotent: true, ..harmless },
            Self::Sandbox => KindTraits { enforces_own_timeout: true, ..harmless },
            // These write only to Loom's own store, in the same commit as the step's output.
            Self::Send | Self::Call | Self::Publish | Self::State | Self::Memory | Self::View => harmless,
            Self::Budget | Self::Menu => KindTraits { is_unmetered: true, ..harmless },
        }
    }
}

/// What is true of every tool of one kind, whatever its entry says.
#[derive(Clone, Copy, Default)]
pub struct KindTraits {
    /// An attempt acts on the outside world. Without this, the engine may run an attempt before its commit, repeat
    /// it after a crash, and run it in `loom test`.
    pub has_effects: bool,
    /// The provider itself makes sure that a repeated attempt has no second effect.
    pub is_idempotent: bool,
    /// The tool's requests change nothing, whatever their method. For example, a call of a model is a POST.
    pub only_reads: bool,
    /// The tool runs even when a budget is spent.
    pub is_unmetered: bool,
    /// The provider applies the tool's `timeout` itself, so that it can give its own failure.
    pub enforces_own_timeout: bool,
}
