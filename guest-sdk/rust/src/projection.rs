//! Runs a projection, which folds the events of each execution into a state that the host can query.
//!
//! The host decides how many events one call folds. So the state passes through its JSON after every event,
//! and a handler cannot tell where a call began.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::export::{FlowSuccess, Schemas};
use crate::{Failure, Result, failure, json};

/// An event of an execution's log, as the handler of a [`projection`](macro@crate::projection) gets it.
///
/// `P` is the type of the payload. The default ignores the payload.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Event<P = IgnoredAny> {
    /// The type that the flow emitted, or a kernel event's type such as `STEP_COMPLETED`.
    #[serde(rename = "type")]
    pub event_type: String,
    /// The event's payload. Each sensitive field holds the text `[masked]`.
    pub payload: P,
    /// The event's position in its log.
    pub sequence: u64,
    /// When the event was recorded, in milliseconds since the Unix epoch.
    pub timestamp: u64,
    /// The execution whose log has the event.
    pub execution_id: String,
    /// That execution's flow.
    pub flow: String,
    /// The id of the step or the gate that a kernel event belongs to.
    pub id: Option<String>,
}

impl<P> Event<P> {
    /// Makes an event for a unit test. Its other fields are zero or empty.
    ///
    /// ```
    /// #[derive(Default, serde::Serialize, serde::Deserialize)]
    /// struct Total(u64);
    ///
    /// #[loom::projection]
    /// impl Total {
    ///     #[on("PAID")]
    ///     fn paid(&mut self, event: loom::Event<u64>) {
    ///         self.0 += event.payload;
    ///     }
    /// }
    ///
    /// loom::export!(projections: [Total]);
    ///
    /// fn main() {
    ///     let mut total = Total::default();
    ///     total.paid(loom::Event::new("PAID", 7));
    ///     assert_eq!(total.0, 7);
    /// }
    /// ```
    pub fn new(event_type: &str, payload: P) -> Self {
        Self {
            event_type: event_type.to_owned(),
            payload,
            sequence: 0,
            timestamp: 0,
            execution_id: String::new(),
            flow: String::new(),
            id: None,
        }
    }
}

/// An event whose payload has not been parsed yet.
pub type RawEvent = Event<Box<RawValue>>;

/// How the projection whose state is an `S` folds one type of event.
pub struct EventHandler<S> {
    /// The type of the events.
    pub event_type: &'static str,
    /// Parses the event's payload, and runs the method.
    pub run: fn(&mut S, RawEvent) -> Result<()>,
}

/// What the handler of a projection can return.
#[diagnostic::on_unimplemented(
    message = "a projection's handler must change `self`, and return nothing or a `Result<()>`"
)]
pub trait Folded {
    /// Returns the handler's failure, if it failed.
    fn into_result(self) -> Result<()>;
}

impl Folded for () {
    fn into_result(self) -> Result<()> {
        Ok(())
    }
}

impl<E: Into<Failure>> Folded for Result<(), E> {
    fn into_result(self) -> Result<()> {
        self.map_err(Into::into)
    }
}

/// Gives an event the payload type that its handler takes.
pub fn parse_event<P: DeserializeOwned>(event: RawEvent) -> Result<Event<P>> {
    let Event { event_type, payload, sequence, timestamp, execution_id, flow, id } = event;
    let payload =
        failure::parse(payload.get(), "invalid_input", format_args!("the payload of `{event_type}`"))?;
    Ok(Event { event_type, payload, sequence, timestamp, execution_id, flow, id })
}

/// Describes the projection that has these handlers.
pub fn projection_schemas<S: Default + Serialize>(
    version: Option<&str>,
    handlers: &[EventHandler<S>],
) -> Schemas {
    #[derive(Serialize)]
    struct Description<'a, S> {
        #[serde(skip_serializing_if = "Option::is_none")]
        version: Option<&'a str>,
        events: Vec<&'a str>,
        initial: S,
    }

    let events = handlers.iter().map(|handler| handler.event_type).collect();
    Schemas::of_projection(json::raw(&Description { version, events, initial: S::default() }))
}

/// The state of one execution, and the events that it has yet to fold.
#[derive(Deserialize)]
struct Fold {
    state: Box<RawValue>,
    events: Vec<RawEvent>,
}

/// Folds the events of each execution in `input`, and returns the new states in the same order.
pub fn run_projection<S: Serialize + DeserializeOwned>(
    id: &str,
    input: &str,
    handlers: &[EventHandler<S>],
) -> Result<FlowSuccess> {
    let parse_state = |which: &str, json: &RawValue| -> Result<S> {
        failure::parse(json.get(), "invalid_state", format_args!("the {which} state of projection `{id}`"))
    };
    let folds: Vec<Fold> =
        failure::parse(input, "invalid_input", format_args!("the input of projection `{id}`"))?;
    let mut states = Vec::with_capacity(folds.len());
    for Fold { state: mut state_json, events } in folds {
        let mut state = parse_state("stored", &state_json)?;
        for event in events {
            let Some(handler) = handlers.iter().find(|handler| handler.event_type == event.event_type) else {
                continue;
            };
            (handler.run)(&mut state, event)?;
            state_json = json::try_raw(&state)?;
            state = parse_state("new", &state_json)?;
        }
        states.push(state_json);
    }
    json::try_encode(&states).map(FlowSuccess::Completed)
}
