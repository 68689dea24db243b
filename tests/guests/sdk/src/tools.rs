//! The tools that the probes call.

use std::time::Duration;

use loom::{Failure, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

#[derive(Serialize, Deserialize)]
pub enum Declined {
    OverLimit { limit: u64 },
}

impl From<Declined> for Failure {
    fn from(declined: Declined) -> Self {
        Failure::permanent("declined", "the card was declined").with_data(&declined)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    execution: String,
    step: String,
    attempt: u32,
    keyed: bool,
}

/// Returns its input.
#[loom::tool]
pub fn echo(input: Box<RawValue>) -> Result<Box<RawValue>> {
    Ok(input)
}

/// Doubles a number.
#[loom::tool]
pub fn double(n: u64) -> Result<u64> {
    Ok(n * 2)
}

/// Takes this many milliseconds.
#[loom::tool]
pub fn nap(ms: u64) -> Result<u64> {
    std::thread::sleep(Duration::from_millis(ms));
    Ok(ms)
}

/// Fails until the given attempt.
#[loom::tool]
pub fn flaky(succeed_on: u32) -> Result<u32> {
    match loom::tool::attempt().number {
        number if number >= succeed_on => Ok(number),
        _ => Err(Failure::transient("busy", "not yet").with_retry_after(Duration::from_millis(5))),
    }
}

/// Always fails, with a typed error.
#[loom::tool]
pub fn decline() -> Result<(), Declined> {
    Err(Declined::OverLimit { limit: u64::MAX })
}

/// Records that something was undone.
#[loom::tool]
pub fn undo(what: u64) -> Result<()> {
    loom::tool::emit("probe.undone", &what);
    Ok(())
}

/// Reports its attempt.
#[loom::tool]
pub fn whoami() -> Result<Identity> {
    let attempt = loom::tool::attempt();
    loom::tool::progress("looking");
    loom::tool::emit("probe.tool", &attempt.step_id);
    Ok(Identity {
        execution: attempt.execution_id,
        step: attempt.step_id,
        attempt: attempt.number,
        keyed: !attempt.idempotency_key.is_empty(),
    })
}
