//! Attributes: the named values by which a list finds an execution.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::json::{Json, excerpt};

/// The type of the domain event with which a guest sets attributes. Its payload maps names to values, and a
/// `null` removes an attribute.
pub const SET_ATTRIBUTES: &str = "loom.attributes";

const MAX_COUNT: usize = 32;
const MAX_NAME_BYTES: usize = 64;
const MAX_VALUE_BYTES: usize = 512;

/// An execution's attributes. Each value is text, so the number 7 and the string "7" are one value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct Attributes(pub BTreeMap<String, String>);

impl Attributes {
    /// True if there is no attribute.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Checks an attribute's name.
    pub fn check_name(name: &str) -> Result<(), String> {
        let is_allowed = |c: char| c.is_alphanumeric() || "_-.".contains(c);
        if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_allowed) {
            return Ok(());
        }
        Err(format!(
            "{:?} cannot name an attribute; use up to {MAX_NAME_BYTES} letters, digits, `_`, `-` and `.`",
            excerpt(name)
        ))
    }

    /// Sets the attribute `name` to the JSON `value`, or removes it if that is `null`.
    pub fn set(&mut self, name: &str, value: &RawValue) -> Result<(), String> {
        Self::check_name(name)?;
        let text = match value.get() {
            "null" => {
                self.0.remove(name);
                return Ok(());
            }
            text if text.starts_with(['{', '[']) => {
                return Err(format!("the attribute `{name}` must be a string, a number or a boolean"));
            }
            text => serde_json::from_str(text).unwrap_or_else(|_| text.to_owned()),
        };
        if text.len() > MAX_VALUE_BYTES {
            return Err(format!("the attribute `{name}` is longer than {MAX_VALUE_BYTES} bytes"));
        }
        self.0.insert(name.into(), text);
        Ok(())
    }

    /// Returns these attributes with the changes in the JSON object `changes`.
    pub fn with(&self, changes: &Json) -> Result<Self, String> {
        let changes: BTreeMap<String, &RawValue> =
            serde_json::from_str(changes.text()).map_err(|_| "attributes must be a JSON object")?;
        let mut changed = self.clone();
        for (name, value) in changes {
            changed.set(&name, value)?;
        }
        if changed.0.len() > MAX_COUNT {
            return Err(format!("an execution may have at most {MAX_COUNT} attributes"));
        }
        Ok(changed)
    }
}
