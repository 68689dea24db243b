//! The shape of a script's output: its types without its values.
//!
//! The expected shape comes from whoever wrote the script, and the host checks it outside the sandbox. That is why
//! it is not a JSON Schema: even a small schema can take any amount of time to check.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

/// An example is `{"n": "number", "tags": ["string"]}`.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a shape is the name of a type, a list of one shape, or an object of shapes")]
pub(super) enum Shape {
    Type(Type),
    Items([Box<Shape>; 1]),
    Fields(BTreeMap<String, Shape>),
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Type {
    Any,
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

fn type_of(value: &RawValue) -> Type {
    match value.get().as_bytes()[0] {
        b'{' => Type::Object,
        b'[' => Type::Array,
        b'"' => Type::String,
        b't' | b'f' => Type::Boolean,
        b'n' => Type::Null,
        _ => Type::Number,
    }
}

fn items(value: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(value.get()).ok()
}

fn fields(value: &RawValue) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(value.get()).ok()
}

impl Shape {
    pub(super) fn fits(&self, value: &RawValue) -> bool {
        match self {
            Self::Type(expected) => [Type::Any, type_of(value)].contains(expected),
            Self::Items([shape]) => {
                items(value).is_some_and(|items| items.iter().all(|item| shape.fits(item)))
            }
            Self::Fields(shapes) => fields(value).is_some_and(|fields| {
                shapes.iter().all(|(key, shape)| fields.get(key).is_some_and(|field| shape.fits(field)))
            }),
        }
    }
}

/// Describes the shape of `value` down to `depth`. It looks only at the first item of an array, and at the first
/// 16 fields of an object.
pub(super) fn of(value: &RawValue, depth: u8) -> Value {
    if depth > 0 {
        if let Some(fields) = fields(value) {
            return fields
                .iter()
                .take(16)
                .map(|(key, field)| (loom_journal::excerpt(key), of(field, depth - 1)))
                .collect();
        } else if let Some([first, ..]) = items(value).as_deref() {
            return json!([of(first, depth - 1)]);
        }
    }
    json!(type_of(value))
}
