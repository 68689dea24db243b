//! The input and the output of a model tool, which are the same for every provider. `docs/models.md`
//! describes them.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::json::is_default;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Request {
    #[serde(default, skip_serializing_if = "is_default")]
    pub system: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<ToolDefinition>,
    pub messages: Vec<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u32>,
}

/// A tool that the model may ask for.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Offer")]
pub struct ToolDefinition {
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub input_schema: Value,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    #[default]
    Assistant,
    Tool,
}

/// One message of a conversation. A model's response holds a message too, which can be sent back unchanged.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Message {
    pub role: Role,
    #[serde(default)]
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<Call>,
    /// If the role is `tool`, the id of the call that this message answers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool_call_id: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_error: bool,
    /// Anthropic's signed thinking blocks, which must be sent back unchanged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub thinking: Vec<Value>,
}

impl Message {
    pub fn user(text: String, images: Vec<Image>) -> Self {
        Self { role: Role::User, text, images, ..Self::default() }
    }

    pub fn image_bytes(&self) -> usize {
        self.images.iter().map(|image| image.data.len()).sum()
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Image {
    pub media_type: String,
    /// In base64.
    pub data: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// The arguments, as an object. If the model wrote anything else, this is that text as a string.
    pub input: Box<RawValue>,
    /// Gemini's signature for the call, which must be sent back unchanged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

impl Call {
    pub fn has_object_input(&self) -> bool {
        self.input.get().starts_with('{')
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Response {
    pub message: Message,
    pub stop: StopReason,
    #[serde(default)]
    pub usage: Usage,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Stop")]
pub enum StopReason {
    End,
    ToolCalls,
    MaxTokens,
    Refused,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: f64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cost_usd = round_to_billionths(self.cost_usd + more.cost_usd);
    }
}

/// Rounds to billionths of a dollar, which is the unit in which the host counts money.
pub fn round_to_billionths(dollars: f64) -> f64 {
    (dollars * 1e9).round() / 1e9
}
