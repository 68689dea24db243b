//! A flow's entry in `loom.toml`.

use std::{collections::BTreeMap, num::NonZeroU32, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{AgentSpec, BudgetSpec, Debounce, Keyed, Priority, Rate, Size, Span};

/// `[flows.NAME]`
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct FlowSpec {
    /// The path of the flow's component. An agent's entry leaves this out.
    #[serde(default)]
    pub module: String,
    /// These settings make the flow an agent, which has no code of its own.
    pub agent: Option<AgentSpec>,
    /// True if the flow is offered to MCP clients as a tool.
    #[serde(default)]
    pub mcp: bool,
    /// What MCP clients are told about the flow, in place of what its component says.
    pub description: Option<String>,
    /// The flow's id inside its component. The default is the name of the entry.
    pub export: Option<String>,
    /// The tools that the flow may call.
    #[serde(default)]
    pub tools: Vec<String>,
    /// What the flow may run through `loom.sql`. Each item is `CONNECTION.STATEMENT`, or a whole `CONNECTION`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sql: Vec<String>,
    /// The flows of other components that this flow may spawn.
    #[serde(default)]
    pub children: Vec<String>,
    /// A chain of this flow is cancelled this long after it starts.
    pub deadline: Option<Span>,
    /// How long the flow's cleanup may take after a cancellation.
    pub cancel_grace: Option<Span>,
    /// The memory limit of the flow's instance.
    pub memory: Option<Size>,
    /// When the flow moves to newly deployed code.
    #[serde(default)]
    pub upgrade: Upgrade,
    /// What each chain of this flow may spend, together with its descendants.
    pub budget: Option<BudgetSpec>,
    /// What all chains of this flow may spend together.
    pub total_budget: Option<BudgetSpec>,
    /// The types of domain event that compaction leaves in place. Retention deletes no log that has such an event.
    #[serde(default)]
    pub keep: Vec<String>,
    /// Where the flow's input names its subject, as a path of keys such as `customer.id`.
    pub subject: Option<String>,
    /// When the flow's logs are compacted and deleted.
    pub retention: Option<Retention>,
    /// Only a node that has this label runs the flow.
    pub label: Option<Arc<str>>,
    /// How many chains may be open at once. A chain counts from its admission to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<Keyed<NonZeroU32>>,
    /// How often chains may be admitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<Keyed<Rate>>,
    /// Makes a start replace the start just before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debounce: Option<Debounce>,
    /// The priority of the starts that give none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<Priority>,
    /// The attributes that each execution takes from its input, each with its path of keys.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, String>,
    /// The types of published event that start the flow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub on: Vec<String>,
    /// How long an entity keeps its past requests and their ids.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Span>,
}

impl FlowSpec {
    /// True if the flow's starts go through a queue.
    pub fn has_queue(&self) -> bool {
        self.concurrency.is_some() || self.rate.is_some() || self.debounce.is_some()
    }

    /// True if the flow's `tools` has `name`.
    pub(crate) fn lists_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool == name)
    }
}

/// Checks the label of a node or a flow, and returns a copy of the label.
pub fn check_label(label: &str) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    if !(1..=64).contains(&label.len()) || !label.chars().all(is_allowed) {
        return Err("a label is 1 to 64 lower-case letters, digits, `-` and `.`".into());
    }
    Ok(label.into())
}

/// A flow's `retention`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Retention {
    /// A log is compacted once it has not changed for this long.
    pub compact_after: Option<Span>,
    /// A log is compacted whenever more than this many of its events are outside the archive.
    pub compact_over: Option<u64>,
    /// A chain is deleted this long after it ends.
    pub delete_after: Option<Span>,
}

/// Which module a successor, or a child from the same component, runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Upgrade {
    /// It runs the module that the current execution pins.
    #[default]
    Never,
    /// It runs the module that is deployed when it starts.
    OnContinue,
}
