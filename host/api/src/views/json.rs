//! The JSON conventions of requests and responses.

use std::sync::Arc;

use loom_journal::Json;
use serde_json::value::RawValue;

/// A user's JSON. Its text passes through unchanged, so numbers keep every digit.
pub type Value = Arc<RawValue>;

/// Converts an optional field of a request. A missing value becomes `null`.
pub(crate) fn json_or_null(value: Option<Value>) -> Json {
    value.map_or_else(Json::null, Into::into)
}

/// Declares response structs. The fields after a `;` are optional: see [`loom_journal::documents`].
macro_rules! responses {
    ($($documents:tt)*) => {
        loom_journal::documents! { derive(serde::Deserialize, schemars::JsonSchema); $($documents)* }
    };
}
pub(crate) use responses;
