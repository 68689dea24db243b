//! The `agent` table, which makes a flow run the agent loop that Loom ships.

use std::num::NonZeroU32;

use loom_journal::Dollars;
use serde::{Deserialize, Serialize};

use crate::{Size, Span};

/// The path that stands for the component which the host embeds. It holds the agent loop and the models' tools.
pub const AGENTS_MODULE: &str = "loom:agents";
/// The name of the built-in agent flow, which any flow may list among its `children`.
pub const AGENT: &str = "loom.agent";

/// `[flows.NAME.agent]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct AgentSpec {
    /// The tools that the agent uses as its models, with the cheapest first.
    pub models: Vec<String>,
    /// The agent's system prompt.
    #[serde(default)]
    pub instructions: String,
    /// True if the agent answers each message in its inbox. Otherwise it answers one prompt and ends.
    #[serde(default)]
    pub conversation: bool,
    /// A person must approve every call of these tools.
    #[serde(default)]
    pub approve: Vec<String>,
    /// A call that has waited this long for its approval counts as refused.
    pub approval_timeout: Option<Span>,
    /// The most times that the agent may ask a model, for one prompt.
    pub max_turns: Option<NonZeroU32>,
    /// The most that the agent may spend on one prompt.
    pub max_cost_usd: Option<Dollars>,
    /// When the messages grow past this size, the older ones are summarised.
    pub summarize_over: Option<Size>,
    /// The scope of `loom.memory` that all of the agent's executions share.
    pub memory: Option<String>,
}
