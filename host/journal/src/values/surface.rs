//! Surfaces: the named JSON values that a flow publishes, and changes through `SURFACE_PATCH` events.
//!
//! A value is kept as the text that the flow gave until a patch reaches inside it. Even then it is parsed
//! only one level at a time, so numbers keep their exact digits.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Number, value::RawValue};

use super::json::{Json, present};

/// The type of the domain events that change surfaces.
pub const SURFACE_PATCH: &str = "SURFACE_PATCH";
const MAX_PATH_PARTS: usize = 32;

/// An execution's surfaces, by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Surfaces(BTreeMap<String, JsonTree>);

/// A JSON value that is parsed only as far as patches have needed.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
enum JsonTree {
    Text(Arc<RawValue>),
    Object(BTreeMap<String, JsonTree>),
    Array(Vec<JsonTree>),
}

/// The payload of a [`SURFACE_PATCH`] event.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Patch {
    surface: String,
    op: Op,
    /// Keys and array indexes, separated by dots. The empty path selects the whole surface.
    path: String,
    #[serde(default, deserialize_with = "present")]
    value: Option<Arc<RawValue>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Op {
    Set,
    Merge,
    Append,
    Remove,
    Increment,
}

impl Patch {
    fn parse(text: &str) -> Result<Self, String> {
        let patch: Self = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if patch.path.split('.').count() > MAX_PATH_PARTS {
            return Err(format!("its path has over {MAX_PATH_PARTS} parts"));
        }
        let value = patch.value.as_deref().map(RawValue::get);
        match patch.op {
            Op::Set | Op::Append if value.is_none() => Err("it has no `value`".into()),
            Op::Merge if !value.is_some_and(|text| text.starts_with('{')) => {
                Err("only an object can be merged".into())
            }
            Op::Increment if value.and_then(parse_number).is_none() => {
                Err("only a number can be added".into())
            }
            _ => Ok(patch),
        }
    }
}

impl Surfaces {
    /// Checks the payload of a [`SURFACE_PATCH`] event.
    ///
    /// A flow receives the error's text, and receives it again on each replay. So the text must not change.
    pub fn check(patch: &Json) -> Result<(), String> {
        match Patch::parse(patch.text()) {
            Ok(_) => Ok(()),
            Err(cause) => Err(format!("the surface's patch is not right: {cause}")),
        }
    }

    /// Returns true if no surface has been published.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the value of a surface. A surface that has never been patched is `{}`.
    pub fn get(&self, name: &str) -> Arc<RawValue> {
        Json::of(self.0.get(name).unwrap_or(&JsonTree::empty())).raw()
    }

    /// Returns the names of the published surfaces.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Applies a patch, or ignores it if it is invalid. A value that has the wrong type for the patch is
    /// replaced, whether that value is at the end of the path or along it.
    pub fn apply(&mut self, patch: &str) {
        let Ok(Patch { surface, op, path, value }) = Patch::parse(patch) else { return };
        let root = self.0.entry(surface).or_insert(JsonTree::empty());
        match (op, value) {
            (Op::Remove, _) | (_, None) => root.remove_at(&path),
            (op, Some(value)) => root.update_at(&path, op, value),
        }
    }
}

fn parse_number(text: &str) -> Option<Number> {
    serde_json::from_str(text).ok()
}

/// Adds two JSON numbers. The sum is exact if both are integers. Returns `None` if either is not a number.
fn add_numbers(left: &str, right: &str) -> Option<Arc<RawValue>> {
    if let Ok(left) = left.parse::<i128>()
        && let Ok(right) = right.parse::<i128>()
        && let Some(sum) = left.checked_add(right)
    {
        return Some(Json::of(&sum).raw());
    }
    let sum = parse_number(left)?.as_f64()? + parse_number(right)?.as_f64()?;
    Some(Json::of(&sum).raw())
}

impl JsonTree {
    fn empty() -> Self {
        Self::Object(BTreeMap::new())
    }

