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
    pub approve: Vec<String>,
    pub approval_timeout_ms: Option<u64>,
    pub max_turns: Option<u32>,
    pub max_cost_usd: Option<f64>,
    pub summarize_over: Option<usize>,
    pub memory: Option<String>,
}

pub fn invalid_settings(message: impl Into<String>) -> Failure {
    Failure::permanent("agent.settings", message)
}
