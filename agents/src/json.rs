//! Helpers for reading and writing JSON.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, value::RawValue};

use crate::syntax::pointer::{MASKED, descend};

/// A predicate for serde's `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub fn to_raw(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("the value has only string keys")
}

/// Returns the string in `value`, or `""` if `value` is not a string.
pub fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Rewrites `json` so that each object keeps only the last value of a repeated key. Numbers keep every digit.
pub fn without_duplicate_keys(json: &RawValue) -> serde_json::Result<Box<RawValue>> {
    match json.get().as_bytes()[0] {
        b'{' => {
            let mut fields = BTreeMap::new();
            for (key, value) in serde_json::from_str::<BTreeMap<String, &RawValue>>(json.get())? {
                fields.insert(key, without_duplicate_keys(value)?);
            }
            Ok(to_raw(&fields))
        }
        b'[' => {
            let mut items = Vec::new();
            for item in serde_json::from_str::<Vec<&RawValue>>(json.get())? {
                items.push(without_duplicate_keys(item)?);
            }
            Ok(to_raw(&items))
        }
        _ => Ok(json.to_owned()),
    }
}

/// Returns `json` with each value that one of `pointers` selects replaced by [`MASKED`].
pub fn masked(json: Box<RawValue>, pointers: &[String]) -> serde_json::Result<Box<RawValue>> {
    if pointers.is_empty() {
        return Ok(json);
    }
    let mut value = serde_json::from_str(json.get())?;
    for pointer in pointers {
        mask(&mut value, pointer);
    }
    Ok(to_raw(&value))
}

fn mask(value: &mut Value, pointer: &str) {
    if !pointer.starts_with('/') {
        *value = MASKED.into();
        return;
    }
    let mask_member = |key: &str, member: &mut Value| {
        if let Some(rest) = descend(pointer, key) {
            mask(member, rest);
        }
    };
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                mask_member(key, field);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                mask_member(&index.to_string(), item);
            }
        }
        _ => {}
    }
}
