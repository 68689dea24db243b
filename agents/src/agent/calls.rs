//! Runs the tool calls of one turn. Approvals are requested first, one at a time. Then the steps run
//! concurrently.

use std::time::Duration;

use loom::{Failure, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    menu::{Menu, ResolvedCall},
    settings::Settings,
};
use crate::{
    json::{mask, to_raw},
    messages::Call,
    syntax::id::RESERVED_CHARS,
};

const MAX_CONCURRENT_CALLS: usize = 8;
const MAX_CALLS_PER_TURN: usize = 64;

/// The output of a tool call, or the failure that the model is told of.
pub type CallOutcome = Result<Box<RawValue>>;

/// What the approver is shown.
#[derive(Serialize)]
struct ApprovalView<'a> {
    tool: &'a str,
    input: &'a RawValue,
}

// The log stores this type's schema with each gate, so its name and its doc comments must not change.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Approval {
    /// Whether the tool may run with this input.
    approved: bool,
    /// Why not, for the model.
    reason: Option<String>,
}

/// Returns the outcome of each call, in order. The function itself fails only if the execution is cancelled.
pub async fn run_calls(calls: &[Call], menu: &Menu, settings: &Settings) -> Result<Vec<CallOutcome>> {
    let mut authorized = Vec::new();
    for (index, call) in calls.iter().enumerate() {
        authorized.push(propagate_cancellation(authorize(index, call, menu, settings).await)?);
    }
    let run = async |call: Result<ResolvedCall<'_>>| match call {
        Ok(call) => propagate_cancellation(run_step(call).await),
        Err(refusal) => Ok(Err(refusal)),
    };
    loom::parallel(MAX_CONCURRENT_CALLS, authorized.into_iter().map(run)).await
}

/// Returns true if the failure means that the model made an invalid call.
pub fn is_model_error(failure: &Failure) -> bool {
    matches!(
        failure.code.as_str(),
        "tool_not_on_menu" | "invalid_tool_input" | "invalid_input" | "loom.blocked" | "loom.invalid"
    )
}

/// Checks the call at `index` in its turn, and gets it approved if its tool needs that.
async fn authorize<'a>(
    index: usize,
    call: &Call,
    menu: &'a Menu,
    settings: &Settings,
) -> Result<ResolvedCall<'a>> {
    if index >= MAX_CALLS_PER_TURN {
        let message = format!("one turn may make {MAX_CALLS_PER_TURN} calls");
        return Err(Failure::permanent("too_many_calls", message));
    }
    let call = menu.resolve(call)?;
    if call.tool.needs_approval {
        request_approval(&call, settings).await?;
    }
    Ok(call)
}

async fn request_approval(call: &ResolvedCall<'_>, settings: &Settings) -> Result<()> {
    let mut gate = loom::gate("approval").view(&ApprovalView { tool: &call.tool.name, input: &call.input });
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

async fn run_step(ResolvedCall { tool, input }: ResolvedCall<'_>) -> CallOutcome {
    let step_name = tool.name.replace(RESERVED_CHARS, "_");
    let output: Box<RawValue> = loom::step(&tool.name, &input).id(step_name).await?;
    if tool.sensitive_output.is_empty() {
        return Ok(output);
    }
    // Neither the model's provider nor the transcript's readers may see a sensitive field.
    let mut output = serde_json::from_str(output.get())?;
    for pointer in &tool.sensitive_output {
        mask(&mut output, pointer);
    }
    Ok(to_raw(&output))
}

/// Moves a cancellation to the outer `Result`. Any other failure stays in the inner `Result`, for the model
/// to see.
fn propagate_cancellation<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(failure) if failure.is_cancelled() => Err(failure),
        result => Ok(result),
    }
}
