//! Publishes events, which start the flows that subscribe to them. Each is a step of the tool `loom.publish`.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::bindings::concurrent;
use crate::executor::{Operation, impl_future};
use crate::{failure, json, step};

const TOOL: &str = "loom.publish";

/// Starts every flow whose `on` lists `event_type`, with `payload` as its input. Await the result to get the
/// ids of those executions.
///
/// The flow's manifest entry must list the tool `loom.publish`.
pub fn publish(event_type: &str, payload: &(impl Serialize + ?Sized)) -> Publish {
    let operation = Operation::default();
    let payload = operation.check_argument(json::try_raw(payload));
    Publish { event: Event { event_type: event_type.into(), payload, id: None, subject: None }, operation }
}

/// The future that [`publish`] returns.
#[must_use = "an event is published only when awaited"]
pub struct Publish {
    event: Event,
    operation: Operation,
}

#[derive(Serialize)]
struct Event {
    #[serde(rename = "type")]
    event_type: String,
    payload: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<String>,
}

#[derive(Deserialize)]
struct Output {
    executions: Vec<String>,
}

impl Publish {
    /// Sets the event's id. Events of one type that have the same id start each flow only once.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.event.id = Some(id.into());
        self
    }

    /// Names the person whose data the event holds.
    pub fn subject(mut self, subject: impl Into<String>) -> Self {
        self.event.subject = Some(subject.into());
        self
    }
}

impl_future!(
    Publish -> Vec<String>,
    |publish| concurrent::execute(&step::<()>(TOOL, &publish.event).task),
    |_, json| {
        let output: Output =
            failure::parse(json, "invalid_output", format_args!("the output of tool `{TOOL}`"))?;
        Ok(output.executions)
    },
);
