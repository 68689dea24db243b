//! What a running tool may ask of the host. These calls trap in a flow.

use serde::Serialize;

use crate::bindings::tool_context;
use crate::record::checked_event_type;
use crate::{Failure, json, unheard};

/// One run of a tool for a step.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// The execution that the step belongs to.
    pub execution_id: String,
    /// The step's id, numbered if it repeats: `charge#1`.
    pub step_id: String,
    /// Counts from 1.
    pub number: u32,
    /// The same for every attempt of one step. Pass it to services that deduplicate requests.
    pub idempotency_key: String,
}

/// The attempt that is running.
pub fn attempt() -> Attempt {
    let tool_context::Attempt { execution_id, step_id, number, idempotency_key } = tool_context::current();
    Attempt { execution_id, step_id, number, idempotency_key }
}

/// Appends a domain event, committed with the step's outcome. With a wrong argument, the tool fails.
pub fn emit(event_type: &str, payload: &(impl Serialize + ?Sized)) {
    unheard::postpone(|| {
        tool_context::emit(checked_event_type(event_type)?, &json::try_encode(payload)?);
        Ok(())
    });
}

/// Sends provisional text to whoever is watching. It is not journaled.
pub fn progress(delta: &str) {
    tool_context::progress(delta);
}

/// Adds to what this attempt has used, for budgets. It counts even if the attempt then fails.
pub fn report_usage(tokens: u64, cost_usd: f64) {
    unheard::postpone(|| {
        if !(0.0..f64::INFINITY).contains(&cost_usd) {
            return Err(Failure::invalid(format!(
                "`cost_usd` is a number that is zero or more, not {cost_usd}"
            )));
        }
        emit("loom.usage", &serde_json::json!({"tokens": tokens, "costUsd": cost_usd}));
        Ok(())
    });
}
