//! The one shape of a model's request and its answer, whoever the provider. `docs/models.md` shows it.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Request {
    #[serde(default, skip_serializing_if = "is_default")]
    pub system: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<Offer>,
    pub messages: Vec<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u32>,
}

/// A tool that the model may ask for.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Offer {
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

/// An answer is one too, so it can be sent back as it came.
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
    /// The call that a tool's message answers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool_call_id: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_error: bool,
    /// Anthropic's signed blocks, which it wants back.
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
    /// An object, or as a string whatever the model wrote in place of one.
    pub input: Box<RawValue>,
    /// Gemini's, which it wants back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

impl Call {
    pub fn has_object(&self) -> bool {
        self.input.get().starts_with('{')
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Response {
    pub message: Message,
    pub stop: Stop,
    #[serde(default)]
    pub usage: Usage,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Stop {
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
        self.cost_usd = in_billionths(self.cost_usd + more.cost_usd);
    }
}

/// As the host counts money.
pub fn in_billionths(dollars: f64) -> f64 {
    (dollars * 1e9).round() / 1e9
}

pub fn raw(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("its keys are strings")
}
