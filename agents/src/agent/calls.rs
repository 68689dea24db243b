//! Carrying out the calls of one turn: approvals one by one, and then the steps side by side.

use std::time::Duration;

use loom::{Failure, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{
    Settings,
    menu::{Item, Menu},
};
use crate::messages::{Call, raw};

const AT_ONCE: usize = 8;
const MAX_CALLS: usize = 64;

#[derive(Serialize)]
struct View<'a> {
    tool: &'a str,
    input: &'a RawValue,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Approval {
    /// Whether the tool may run with this input.
    approved: bool,
    /// Why not, for the model.
    reason: Option<String>,
}

async fn approve(item: &Item, input: &RawValue, settings: &Settings) -> Result<()> {
    let mut gate = loom::gate("approval").view(&View { tool: &item.tool, input });
    if let Some(ms) = settings.approval_timeout_ms {
        gate = gate.timeout(Duration::from_millis(ms));
    }
    let reason = match gate.await {
        Ok(Approval { approved: true, .. }) => return Ok(()),
        Ok(Approval { reason, .. }) => reason.unwrap_or("a person has refused this call".into()),
        Err(failure) if failure.is_timeout() => "nobody approved this call in time".into(),
        Err(failure) => return Err(failure),
    };
    Err(Failure::permanent("not_approved", reason))
}

/// Hides what `pointer` reaches, in which `*` is any key.
fn mask(value: &mut Value, pointer: &str) {
    let Some(rest) = pointer.strip_prefix('/') else { return *value = "[masked]".into() };
    let (step, rest) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    match (step, value) {
        ("*", Value::Object(fields)) => fields.values_mut().for_each(|field| mask(field, rest)),
        ("*", Value::Array(items)) => items.iter_mut().for_each(|item| mask(item, rest)),
        (_, value) => value.pointer_mut(&format!("/{step}")).into_iter().for_each(|inner| mask(inner, rest)),
    }
}

async fn perform(item: &Item, input: Box<RawValue>) -> Result<Box<RawValue>> {
    let output: Box<RawValue> =
        loom::step(&item.tool, &input).id(item.tool.replace(['#', '~', '/'], "_")).await?;
    if item.sensitive.is_empty() {
        return Ok(output);
    }
    // A field that is marked as sensitive is not for a provider's eyes, nor for the transcript's readers.
    let mut output = serde_json::from_str(output.get())?;
    item.sensitive.iter().for_each(|pointer| mask(&mut output, pointer));
    Ok(raw(&output))
}

/// Each call's outcome. Only a cancellation fails the whole.
pub async fn carry_out(
    calls: &[Call],
    menu: &Menu,
    settings: &Settings,
) -> Result<Vec<Result<Box<RawValue>>>> {
    let mut cleared = Vec::new();
    for (at, call) in calls.iter().enumerate() {
        let clear = async {
            if at >= MAX_CALLS {
                return Err(Failure::permanent(
                    "too_many_calls",
                    format!("one turn may make {MAX_CALLS} calls"),
                ));
            }
            let (item, input) = menu.resolve(call)?;
            if item.needs_approval {
                approve(item, &input, settings).await?;
            }
            Ok((item, input))
        };
        cleared.push(unless_cancelled(clear.await)?);
    }
    let run = async |cleared: Result<(&Item, Box<RawValue>)>| match cleared {
        Ok((item, input)) => unless_cancelled(perform(item, input).await),
        Err(refusal) => Ok(Err(refusal)),
    };
    loom::parallel(AT_ONCE, cleared.into_iter().map(run)).await
}

fn unless_cancelled<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(failure) if failure.is_cancelled() => Err(failure),
        result => Ok(result),
    }
}

/// Whether the model is to blame for a failure.
pub fn is_mistake(failure: &Failure) -> bool {
    ["tool_not_on_menu", "invalid_tool_input", "invalid_input", "loom.blocked", "loom.invalid"]
        .contains(&&*failure.code)
}
