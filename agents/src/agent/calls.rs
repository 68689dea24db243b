//! Runs the tool calls of one turn. Approvals are requested first, one at a time. Then the steps run
//! concurrently.

use loom::{Failure, Result};
use serde_json::value::RawValue;

use super::{
    approval::{NOTIFY_FAILED, request_approval},
    menu::{Menu, ResolvedCall},
    settings::Settings,
};
use crate::{json::masked, messages::Call, syntax::id::RESERVED_CHARS};

const MAX_CONCURRENT_CALLS: usize = 8;
const MAX_CALLS_PER_TURN: usize = 64;

/// The output of a tool call, or the failure that the model is told of.
pub type CallOutcome = Result<Box<RawValue>>;

/// Returns the outcome of each call, in order. The function itself fails only if the execution is cancelled,
/// or if an approver could not be notified.
pub async fn run_calls(calls: &[Call], menu: &Menu, settings: &Settings) -> Result<Vec<CallOutcome>> {
    let mut authorized = Vec::new();
    for (index, call) in calls.iter().enumerate() {
        match propagate_cancellation(authorize(index, call, menu, settings).await)? {
            // A model would take this for a refusal, and nobody would learn that the approver was never asked.
            Err(failure) if failure.code == NOTIFY_FAILED => return Err(failure),
            call => authorized.push(call),
        }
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
        request_approval(&call, settings, menu.notification.as_ref()).await?;
    }
    Ok(call)
}

async fn run_step(ResolvedCall { tool, input }: ResolvedCall<'_>) -> CallOutcome {
    let step_name = tool.name.replace(RESERVED_CHARS, "_");
    let output: Box<RawValue> = loom::step(&tool.name, &input).id(step_name).await?;
    // Neither the model's provider nor the transcript's readers may see a sensitive field.
    Ok(masked(output, &tool.sensitive_output)?)
}

/// Moves a cancellation to the outer `Result`. Any other failure stays in the inner `Result`, for the model
/// to see.
fn propagate_cancellation<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(failure) if failure.is_cancelled() => Err(failure),
        result => Ok(result),
    }
}
