//! Surfaces, which are JSON documents that a flow publishes.
//!
//! Each call emits a patch, which the host validates and applies.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::{Result, deferred, emit, json};

/// Returns this execution's surface called `name`. Its methods do not wait, and they trap in a tool.
pub fn surface(name: &str) -> Surface {
    Surface { name: name.to_owned() }
}

/// A JSON document that a flow publishes for clients to read.
///
/// A path is a list of keys joined by dots, and the path `""` is the whole document.
#[derive(Clone, Debug)]
#[must_use = "a surface publishes nothing until it is patched"]
pub struct Surface {
    name: String,
}

#[derive(Serialize)]
struct Patch<'a> {
    surface: &'a str,
    op: &'a str,
    path: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Box<RawValue>>,
}

impl Surface {
    /// Replaces the value at `path`.
    pub fn set(&self, path: &str, value: &(impl Serialize + ?Sized)) {
        self.patch("set", path, json::try_raw(value).map(Some));
    }

    /// Merges the fields of `value` into the object at `path`. `value` must serialize to a JSON object.
    pub fn merge(&self, path: &str, value: &(impl Serialize + ?Sized)) {
        self.patch("merge", path, json::try_raw(value).map(Some));
    }

    /// Appends `value` to the array at `path`.
    pub fn append(&self, path: &str, value: &(impl Serialize + ?Sized)) {
        self.patch("append", path, json::try_raw(value).map(Some));
    }

    /// Deletes the value at `path`.
    pub fn remove(&self, path: &str) {
        self.patch("remove", path, Ok(None));
    }

    /// Adds `by` to the number at `path`. `by` must serialize to a JSON number.
    pub fn increment(&self, path: &str, by: impl Serialize) {
        self.patch("increment", path, json::try_raw(&by).map(Some));
    }

    fn patch(&self, op: &str, path: &str, value: Result<Option<Box<RawValue>>>) {
        deferred::catch(|| {
            let patch = Patch { surface: &self.name, op, path, value: value? };
            emit("SURFACE_PATCH", &patch);
            Ok(())
        });
    }
}
