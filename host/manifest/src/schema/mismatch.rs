//! Describing where and why a value does not fit its schema.

use jsonschema::{ValidationError, error::ValidationErrorKind};
use loom_journal::{excerpt, syntax::pointer::escape_key};
use serde_json::Value;

use super::meter::{ErrorLocation, address};

/// A pointer in a description is cut short once it is longer than this.
const MAX_POINTER_BYTES: usize = 2000;

/// What is known about a value that does not fit its schema.
pub(super) struct Mismatch<'a> {
    pub(super) value: &'a Value,
    /// The validator's error. It is `None` if finding the error took too much work.
    pub(super) error: Option<ValidationError<'a>>,
    /// The deepest part of the value that had an error. An error of `anyOf` or `oneOf` names only the outermost
    /// value, but the mistake is most likely in this part.
    pub(super) deepest_error: Option<ErrorLocation>,
}

/// A part of the checked value that a description points to.
struct Hint<'a> {
    pointer: String,
    value: &'a Value,
}

/// One segment of the path to a part of a value.
enum PathSegment<'a> {
    Item(usize),
    Member(&'a str),
}

impl<'a> Mismatch<'a> {
    /// A description that may quote the value.
    pub(super) fn describe(&self) -> String {
        let quote = |value: &Value| excerpt(&value.to_string());
        let summary = self.summarize(|error| {
            let path = error.instance_path().as_str();
            let problem = error.masked_with(quote(self.value.pointer(path).unwrap_or(self.value)));
            match path {
                "" => problem.to_string(),
                path => format!("at {}, {problem}", excerpt(path)),
            }
        });
        match self.hint(|_| true) {
            Some(hint) => format!("{summary}; look at {}, which is {}", hint.pointer, quote(hint.value)),
            None => summary,
        }
    }

    /// A description that reveals nothing of the value, except keys that `schema` itself lists as properties.
    pub(super) fn describe_without_values(&self, schema: &Value) -> String {
        let summary = self.summarize(|error| match error.kind() {
            ValidationErrorKind::Required { property } => format!("{property} is a required property"),
            _ => format!("it fails the rule at {}", error.schema_path()),
        });
        match self.hint(|name| lists_property(schema, name)) {
            Some(hint) => format!("{summary}; look at {}", hint.pointer),
            None => summary,
        }
    }

    fn summarize(&self, describe_error: impl Fn(&ValidationError<'a>) -> String) -> String {
        match &self.error {
            Some(error) => describe_error(error),
            None => "it fits none of the alternatives".into(),
        }
    }

    /// The deepest part that had an error, if pointing there says more than the validator's error does.
    /// In the pointer, a key that fails `may_show` is written as `*`.
    fn hint(&self, may_show: impl Fn(&str) -> bool) -> Option<Hint<'a>> {
        let deepest = self.deepest_error?;
        let error_depth = match &self.error {
            None => 0,
            Some(error) if is_about_alternatives(error) => {
                error.instance_path().as_str().matches('/').count()
            }
            Some(_) => return None,
        };
        if deepest.depth as usize <= error_depth {
            return None;
        }

        let mut reversed_path = Vec::new();
        let value = find_by_address(self.value, deepest.address, &mut reversed_path)?;
        let mut pointer = String::new();
        for segment in reversed_path.iter().rev() {
            if pointer.len() > MAX_POINTER_BYTES {
                pointer += "/…";
                break;
            }
            pointer += &match segment {
                PathSegment::Item(index) => format!("/{index}"),
                PathSegment::Member(name) if may_show(name) => format!("/{}", escape_key(&excerpt(name))),
                PathSegment::Member(_) => "/*".into(),
            };
        }
        Some(Hint { pointer, value })
    }
}

/// True if `error` says only that the value fits none of some alternatives.
fn is_about_alternatives(error: &ValidationError<'_>) -> bool {
    matches!(error.kind(), ValidationErrorKind::AnyOf { .. } | ValidationErrorKind::OneOfNotValid { .. })
}

/// Finds the part of `value` whose memory address is `target`, and pushes the path to it, last segment first.
fn find_by_address<'a>(
    value: &'a Value,
    target: usize,
    reversed_path: &mut Vec<PathSegment<'a>>,
) -> Option<&'a Value> {
    if address(value) == target {
        return Some(value);
    }
    let mut search = |segment, child| {
        let found = find_by_address(child, target, reversed_path)?;
        reversed_path.push(segment);
        Some(found)
    };
    match value {
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, item)| search(PathSegment::Item(index), item))
        }
        Value::Object(members) => {
            members.iter().find_map(|(name, member)| search(PathSegment::Member(name), member))
        }
        _ => None,
    }
}

/// True if any `properties` in `schema`, at any depth, has the key `name`.
fn lists_property(schema: &Value, name: &str) -> bool {
    match schema {
        Value::Array(items) => items.iter().any(|item| lists_property(item, name)),
        Value::Object(keywords) => {
            schema["properties"].get(name).is_some()
                || keywords.values().any(|inner| lists_property(inner, name))
        }
        _ => false,
    }
}
