//! Requests that a flow makes to another execution or to an entity. Each is a step of the tool `loom.call`.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::step::step_with_json;
use crate::{Step, json};

/// Makes the request `name` to the execution `execution_id`. Await the result to get the handler's output.
///
/// The flow's manifest entry must list the tool `loom.call`. If the request is declared in this crate, prefer
/// [`Request::call`](crate::Request::call), which checks the types.
pub fn call<T>(execution_id: &str, name: &str, payload: &(impl Serialize + ?Sized)) -> Step<T> {
    call_step(Callee::Execution { to: execution_id }, name, payload)
}

/// Refers to the entity of the flow `flow` that has this key. The first request creates the entity.
///
/// For an entity in this crate, prefer `TYPE::entity(key)`, which checks the names and the types.
pub fn entity(flow: &str, key: &str) -> EntityRef {
    EntityRef { flow: flow.into(), key: key.into() }
}

/// One entity, which need not exist yet.
#[derive(Clone, Debug)]
pub struct EntityRef {
    flow: String,
    key: String,
}

impl EntityRef {
    /// Calls the handler or query `name`. The flow's manifest entry must list the tool `loom.call`.
    pub fn call<T>(&self, name: &str, payload: &(impl Serialize + ?Sized)) -> Step<T> {
        call_step(Callee::Entity { entity: &self.flow, key: &self.key }, name, payload)
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Callee<'a> {
    Execution { to: &'a str },
    Entity { entity: &'a str, key: &'a str },
}

#[derive(Serialize)]
struct Input<'a> {
    #[serde(flatten)]
    callee: Callee<'a>,
    name: &'a str,
    payload: Box<RawValue>,
}

fn call_step<T>(callee: Callee, name: &str, payload: &(impl Serialize + ?Sized)) -> Step<T> {
    let input = json::try_raw(payload).map(|payload| json::encode(&Input { callee, name, payload }));
    step_with_json("loom.call", input)
}
