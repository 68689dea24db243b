//! State that a flow publishes: the fold of its `SURFACE_PATCH` events.
//!
//! A value stays the text that the flow gave until a patch reaches inside it, so no digit changes.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Number, value::RawValue};

use crate::{Json, present};

/// The type of the domain events that change surfaces.
pub const SURFACE_PATCH: &str = "SURFACE_PATCH";
const MAX_PATH: usize = 32;

/// An execution's surfaces, by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Surfaces(BTreeMap<String, Node>);

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
enum Node {
    Text(Arc<RawValue>),
    Object(BTreeMap<String, Node>),
    Array(Vec<Node>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Patch {
    surface: String,
    op: Op,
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
        let value = patch.value.as_deref().map(RawValue::get);
        match (patch.op, value) {
            _ if patch.path.split('.').count() > MAX_PATH => {
                Err(format!("its path has over {MAX_PATH} parts"))
            }
            (Op::Set | Op::Append, None) => Err("it has no `value`".into()),
            (Op::Merge, _) if !value.is_some_and(|it| it.starts_with('{')) => {
                Err("only an object can be merged".into())
            }
            (Op::Increment, _) if value.and_then(number).is_none() => {
                Err("only a number can be added".into())
            }
            _ => Ok(patch),
        }
    }
}

fn number(text: &str) -> Option<Number> {
    serde_json::from_str(text).ok()
}

impl Surfaces {
    /// Checks the payload of a [`SURFACE_PATCH`].
    pub fn check(patch: &Json) -> Result<(), String> {
        Patch::parse(patch.text()).map(drop).map_err(|why| format!("the surface's patch is not right: {why}"))
    }

    /// Whether nothing has been published.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A surface. One that has never been patched is `{}`.
    pub fn get(&self, name: &str) -> Arc<RawValue> {
        Json::of(self.0.get(name).unwrap_or(&Node::empty())).raw()
    }

    /// Their names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Folds in a patch. Whatever is of the wrong type for it, there or on the way, is replaced.
    pub fn apply(&mut self, patch: &str) {
        let Ok(Patch { surface, op, path, value }) = Patch::parse(patch) else { return };
        let (root, mut path) = (self.0.entry(surface).or_insert(Node::empty()), path.split_terminator('.'));
        let (Some(value), false) = (value, matches!(op, Op::Remove)) else {
            match path.next_back() {
                Some(last) => {
                    path.try_fold(root, Node::child).into_iter().for_each(|parent| parent.remove(last))
                }
                None => *root = Node::empty(),
            }
            return;
        };
        let Some(target) = path.try_fold(root, Node::child_or_new) else { return };
        match (op, target.open()) {
            (Op::Merge, Node::Object(fields)) => {
                fields.extend(serde_json::from_str::<BTreeMap<_, _>>(value.get()).unwrap_or_default());
            }
            (Op::Append, Node::Array(items)) => items.push(Node::Text(value)),
            (Op::Append, target) => *target = Node::Array(vec![Node::Text(value)]),
            (Op::Increment, Node::Text(old)) => *old = sum(old.get(), value.get()).unwrap_or(value),
            (_, target) => *target = Node::Text(value),
        }
    }
}

fn sum(a: &str, b: &str) -> Option<Arc<RawValue>> {
    let exact = a.parse::<i128>().ok().zip(b.parse().ok()).and_then(|(a, b)| a.checked_add(b));
    let float = || Some(Json::of(&(number(a)?.as_f64()? + number(b)?.as_f64()?)));
    Some(exact.map(|sum| Json::of(&sum)).or_else(float)?.raw())
}

impl Node {
    fn empty() -> Self {
        Self::Object(BTreeMap::new())
    }

    /// Takes the text of an object or an array apart, one level deep.
    fn open(&mut self) -> &mut Self {
        if let Self::Text(text) = self {
            let object = serde_json::from_str(text.get()).map(Self::Object);
            if let Ok(opened) = object.or_else(|_| serde_json::from_str(text.get()).map(Self::Array)) {
                *self = opened;
            }
        }
        self
    }

    fn child(&mut self, key: &str) -> Option<&mut Self> {
        match self.open() {
            Self::Object(fields) => fields.get_mut(key),
            Self::Array(items) => items.get_mut(key.parse::<usize>().ok()?),
            Self::Text(_) => None,
        }
    }

    /// None for an index that would leave a gap.
    fn child_or_new(&mut self, key: &str) -> Option<&mut Self> {
        if self.child(key).is_none() {
            match self {
                Self::Object(fields) => drop(fields.insert(key.into(), Self::empty())),
                Self::Array(items) if key.parse() == Ok(items.len()) => items.push(Self::empty()),
                Self::Array(_) if key.parse::<usize>().is_ok() => {}
                _ => *self = Self::Object([(key.into(), Self::empty())].into()),
            }
        }
        self.child(key)
    }

    fn remove(&mut self, key: &str) {
        match (self.open(), key.parse::<usize>()) {
            (Self::Object(fields), _) => drop(fields.remove(key)),
            (Self::Array(items), Ok(at)) if at < items.len() => drop(items.remove(at)),
            _ => {}
        }
    }
}

impl<'de> Deserialize<'de> for Node {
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
            // As a successor gets them.
            surfaces = serde_json::from_str(Json::of(&surfaces).text()).unwrap();
        }
    }
}
