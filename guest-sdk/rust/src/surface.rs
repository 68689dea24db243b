//! State that a flow publishes. The host validates the patches and folds them.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::{Result, emit, json, unheard};

/// One of this execution's surfaces. Its calls do not wait, and trap in a tool.
pub fn surface(name: &str) -> Surface {
    Surface { name: name.to_owned() }
}

/// A JSON document that others can read. A path is keys joined by dots, and `""` is the root.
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
    /// Replaces what is at `path`.
    pub fn set(&self, path: &str, value: &(impl Serialize + ?Sized)) {
        self.patch("set", path, json::try_raw(value).map(Some));
    }

    /// Merges `value`, which must be an object in JSON, into the one at `path`.
    pub fn merge(&self, path: &str, value: &(impl Serialize + ?Sized)) {
        self.patch("merge", path, json::try_raw(value).map(Some));
    }

    /// Adds `value` to the end of the array at `path`.
    pub fn append(&self, path: &str, value: &(impl Serialize + ?Sized)) {
        self.patch("append", path, json::try_raw(value).map(Some));
    }

    /// Deletes what is at `path`.
    pub fn remove(&self, path: &str) {
        self.patch("remove", path, Ok(None));
    }

    /// Adds `by`, which must be a number in JSON, to the one at `path`.
    pub fn increment(&self, path: &str, by: impl Serialize) {
        self.patch("increment", path, json::try_raw(&by).map(Some));
    }

    fn patch(&self, op: &str, path: &str, value: Result<Option<Box<RawValue>>>) {
        unheard::postpone(|| {
            let patch = Patch { surface: &self.name, op, path, value: value? };
            emit("SURFACE_PATCH", &patch);
            Ok(())
        });
    }
}
