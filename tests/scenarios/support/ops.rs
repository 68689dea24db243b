//! Operations for the `script` guest.

use serde_json::{Value, json};

pub const NEXT: &str = "next";
pub const DRAIN: &str = "drain";
pub const OBSERVE: &str = "observe";
pub const OBSERVE_ALOUD: &str = "observeAloud";

pub fn call(request: Value) -> Value {
    json!({"call": request})
}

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

/// A blocking call of the pure tool `echo`.
pub fn echo(input: impl Into<Value>) -> Value {
    call(step("echo", "echo", input))
}

/// A step that asks the mock for `name`, through the tool `once` or the idempotent `safe`.
pub fn ask(tool: &str, name: &str) -> Value {
    step(name, tool, json!({"name": name}))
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

pub fn on_failure(ops: Value) -> Value {
    json!({"onFailure": ops})
}

pub fn continue_as(ops: Value) -> Value {
    json!({"continue": {"json": ops}})
}

pub fn version(first: Value, later: Value) -> Value {
    json!({"version": [first, later]})
}

/// What a script saw, with each failure reduced to its code.
pub fn codes(seen: &Value) -> Value {
    seen.as_array().unwrap().iter().map(|it| it.get("code").unwrap_or(it).clone()).collect()
}
