//! Reading from a JSON Schema how a person could enter a value.
//!
//! This need not understand every keyword, because the host checks each answer against the whole schema.

use loom_manifest::view::MAX_ROWS;
use serde_json::Value;

/// How many references and wrappers are followed. A schema may refer to itself.
const MAX_HOPS: usize = 8;

pub(super) enum InputKind<'a> {
    Boolean,
    Number,
    Text,
    /// One of these strings, numbers or booleans. There is at least one.
    OneOf(Vec<&'a Value>),
    Object,
    Other,
}

/// A schema with its references and its nullable wrapper taken off.
pub(super) struct Input<'a> {
    pub(super) kind: InputKind<'a>,
    pub(super) schema: &'a Value,
    pub(super) is_nullable: bool,
}

impl<'a> Input<'a> {
    /// Reads `schema`, which is a part of the schema `root`.
    pub(super) fn of(mut schema: &'a Value, root: &'a Value) -> Self {
        let mut is_nullable = false;
        for _ in 0..MAX_HOPS {
            let referenced = schema["$ref"].as_str().and_then(|it| root.pointer(it.strip_prefix('#')?));
            let (nulls, others): (Vec<_>, Vec<_>) =
                branches(schema).iter().partition(|it| it["type"] == "null");
            is_nullable |= !nulls.is_empty();
            match (referenced, &others[..]) {
                (Some(inner), _) => schema = inner,
                (None, [inner]) if schema.get("type").is_none() => schema = inner,
                _ => break,
            }
        }
        let listed = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
        let mut types = Vec::from_iter(listed.iter().filter_map(Value::as_str));
        is_nullable |= types.contains(&"null");
        types.retain(|name| *name != "null");
        let kind = match (allowed_values(schema), &types[..]) {
            (Some(values), _) => InputKind::OneOf(values),
            (None, ["boolean"]) => InputKind::Boolean,
            (None, ["integer" | "number"]) => InputKind::Number,
            (None, ["string"]) => InputKind::Text,
            (None, ["object"]) => InputKind::Object,
            (None, []) if schema.get("properties").is_some() => InputKind::Object,
            _ => InputKind::Other,
        };
        Self { kind, schema, is_nullable }
    }
}

fn branches(schema: &Value) -> &[Value] {
    ["anyOf", "oneOf", "allOf"].iter().find_map(|key| schema[key].as_array()).map_or(&[], Vec::as_slice)
}

/// The values of an enumeration, which a schema may also write as one branch for each value.
fn allowed_values(schema: &Value) -> Option<Vec<&Value>> {
    fn own(schema: &Value) -> Option<&[Value]> {
        schema.get("const").map(std::slice::from_ref).or(schema["enum"].as_array().map(Vec::as_slice))
    }
    let mut values = Vec::from_iter(own(schema).unwrap_or_default());
    if values.is_empty() {
        for branch in branches(schema).iter().filter(|branch| branch["type"] != "null") {
            values.extend(own(branch)?);
        }
    }
    values.retain(|value| !value.is_null() && *value != "");
    let are_scalars = values.iter().all(|value| !value.is_object() && !value.is_array());
    (are_scalars && (1..=MAX_ROWS).contains(&values.len())).then_some(values)
}
