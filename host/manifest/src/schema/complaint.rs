//! Says where and why a value does not fit its schema.

use jsonschema::{ValidationError, error::ValidationErrorKind};
use loom_journal::excerpt;
use serde_json::Value;

use super::meter::{Misfit, address};

/// What is known of a value that does not fit.
pub(super) struct Complaint<'a> {
    pub(super) value: &'a Value,
    /// The validator's error, unless finding that took too much work.
    pub(super) error: Option<ValidationError<'a>>,
    /// An error of `anyOf` or `oneOf` names only the outermost value. The mistake is most likely here.
    pub(super) deepest: Option<Misfit>,
}

enum Step<'a> {
    Item(usize),
    Member(&'a str),
}

impl<'a> Complaint<'a> {
    /// May quote the value.
    pub(super) fn in_full(&self) -> String {
        let quote = |value: &Value| excerpt(&value.to_string());
        let inner = self.inner_place(|_| true);
        let inner = inner.map(|(pointer, value)| format!("look at {pointer}, which is {}", quote(value)));
        self.join(inner, |error| {
            let path = error.instance_path().as_str();
            let problem = error.masked_with(quote(self.value.pointer(path).unwrap_or(self.value)));
            match path {
                "" => problem.to_string(),
                path => format!("at {}, {problem}", excerpt(path)),
            }
        })
    }

    /// Holds nothing of the value, except names that `schema` itself lists as properties.
    pub(super) fn without_values(&self, schema: &Value) -> String {
        let inner = self.inner_place(|name| lists_property(schema, name));
        self.join(inner.map(|(pointer, _)| format!("look at {pointer}")), |error| match error.kind() {
            ValidationErrorKind::Required { property } => format!("{property} is a required property"),
            _ => format!("it fails the rule at {}", error.schema_path()),
        })
    }

    fn join(&self, inner: Option<String>, describe: impl Fn(&ValidationError<'a>) -> String) -> String {
        let outer = self.error.as_ref().map_or("it fits none of the alternatives".into(), describe);
        match inner {
            Some(inner) => format!("{outer}; {inner}"),
            None => outer,
        }
    }

    /// The deepest misfit and its pointer, if that says more than the error does.
    fn inner_place(&self, may_show: impl Fn(&str) -> bool) -> Option<(String, &'a Value)> {
        const MAX_POINTER_BYTES: usize = 2000;
        let is_vague = self.error.as_ref().is_none_or(|error| {
            matches!(
                error.kind(),
                ValidationErrorKind::AnyOf { .. } | ValidationErrorKind::OneOfNotValid { .. }
            )
        });
        let error_depth =
            self.error.as_ref().map_or(0, |it| it.instance_path().as_str().matches('/').count());
        let deepest = self.deepest.filter(|it| is_vague && it.depth as usize > error_depth)?;
        let mut steps = Vec::new();
        let found = find(self.value, deepest.address, &mut steps)?;
        let mut pointer = String::new();
        for step in steps.iter().rev() {
            pointer += &match step {
                _ if pointer.len() > MAX_POINTER_BYTES => return Some((pointer + "/…", found)),
                Step::Item(index) => format!("/{index}"),
                Step::Member(name) if may_show(name) => {
                    format!("/{}", excerpt(name).replace('~', "~0").replace('/', "~1"))
                }
                Step::Member(_) => "/*".into(),
            };
        }
        Some((pointer, found))
    }
}

/// Finds the value at the address `sought`, and leaves the way to it in `steps`, last step first.
fn find<'a>(value: &'a Value, sought: usize, steps: &mut Vec<Step<'a>>) -> Option<&'a Value> {
    if address(value) == sought {
        return Some(value);
    }
    let items = value.as_array().into_iter().flatten().enumerate().map(|(at, it)| (Step::Item(at), it));
    let members = value.as_object().into_iter().flatten().map(|(name, it)| (Step::Member(name), it));
    for (step, child) in items.chain(members) {
        if let Some(found) = find(child, sought, steps) {
            steps.push(step);
            return Some(found);
        }
    }
    None
}

fn lists_property(schema: &Value, name: &str) -> bool {
    match schema {
        Value::Array(items) => items.iter().any(|item| lists_property(item, name)),
        Value::Object(keywords) => {
            schema["properties"].get(name).is_some() || keywords.values().any(|it| lists_property(it, name))
        }
        _ => false,
    }
}
