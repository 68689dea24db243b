use std::sync::Arc;

use serde_json::value::RawValue;

/// A user's JSON, embedded as it is.
pub type Value = Arc<RawValue>;

/// Declares answers.
macro_rules! answers {
    ($($documents:tt)*) => {
        loom_journal::documents! { derive(serde::Deserialize, schemars::JsonSchema); $($documents)* }
    };
}
pub(crate) use answers;

/// A user's JSON, which is `null` if they gave none.
pub(crate) fn json(value: Option<Value>) -> loom_journal::Json {
    value.map_or_else(loom_journal::Json::null, Into::into)
}