    fn update_at(&mut self, path: &str, op: Op, value: Arc<RawValue>) {
        let Some(target) = path.split_terminator('.').try_fold(self, Self::child_or_insert) else { return };
        match (op, target.expand()) {
            (Op::Merge, Self::Object(fields)) => {
                fields.extend(serde_json::from_str::<BTreeMap<_, _>>(value.get()).unwrap_or_default());
            }
            (Op::Append, Self::Array(items)) => items.push(Self::Text(value)),
            (Op::Append, target) => *target = Self::Array(vec![Self::Text(value)]),
            (Op::Increment, Self::Text(old)) => *old = add_numbers(old.get(), value.get()).unwrap_or(value),
            (_, target) => *target = Self::Text(value),
        }
    }

    fn remove_at(&mut self, path: &str) {
        let mut keys = path.split_terminator('.');
        let Some(last_key) = keys.next_back() else {
            *self = Self::empty();
            return;
        };
        let Some(parent) = keys.try_fold(self, Self::child) else { return };
        match (parent.expand(), last_key.parse::<usize>()) {
            (Self::Object(fields), _) => drop(fields.remove(last_key)),
            (Self::Array(items), Ok(index)) if index < items.len() => drop(items.remove(index)),
            _ => {}
        }
    }

    /// If this is the text of an object or an array, parses it one level deep.
    fn expand(&mut self) -> &mut Self {
        if let Self::Text(text) = self {
            if let Ok(fields) = serde_json::from_str(text.get()) {
                *self = Self::Object(fields);
            } else if let Ok(items) = serde_json::from_str(text.get()) {
                *self = Self::Array(items);
            }
        }
        self
    }

    fn child(&mut self, key: &str) -> Option<&mut Self> {
        match self.expand() {
            Self::Object(fields) => fields.get_mut(key),
            Self::Array(items) => items.get_mut(key.parse::<usize>().ok()?),
            Self::Text(_) => None,
        }
    }

    /// Returns the member `key`, which is inserted as `{}` if it is missing. Returns `None` if `key` is an
    /// index that would leave a gap in an array.
    fn child_or_insert(&mut self, key: &str) -> Option<&mut Self> {
        if self.child(key).is_none() {
            match self {
                Self::Object(fields) => drop(fields.insert(key.into(), Self::empty())),
                Self::Array(items) if key.parse() == Ok(items.len()) => items.push(Self::empty()),
                Self::Array(_) if key.parse::<usize>().is_ok() => return None,
                _ => *self = Self::Object([(key.into(), Self::empty())].into()),
            }
        }
        self.child(key)
    }
}

impl<'de> Deserialize<'de> for JsonTree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(|text| Self::Text(text.into()))
    }
}

impl PartialEq for Surfaces {
    fn eq(&self, other: &Self) -> bool {
        Json::of(self) == Json::of(other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patches_fold_and_no_digit_changes() {
        let mut surfaces = Surfaces::default();
        for (op, path, value, expected) in [
            (
                "set",
                "a.b",
                "[1.10,123456789012345678901234567890]",
                r#"{"a":{"b":[1.10,123456789012345678901234567890]}}"#,
            ),
            ("increment", "a.b.1", "1", r#"{"a":{"b":[1.10,123456789012345678901234567891]}}"#),
            ("remove", "a.b.1", "null", r#"{"a":{"b":[1.10]}}"#),
            ("append", "a.b", "null", r#"{"a":{"b":[1.10,null]}}"#),
            ("merge", "a", r#"{"b":2,"c":{"d":1}}"#, r#"{"a":{"b":2,"c":{"d":1}}}"#),
            ("increment", "a.b", "0.5", r#"{"a":{"b":2.5,"c":{"d":1}}}"#),
            ("remove", "x.y", "null", r#"{"a":{"b":2.5,"c":{"d":1}}}"#),
            ("append", "a", "1", r#"{"a":[1]}"#),
            ("set", "a.7", "1", r#"{"a":[1]}"#),
            ("increment", "a.1.n", "-3", r#"{"a":[1,{"n":-3}]}"#),
            ("merge", "a", "7", r#"{"a":[1,{"n":-3}]}"#),
            ("set", "", "7", "7"),
            ("remove", "", "null", "{}"),
        ] {
            surfaces.apply(&format!(r#"{{"surface":"ui","op":"{op}","path":"{path}","value":{value}}}"#));
            assert_eq!(surfaces.get("ui").get(), expected, "{op} {path}");
            // A successor receives the surfaces in their serialised form.
            surfaces = serde_json::from_str(Json::of(&surfaces).text()).unwrap();
        }
    }
}
