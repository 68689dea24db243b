//! Parsers for the values of options.

use loom_journal::Attributes;
use loom_manifest::{Priority, Size, Span};

/// Parses an option's text as the API parses the same string in a request.
pub(super) fn api_value<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(text.into())
}

/// One `--attribute` option.
#[derive(Clone)]
pub struct Attribute {
    name: String,
    value: String,
}

pub(super) fn attribute(text: &str) -> Result<Attribute, String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Attributes::check_name(name)?;
    Ok(Attribute { name: name.into(), value: value.into() })
}

/// Collects the `--attribute` options. Returns `None` if there are none.
pub(super) fn collect_attributes(options: &[Attribute]) -> Result<Option<Attributes>, String> {
    let mut attributes = Attributes::default();
    for Attribute { name, value } in options {
        // If one of the two were dropped, a bulk command would act on executions that the user has ruled out.
        if attributes.0.insert(name.clone(), value.clone()).is_some() {
            return Err(format!("--attribute gives `{name}` twice, and an attribute has only one value"));
        }
    }
    Ok((!attributes.is_empty()).then_some(attributes))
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
