//! A flow's entry in `loom.toml`.

use std::sync::Arc;

use loom_journal::Dollars;
use serde::{Deserialize, Serialize};

use crate::{AgentSpec, Size, Span};

/// `[flows.NAME]`
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct FlowSpec {
    /// The path of its component, unless it is an agent.
    #[serde(default)]
    pub module: String,
    /// Makes it an agent, which has no code of its own.
    pub agent: Option<AgentSpec>,
    /// Whether MCP clients are offered it as a tool.
    #[serde(default)]
    pub mcp: bool,
    /// What they are told of it, in place of what its component says.
    pub description: Option<String>,
    /// Its id inside the component, if not `NAME`.
    pub export: Option<String>,
    /// The tools that it may call.
    #[serde(default)]
    pub tools: Vec<String>,
    /// What it may run through `loom.sql`: each item is `CONNECTION.STATEMENT`, or a whole `CONNECTION`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sql: Vec<String>,
    /// The flows of other components that it may spawn.
    #[serde(default)]
    pub children: Vec<String>,
    /// How long after its start it is cancelled.
    pub deadline: Option<Span>,
    /// How long its cleanup may take.
    pub cancel_grace: Option<Span>,
    /// Its memory limit.
    pub memory: Option<Size>,
    /// When it moves to newly deployed code.
    #[serde(default)]
    pub upgrade: Upgrade,
    /// What each of its chains may spend, children included.
    pub budget: Option<BudgetSpec>,
    /// What all of them may spend together.
    pub total_budget: Option<BudgetSpec>,
    /// The types of domain event that compaction leaves in place, and that keep a log from retention.
    #[serde(default)]
    pub keep: Vec<String>,
    /// The keys, with dots between, that lead to the subject in its input.
    pub subject: Option<String>,
    /// When its logs are compacted and deleted.
    pub retention: Option<Retention>,
    /// What a node must have to run it.
    pub label: Option<Arc<str>>,
}

/// Checks a node's or a flow's label.
pub fn check_label(label: &str) -> Result<String, String> {
    let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    match (1..=64).contains(&label.len()) && label.chars().all(fits) {
        true => Ok(label.into()),
        false => Err("a label is 1 to 64 lower-case letters, digits, `-` and `.`".into()),
    }
}

/// A flow's `retention`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Retention {
    /// A log is compacted once it has not changed for this long.
    pub compact_after: Option<Span>,
    /// And whenever it has over this many events that are not.
    pub compact_over: Option<u64>,
    /// A chain is deleted this long after its end.
    pub delete_after: Option<Span>,
}

/// Ceilings on what attempts use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct BudgetSpec {
    /// Their running time.
    pub time: Option<Span>,
    /// Their inputs, outputs and HTTP bodies.
    pub bytes: Option<Size>,
    /// As they report.
    pub tokens: Option<u64>,
    /// As they report.
    pub cost_usd: Option<Dollars>,
    /// The count starts again this often, from the Unix epoch. With none it never does.
    pub per: Option<Span>,
}

/// Which module a successor, or a child from the same component, runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Upgrade {
    /// The pinned one.
    #[default]
    Never,
    /// The one deployed by then.
    OnContinue,
}
