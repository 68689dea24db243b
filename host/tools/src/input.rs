//! Reading and describing the input of a built-in tool.

use loom_journal::{Failure, Json, code};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

pub(crate) fn invalid(message: impl Into<String>) -> Failure {
    Failure::permanent(code::INVALID, message.into())
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(input: &'a Json) -> Result<T, Failure> {
    serde_json::from_str(input.text())
        .map_err(|error| invalid(format!("the step's input is not right: {error}")))
}

/// The text of a field that may hold any JSON value. An absent field is `null`.
pub(crate) fn text_or_null(value: Option<Box<RawValue>>) -> String {
    value.map_or("null".into(), |value| value.get().into())
}

pub(crate) fn string_schema() -> Value {
    json!({"type": "string"})
}

pub(crate) fn any_schema() -> Value {
    json!({"description": "any JSON value"})
}
