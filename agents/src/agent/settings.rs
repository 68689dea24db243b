//! An agent's settings.

use loom::Failure;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The settings of `[flows.NAME.agent]`. `docs/agents.md` explains each of them.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub models: Vec<String>,
    pub instructions: String,
    pub tools: Vec<String>,
    pub approve: Approve,
    pub approval_timeout_ms: Option<u64>,
    pub max_turns: Option<u32>,
    pub max_cost_usd: Option<f64>,
    pub summarize_over: Option<usize>,
    pub memory: Option<String>,
}

/// The tools whose calls need an approval, and who is told of each call.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "`approve` must be a list, or {\"tools\", \"notify\", \"for\"}"
)]
pub enum Approve {
    Tools(Vec<String>),
    Table {
        tools: Vec<String>,
        notify: Option<String>,
        #[serde(rename = "for")]
        recipient: Option<String>,
    },
}

impl Default for Approve {
    fn default() -> Self {
        Self::Tools(Vec::new())
    }
}

impl Approve {
    pub fn tools(&self) -> &[String] {
        match self {
            Self::Tools(tools) | Self::Table { tools, .. } => tools,
        }
    }
}

pub fn invalid_settings(message: impl Into<String>) -> Failure {
    Failure::permanent("agent.settings", message)
}
