//! Finding the subject of a new execution, which is the person whose data it holds.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::Json;
use loom_manifest::Limits;
use serde_json::value::RawValue;

use super::Flow;

/// The subject of an execution of `flow`: the one that is `given`, or that its entry finds in its input.
pub(crate) fn subject_of(
    limits: &Limits,
    flow: &Flow,
    input: &Json,
    given: Option<&str>,
) -> Result<Option<String>, String> {
    let path = flow.entry.as_ref().and_then(|(name, spec)| Some((name, spec.subject.as_deref()?)));
    let find = |path: &str| {
        let field = |value: Arc<RawValue>, key| {
            serde_json::from_str::<BTreeMap<String, _>>(value.get()).ok()?.remove(key)
        };
        let value: Arc<RawValue> = path.split_terminator('.').try_fold(input.raw(), field)?;
        let is_integer = value.get().bytes().all(|byte| byte.is_ascii_digit());
        if is_integer { Some(value.get().into()) } else { serde_json::from_str::<String>(value.get()).ok() }
    };
    let subject = match (path, path.and_then(|(_, path)| find(path)), given) {
        (Some((name, path)), None, None) => {
            return Err(format!(
                "[flows.{name}] takes its subject from `{path}`, and the input has no string or whole number there"
            ));
        }
        (Some((name, path)), Some(found), Some(given)) if found != given => {
            return Err(format!(
                "[flows.{name}] takes its subject from `{path}`, which names another than the one given"
            ));
        }
        (_, found, given) => found.or(given.map(Into::into)),
    };
    subject.iter().try_for_each(|name| limits.check_name("the subject", name)).map(|()| subject)
}
