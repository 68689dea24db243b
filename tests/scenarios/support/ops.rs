//! Builders for the input of the flow `script`, which is a JSON array of operations.
//!
//! The flow runs the operations in order, and returns an array of the outcomes that it saw. A request
//! (a step, gate, sleep, receive or child) becomes an operation through [`call`] or [`open`]. The `Op`
//! enum in `tests/guests/script` lists every operation.

use serde_json::{Value, json};

/// Waits for the next open request to finish.
pub const NEXT: &str = "next";
/// Waits for every open request to finish.
pub const DRAIN: &str = "drain";
/// Adds the time and some random bits to the output.
pub const OBSERVE: &str = "observe";
/// Emits the time, some random bits and the execution's id. A replay that sees other values diverges.
pub const OBSERVE_ALOUD: &str = "observeAloud";

/// Makes a request and waits for its outcome.
pub fn call(request: Value) -> Value {
    json!({"call": request})
}

/// Makes a request without waiting. [`NEXT`] or [`DRAIN`] collects the outcome.
pub fn open(request: Value) -> Value {
    json!({"open": request})
}

/// Adds a field to a step, gate or child.
pub fn with(mut request: Value, key: &str, value: impl Into<Value>) -> Value {
    request.as_object_mut().unwrap().values_mut().next().unwrap()[key] = value.into();
    request
}

pub fn step(id: &str, tool: &str, input: impl Into<Value>) -> Value {
    json!({"step": {"id": id, "tool": tool, "input": {"json": input.into()}}})
}

/// Calls the pure tool `echo` and waits for its outcome.
pub fn echo(input: impl Into<Value>) -> Value {
    call(step("echo", "echo", input))
}

/// Returns a step that sends the mock a request named `name`. `tool` is usually `safe`, which is
/// idempotent, or `once`, which is not.
pub fn ask(tool: &str, name: &str) -> Value {
    step(name, tool, json!({"name": name}))
}

/// Returns a step that the `url` tools of a [`Sim`](super::sim::Sim) answer after `ms` milliseconds.
pub fn timed(tool: &str, name: &str, ms: u64) -> Value {
    step(name, tool, json!({"name": name, "ms": ms}))
}

pub fn gate(on: &str) -> Value {
    json!({"gate": {"on": on}})
}

pub fn sleep(ms: u64) -> Value {
    json!({"sleep": ms})
}

pub fn receive(topic: &str) -> Value {
    json!({"receive": topic})
}

pub fn child(id: &str, ops: Value) -> Value {
    json!({"child": {"id": id, "flow": "script", "input": ops}})
}

pub fn emit(event_type: &str) -> Value {
    json!({"emit": [event_type, {"json": null}]})
}

/// If the last outcome was a failure, runs `ops` and then fails the flow with that failure.
pub fn on_failure(ops: Value) -> Value {
    json!({"onFailure": ops})
}

pub fn continue_as(ops: Value) -> Value {
    json!({"continue": {"json": ops}})
}

/// Runs `first` in version 1 of the component, and `later` in any other version.
pub fn version(first: Value, later: Value) -> Value {
    json!({"version": [first, later]})
}

/// Returns a script's output with each failure replaced by its code.
pub fn codes(seen: &Value) -> Value {
    seen.as_array().unwrap().iter().map(|it| it.get("code").unwrap_or(it).clone()).collect()
}
