//! Questions that someone outside answers.

use std::marker::PhantomData;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use crate::bindings::{concurrent, types};
use crate::executor::{Wait, operation};
use crate::{failure, json, time};

/// Waits for `loom resume ID NAME`. The host refuses an answer that does not fit `T`'s schema.
pub fn gate<T: JsonSchema>(name: &str) -> Gate<T> {
    let request = types::Gate {
        on: name.into(),
        timeout_ms: None,
        correlation_key: None,
        view: None,
        answer_schema: Some(json::encode(&schemars::schema_for!(T))),
        options: None,
    };
    Gate { request, wait: Wait::default(), answer: PhantomData }
}

/// A question whose answer is a `T`. Dropping it closes the gate.
#[must_use = "a gate opens only when awaited"]
pub struct Gate<T> {
    request: types::Gate,
    wait: Wait,
    answer: PhantomData<fn() -> T>,
}

impl<T> Gate<T> {
    /// Fails with `loom.timeout` if no answer comes in time.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.request.timeout_ms = Some(time::millis(timeout));
        self
    }

    /// Sets what the approver is shown.
    pub fn view(mut self, view: &(impl Serialize + ?Sized)) -> Self {
        self.request.view = Some(self.wait.accept(json::try_encode(view)));
        self
    }

    /// Labels the gate with a key that an outside system knows, such as a ticket number.
    pub fn correlation_key(mut self, key: impl Into<String>) -> Self {
        self.request.correlation_key = Some(key.into());
        self
    }
}

operation!(
    Gate<T> -> T,
    |gate| concurrent::suspend(&gate.request),
    |gate, json| failure::parse(json, "invalid_answer", format_args!("the answer to `{}`", gate.request.on)),
);
