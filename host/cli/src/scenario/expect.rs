//! Compares the result of a scenario with what the scenario expects.

use std::{collections::BTreeMap, fmt::Display};

use loom_api::views::{StateView, Value};
use loom_journal::{Attributes, Json, Status, excerpt};
use serde_json::value::RawValue;

use super::{
    chain::step_ids,
    format::{Expectation, json_or_null},
};

/// Values that are nested deeper than this are compared as text, which bounds the recursion.
const MAX_DEPTH: usize = 256;

/// Returns a message for each way in which `chain` differs from `expect`.
pub(super) fn find_mismatches(expect: &Expectation, chain: &[StateView]) -> Vec<String> {
    let state = chain.last().expect("a chain has at least one execution");
    let mut mismatches = Vec::new();

    let status = expected_status(expect);
    let status_matches = state.status == status;
    if !status_matches {
        mismatches.push(mismatch("status", status, describe_status(state)));
    }

    let minified = |value: &Value| json_or_null(Some(value)).minified();
    match (&expect.output, &state.output) {
        (Some(expected), Some(actual)) if !is_same_output(expected, actual) => {
            mismatches.push(mismatch("output", minified(expected), minified(actual)));
        }
        (Some(_), None) if status_matches => mismatches.push(mismatch("output", "an output", "none")),
        _ => {}
    }

    // If the status is wrong, the message about the status already gives the error or the wait.
    if status_matches {
        let error_code = state.error.as_ref().map(|error| &*error.code);
        let waiting_on = state.suspended_on.as_ref().map(|suspension| &*suspension.on);
        mismatches.extend(compare_text("error", expect.error.as_deref(), error_code));
        mismatches.extend(compare_text("waitingOn", expect.waiting_on.as_deref(), waiting_on));
    }

    if let Some(expected) = &expect.steps {
        let actual = step_ids(chain);
        if *expected != actual {
            mismatches.push(mismatch("steps", expected.join(", "), actual.join(", ")));
        }
    }

    if let Some(expected) = &expect.attributes {
        let actual = &state.attributes;
        // This turns numbers and booleans into text, as the engine does.
        match Attributes::default().with(&json_or_null(Some(expected))) {
            Ok(expected) if expected == *actual => {}
            Ok(expected) => {
                mismatches.push(mismatch("attributes", Json::of(&expected).text(), Json::of(actual).text()));
            }
            Err(why) => mismatches.push(format!("in `expect`, {why}")),
        }
    }
    mismatches
}

pub(super) fn is_same_output(expected: &RawValue, actual: &RawValue) -> bool {
    is_same_json(expected, actual, 0)
}

pub(super) fn mismatch(field: &str, expected: impl Display, actual: impl Display) -> String {
    format!("{field}\nexpected: {expected}\nactual:   {actual}")
}

/// Returns a message if the scenario expects a value for `field` and the actual value differs.
fn compare_text(field: &str, expected: Option<&str>, actual: Option<&str>) -> Option<String> {
    let expected = expected?;
    (actual != Some(expected)).then(|| mismatch(field, expected, excerpt(actual.unwrap_or("none"))))
}

fn expected_status(expect: &Expectation) -> Status {
    match expect {
        Expectation { status: Some(status), .. } => *status,
        Expectation { waiting_on: Some(_), .. } => Status::Suspended,
        Expectation { error: Some(_), .. } => Status::Failed,
        _ => Status::Completed,
    }
}

/// Returns the status, with the execution's error or its first wait.
fn describe_status(state: &StateView) -> String {
    let cause = if let Some(error) = &state.error {
        format!(", with {}: {}", error.code, error.message)
    } else if let Some(wait) = state.waiting.first() {
        format!(", on `{}` {}", wait.on, wait.message.as_deref().unwrap_or_default())
    } else {
        String::new()
    };
    format!("{}{}", state.status, cause.trim_end())
}

/// True if two values are the same apart from key order, spacing and escapes. Two integers are compared
/// digit by digit.
fn is_same_json(a: &RawValue, b: &RawValue, depth: usize) -> bool {
    if a.get() == b.get() || depth > MAX_DEPTH {
        Json::of(&a).minified() == Json::of(&b).minified()
    } else if let Some((a, b)) = parse_both::<Vec<&RawValue>>(a, b) {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same_json(a, b, depth + 1))
    } else if let Some((a, b)) = parse_both::<BTreeMap<String, &RawValue>>(a, b) {
        a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| is_same_json(a, b, depth + 1))
    } else if let Some((a_number, b_number)) = parse_both::<f64>(a, b) {
        // Two different integers can round to the same float.
        let is_float = |number: &RawValue| number.get().contains(['.', 'e', 'E']);
        a_number == b_number && (is_float(a) || is_float(b))
    } else {
        parse_both::<String>(a, b).is_some_and(|(a, b)| a == b)
    }
}

fn parse_both<'a, T: serde::Deserialize<'a>>(a: &'a RawValue, b: &'a RawValue) -> Option<(T, T)> {
    serde_json::from_str(a.get()).ok().zip(serde_json::from_str(b.get()).ok())
}
