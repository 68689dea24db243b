//! The kinds of tool, and the one place that decides which kind an entry describes.
//!
//! To add a kind, add a variant here and its keys to [`ToolEntry`]. Then write its provider in `host/tools`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Connections, ToolEntry};
use crate::{AGENTS_MODULE, ModelSpec, suggest};

/// The name of the built-in tool that runs SQL.
pub const SQL: &str = "loom.sql";
/// The name of the built-in tool that describes the other tools.
pub const MENU: &str = "loom.menu";
/// The name of the built-in tool that keeps notes.
pub const MEMORY: &str = "loom.memory";

const ONLY_SQL: &str = "only `loom.sql` takes `connections`";

/// The built-in tools. A flow may list one that has no entry.
const BUILT_IN: [(&str, ToolKind); 7] = [
    ("loom.budget", ToolKind::Budget),
    (MEMORY, ToolKind::Memory),
    (MENU, ToolKind::Menu),
    ("loom.sandbox", ToolKind::Sandbox),
    ("loom.send", ToolKind::Send),
    (SQL, ToolKind::Sql(Connections::new())),
    ("loom.state", ToolKind::State),
];

/// The names of the built-in tools.
pub fn built_in_tools() -> Vec<&'static str> {
    BUILT_IN.map(|(name, _)| name).into()
}

/// What runs when a tool is called, with the settings that only this kind has.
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
    /// An MCP server's own entry. It returns the server's descriptions of the tools that are listed here.
    McpList(Endpoint, Vec<String>),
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
    /// Decides the kind of the expanded entry of the tool `name`.
    pub(super) fn of(name: &str, entry: &ToolEntry) -> Result<Self, String> {
        if name.starts_with("loom.") {
            return Self::built_in(name, entry);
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
            _ => Err("a tool needs either a `module` or a `url`, unless it has a `model`".into()),
        }
    }

    fn built_in(name: &str, entry: &ToolEntry) -> Result<Self, String> {
        match BUILT_IN.into_iter().find(|(known, _)| *known == name) {
            Some((_, Self::Sql(_))) => Ok(Self::Sql(entry.connections.clone())),
            Some((_, kind)) => Ok(kind),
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
            Self::Sql(_)
            | Self::Sandbox
            | Self::Send
            | Self::State
            | Self::Memory
            | Self::Budget
            | Self::Menu => check_built_in_keys(self, entry),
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

    /// The connections of `loom.sql`.
    pub fn connections(&self) -> Option<&Connections> {
        match self {
            Self::Sql(connections) => Some(connections),
            _ => None,
        }
    }

    /// What a tool of this kind reaches beyond its [`Access`](super::Access), as `loom check` lists it.
    pub fn reaches(&self, export: &str) -> Vec<String> {
        let line = match self {
            Self::Component(_) | Self::Sandbox | Self::Budget | Self::Menu => return Vec::new(),
            Self::Sql(connections) => return connections.iter().map(|(name, it)| it.summary(name)).collect(),
            Self::Model(model) => format!("the model {}", model.name),
            Self::Url(endpoint) => format!("POST {}", endpoint.url),
            Self::McpCall(endpoint) => format!("the MCP tool {export} at {}", endpoint.url),
            Self::McpList(endpoint, _) => format!("the list of MCP tools at {}", endpoint.url),
            Self::Send => "the inbox of any execution of its tenant".into(),
            Self::State => "its tenant's keyed state".into(),
            Self::Memory => "the notes of its tenant, or of its subject".into(),
        };
        vec![line]
    }

    /// True if an attempt reaches the outside world even though the tool has no `egress` and no `dirs`.
    pub(super) fn always_has_effects(&self) -> bool {
        matches!(self, Self::Url(_) | Self::McpCall(_) | Self::McpList(..) | Self::Sql(_))
    }

    /// True if the provider itself makes sure that a repeated attempt has no second effect.
    pub(super) fn is_always_idempotent(&self) -> bool {
        matches!(self, Self::Sql(_))
    }

    /// True if the tool runs even when a budget is spent.
    pub(super) fn is_always_unmetered(&self) -> bool {
        matches!(self, Self::Budget | Self::Menu)
    }

    /// True if the tool's requests change nothing, whatever their method. A model is asked with a POST.
    pub fn only_reads(&self) -> bool {
        matches!(self, Self::Model(_))
    }

    /// True if the provider applies the tool's `timeout` itself, so that it can give its own failure.
    pub fn enforces_own_timeout(&self) -> bool {
        matches!(self, Self::Sandbox)
    }
}

fn check_component_keys(entry: &ToolEntry) -> Result<(), String> {
    if !entry.connections.is_empty() {
        return Err(ONLY_SQL.into());
    }
    if !entry.headers.is_empty() {
        return Err("only a `url` tool takes `headers`".into());
    }
    Ok(())
}

fn check_url_keys(entry: &ToolEntry) -> Result<(), String> {
    if !entry.connections.is_empty() {
        return Err(ONLY_SQL.into());
    }
    let has_component_keys = (entry.export.is_some() && entry.mcp.is_none())
        || entry.memory.is_some()
        || !entry.dirs.is_empty()
        || !entry.egress.is_empty()
        || !entry.plain_secrets.is_empty();
    if has_component_keys {
        return Err("a `url` tool takes no `export`, `memory`, `dirs`, `egress` or `plain-secrets`".into());
    }
    Ok(())
}

fn check_built_in_keys(kind: &ToolKind, entry: &ToolEntry) -> Result<(), String> {
    // A copy of the entry that has only the keys which this tool takes.
    let mut allowed = ToolEntry {
        description: entry.description.clone(),
        timeout: entry.timeout,
        memory: entry.memory,
        rate: entry.rate,
        concurrency: entry.concurrency,
        unmetered: entry.unmetered,
        input_schema: entry.input_schema.clone(),
        output_schema: entry.output_schema.clone(),
        deny_input: entry.deny_input.clone(),
        deny_output: entry.deny_output.clone(),
        ..ToolEntry::default()
    };
    if let ToolKind::Sql(connections) = kind {
        if connections.is_empty() {
            return Err("the tool has no database; add one as [tools.\"loom.sql\".connections.NAME]".into());
        }
        allowed.connections = connections.clone();
        allowed.retry = entry.retry;
        allowed.on_exhausted = entry.on_exhausted;
        allowed.idempotent_for = entry.idempotent_for;
    }
    if *entry != allowed {
        return Err("a built-in tool takes only `description`, `timeout`, `memory`, `rate`, `concurrency`, \
            `unmetered`, schemas and deny patterns; `loom.sql` also takes `connections`, `retry`, \
            `on-exhausted` and `idempotent-for`"
            .into());
    }
    let takes_memory = matches!(kind, ToolKind::Sandbox);
    let takes_timeout = matches!(kind, ToolKind::Sandbox | ToolKind::Sql(_));
    if (entry.memory.is_some() && !takes_memory) || (entry.timeout.is_some() && !takes_timeout) {
        return Err("of the built-in tools, only `loom.sandbox` takes `memory`, and only \
            `loom.sandbox` and `loom.sql` take `timeout`"
            .into());
    }
    Ok(())
}
