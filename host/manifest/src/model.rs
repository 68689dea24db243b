//! The `model` table, which makes a tool call a language model.

use std::num::NonZeroU32;

use loom_journal::Dollars;
use serde::{Deserialize, Serialize};

/// A tool's `model`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ModelSpec {
    /// The provider whose API the model's server speaks.
    pub provider: ModelProvider,
    /// The provider's name for the model.
    pub name: String,
    /// The base URL of the API. The default is the provider's own URL.
    pub url: Option<String>,
    /// The most tokens that one answer may have.
    pub max_tokens: Option<NonZeroU32>,
    /// What the model's tokens cost.
    pub price: Option<Price>,
    /// Further fields, which are merged into the body of each request.
    #[serde(default)]
    pub options: serde_json::Map<String, serde_json::Value>,
}

/// A model's `price`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// The price of a million tokens that are sent to the model.
    pub input: Dollars,
    /// The price of a million tokens that the model writes.
    pub output: Dollars,
}

/// The API through which a model is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModelProvider {
    /// Anthropic's Messages API.
    Anthropic,
    /// OpenAI's Chat Completions API.
    OpenAi,
    /// Gemini's `streamGenerateContent` API.
    Gemini,
}

/// The settings that follow from the choice of a provider.
pub(crate) struct ProviderDefaults {
    /// The id of the provider's tool inside the [embedded component](crate::AGENTS_MODULE).
    pub(crate) export: &'static str,
    /// The base URL of the provider's own service.
    pub(crate) url: &'static str,
    /// The usual name of the secret that holds the API key.
    pub(crate) secret: &'static str,
}

impl ModelProvider {
    pub(crate) fn defaults(self) -> ProviderDefaults {
        match self {
            Self::Anthropic => ProviderDefaults {
                export: "anthropic",
                url: "https://api.anthropic.com/v1",
                secret: "ANTHROPIC_API_KEY",
            },
            Self::OpenAi => ProviderDefaults {
                export: "openai",
                url: "https://api.openai.com/v1",
                secret: "OPENAI_API_KEY",
            },
            Self::Gemini => ProviderDefaults {
                export: "gemini",
                url: "https://generativelanguage.googleapis.com/v1beta",
                secret: "GEMINI_API_KEY",
            },
        }
    }
}
