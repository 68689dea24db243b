//! The interface that each provider implements, and helpers for building a request's body.

use loom::{Result, http};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::partial::{PartialResponse, Price};
use crate::messages::{Call, Request};

/// The `model` table of the tool's manifest entry. The host passes it in the variable `LOOM_MODEL`.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Model {
    pub name: String,
    pub url: String,
    pub max_tokens: Option<u32>,
    pub price: Option<Price>,
    pub options: Map<String, Value>,
}

/// The parts of a model call that differ between providers.
pub trait ProviderApi {
    /// Builds the request's URL and headers. `key` is a placeholder, which the host replaces with the API
    /// key.
    fn http_request(model: &Model, key: Option<&str>) -> http::Request;

    /// Translates `request` into the provider's format.
    fn request_body(model: &Model, request: &Request) -> Value;

    /// Adds one event of the stream to `partial`. `data` is the text that `event` was parsed from.
    fn read_event(partial: &mut PartialResponse, event: &Value, data: &str) -> Result<()>;
}

pub fn with_bearer_key(request: http::Request, key: Option<&str>) -> http::Request {
    match key {
        Some(key) => request.header("authorization", &format!("Bearer {key}")),
        None => request,
    }
}

/// Returns the input of an earlier call, to send back to the model. Providers accept only an object, so any
/// other input becomes `{}`.
pub fn call_arguments(call: &Call) -> Value {
    match serde_json::from_str(call.input.get()) {
        Ok(object @ Value::Object(_)) => object,
        _ => json!({}),
    }
}

/// Appends a message whose `field` holds `parts`. If the last message has the same role, the parts are added
/// to that message instead, because providers require the results of parallel calls to be in one message.
pub fn push_message(messages: &mut Vec<Value>, role: &str, field: &str, parts: Vec<Value>) {
    if let Some(last) = messages.last_mut()
        && last["role"] == role
        && let Some(earlier_parts) = last[field].as_array_mut()
    {
        earlier_parts.extend(parts);
    } else if !parts.is_empty() {
        messages.push(json!({"role": role, field: parts}));
    }
}

/// Removes the fields that are `null`, `""` or `[]`, which some servers reject.
pub fn without_empty_fields(mut object: Value) -> Value {
    let is_empty =
        |value: &Value| value.is_null() || *value == "" || value.as_array().is_some_and(Vec::is_empty);
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !is_empty(value));
    }
    object
}
