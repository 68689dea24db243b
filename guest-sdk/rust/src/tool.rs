//! The calls that a running tool can make to the host. They trap if a flow makes them.

use serde::Serialize;

use crate::bindings::tool_context;
use crate::failure::checked_name;
use crate::{Failure, deferred, json};

/// One attempt to run a tool for a step.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// The id of the execution that the step belongs to.
    pub execution_id: String,
    /// The step's id. A repeated id has a number, as in `charge#1`.
    pub step_id: String,
    /// The first attempt is number 1.
    pub number: u32,
    /// Every attempt of a step has the same key. Pass it to services that deduplicate requests.
    pub idempotency_key: String,
}

/// Returns the attempt that is running.
pub fn attempt() -> Attempt {
    let tool_context::Attempt { execution_id, step_id, number, idempotency_key } = tool_context::current();
    Attempt { execution_id, step_id, number, idempotency_key }
}

/// Appends a domain event. The host commits it together with the step's outcome.
///
/// If an argument is invalid, this does nothing, and the tool fails when it returns.
pub fn emit(event_type: &str, payload: &(impl Serialize + ?Sized)) {
    deferred::catch(|| {
        tool_context::emit(checked_name("event type", event_type)?, &json::try_encode(payload)?);
        Ok(())
    });
}

/// Returns true once the execution is being cancelled. A long tool should check this from time to time.
///
/// An `interruptible` tool that has called this gets five seconds to clean up before the host stops it.
pub fn is_cancelled() -> bool {
    tool_context::is_cancelled()
}

/// Streams provisional text to clients that are watching the execution. The log does not record it.
pub fn progress(delta: &str) {
    tool_context::progress(delta);
}

/// Reports tokens and cost that this attempt has used, which the host charges to the execution's budgets.
///
/// Repeated calls add up. The usage counts even if the attempt later fails.
pub fn report_usage(tokens: u64, cost_usd: f64) {
    deferred::catch(|| {
        if !(0.0..f64::INFINITY).contains(&cost_usd) {
            return Err(Failure::invalid(format!(
                "`cost_usd` must be a finite number that is zero or more, not {cost_usd}"
            )));
        }
        emit("loom.usage", &serde_json::json!({"tokens": tokens, "costUsd": cost_usd}));
        Ok(())
    });
}
