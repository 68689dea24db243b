//! A flow's `agent`, and a tool's `model`.

use std::num::NonZeroU32;

use loom_journal::Dollars;
use serde::{Deserialize, Serialize};

use crate::{Size, Span};

/// `[flows.NAME.agent]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct AgentSpec {
    /// The tools that are its models, the cheapest first.
    pub models: Vec<String>,
    /// Its system prompt.
    #[serde(default)]
    pub instructions: String,
    /// Whether it answers the messages of its inbox, and not one prompt.
    #[serde(default)]
    pub conversation: bool,
    /// The tools whose every call a person must approve.
    #[serde(default)]
    pub approve: Vec<String>,
    /// How long that may take.
    pub approval_timeout: Option<Span>,
    /// How often a model may be asked, for one prompt.
    pub max_turns: Option<NonZeroU32>,
    /// What that may cost.
    pub max_cost_usd: Option<Dollars>,
    /// The size past which older messages are summarised.
    pub summarize_over: Option<Size>,
    /// The scope of `loom.memory` that all of its executions share.
    pub memory: Option<String>,
}

/// A tool's `model`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ModelSpec {
    /// Whose API it speaks.
    pub provider: Provider,
    /// What that calls it.
    pub name: String,
    /// Where the API is, if not at the provider.
    pub url: Option<String>,
    /// The longest answer.
    pub max_tokens: Option<NonZeroU32>,
    /// What its tokens cost.
    pub price: Option<Price>,
    /// Further fields for each request's body.
    #[serde(default)]
    pub options: serde_json::Map<String, serde_json::Value>,
}

/// For a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// That are sent.
    pub input: Dollars,
    /// That are written.
    pub output: Dollars,
}

/// An API for models.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    /// Messages.
    Anthropic,
    /// Chat Completions.
    OpenAi,
    /// `streamGenerateContent`.
    Gemini,
}

impl Provider {
    /// Its tool's id in the shipped component, its own URL, and the usual name of its key.
    pub(crate) fn defaults(self) -> [&'static str; 3] {
        match self {
            Self::Anthropic => ["anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"],
            Self::OpenAi => ["openai", "https://api.openai.com/v1", "OPENAI_API_KEY"],
            Self::Gemini => ["gemini", "https://generativelanguage.googleapis.com/v1beta", "GEMINI_API_KEY"],
        }
    }
}
