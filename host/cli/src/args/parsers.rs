//! Parsers for the values of options.

use loom_manifest::{Priority, Size, Span};

/// Parses an option's text as the API parses the same string in a request.
pub(super) fn api_value<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(text.into())
}

pub(super) fn lease(text: &str) -> Result<Span, String> {
    let span: Span = api_value(text).map_err(|error| error.to_string())?;
    if (1000..=3_600_000).contains(&span.0) { Ok(span) } else { Err("a lease must be from 1s to 1h".into()) }
}

pub(super) fn priority(text: &str) -> Result<Priority, String> {
    text.parse::<i64>().map_err(|error| error.to_string())?.try_into()
}

pub(super) fn memory(text: &str) -> Result<Size, String> {
    let size = Size::try_from(text.to_owned())?;
    if size.0 >= 1 << 20 { Ok(size) } else { Err("the memory must be 1MiB or more".into()) }
}
