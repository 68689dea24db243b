//! Gates, which suspend a flow until a person or an external system answers.

use std::marker::PhantomData;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use crate::bindings::{concurrent, types};
use crate::executor::{Operation, impl_future};
use crate::{failure, json, time};

/// Opens the gate `name` and waits for an answer, which `loom resume ID NAME` gives.
///
/// The host rejects an answer that does not match the schema of `T`, and the gate stays open.
pub fn gate<T: JsonSchema>(name: &str) -> Gate<T> {
    let request = types::Gate {
        on: name.into(),
        timeout_ms: None,
        correlation_key: None,
        view: None,
        answer_schema: Some(json::encode(&schemars::schema_for!(T))),
        options: None,
    };
    Gate { request, operation: Operation::default(), answer: PhantomData }
}

/// A gate whose answer is a `T`. Dropping this future closes the gate.
#[must_use = "a gate opens only when awaited"]
pub struct Gate<T> {
    request: types::Gate,
    operation: Operation,
    answer: PhantomData<fn() -> T>,
}

impl<T> Gate<T> {
    /// Makes the gate fail with `loom.timeout` if no answer arrives within `timeout`.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.request.timeout_ms = Some(time::millis(timeout));
        self
    }

    /// Sets the data that the approver sees.
    pub fn view(mut self, view: &(impl Serialize + ?Sized)) -> Self {
        self.request.view = Some(self.operation.check_argument(json::try_encode(view)));
        self
    }

    /// Labels the gate with a key that an external system knows, such as a ticket number.
    pub fn correlation_key(mut self, key: impl Into<String>) -> Self {
        self.request.correlation_key = Some(key.into());
        self
    }
}

impl_future!(
    Gate<T> -> T,
    |gate| concurrent::suspend(&gate.request),
    |gate, json| failure::parse(json, "invalid_answer", format_args!("the answer to `{}`", gate.request.on)),
);
