//! Finding the subject of a new execution. The subject is the person whose data the execution holds.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::Json;
use loom_manifest::Limits;
use serde_json::value::RawValue;

use super::Flow;

/// The subject of a new execution of `flow`.
///
/// The caller may name the subject in `given`, and the flow's entry may name a field of the input that holds
/// the subject. If both do, they must agree.
pub(crate) fn subject_of(
    limits: &Limits,
    flow: &Flow,
    input: &Json,
    given: Option<&str>,
) -> Result<Option<String>, String> {
    let mut subject = given.map(String::from);
    if let Some(entry) = flow.entry_name()
        && let Some(path) = flow.subject_path()
    {
        let refusal = |problem| format!("[flows.{entry}] takes its subject from `{path}`, {problem}");
        match read_subject(input, path) {
            None if given.is_none() => {
                return Err(refusal("and the input has no string or whole number there"));
            }
            None => {}
            Some(found) if given.is_some_and(|given| given != found) => {
                return Err(refusal("which names another subject than the one given"));
            }
            Some(found) => subject = Some(found),
        }
    }
    if let Some(name) = &subject {
        limits.check_name("the subject", name)?;
    }
    Ok(subject)
}

/// The string or whole number at the dotted `path` in `input`.
fn read_subject(input: &Json, path: &str) -> Option<String> {
    let value = value_at(input, path)?;
    let text = value.get();
    let is_whole_number = text.bytes().all(|byte| byte.is_ascii_digit());
    if is_whole_number { Some(text.into()) } else { serde_json::from_str(text).ok() }
}

/// The value at the dotted `path` in `input`.
pub(super) fn value_at(input: &Json, path: &str) -> Option<Arc<RawValue>> {
    let mut value = input.raw();
    for key in path.split_terminator('.') {
        let mut fields: BTreeMap<String, Arc<RawValue>> = serde_json::from_str(value.get()).ok()?;
        value = fields.remove(key)?;
    }
    Some(value)
}
