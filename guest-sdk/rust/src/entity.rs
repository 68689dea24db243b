//! Runs an entity, which is keyed state that handles one request at a time.
//!
//! The host may restart an entity from its state's JSON between any two requests. So each handler gets a
//! state that was parsed from that JSON, and it cannot tell whether the entity was restarted.

use std::cell::OnceCell;
use std::future::poll_fn;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::accept::{Accept, Accepted};
use crate::export::{self, FlowSuccess, Schemas};
use crate::failure::DEADLOCK;
use crate::{Failure, Result, deferred, executor, failure, json, request};

thread_local! {
    static KEY: OnceCell<String> = const { OnceCell::new() };
}

/// Returns the key of the entity whose handler or query is running.
///
/// # Panics
///
/// Panics outside an entity.
pub fn entity_key() -> String {
    KEY.with(|key| key.get().cloned()).expect("only an entity's handlers and queries can call `entity_key`")
}

pub(crate) fn is_running() -> bool {
    KEY.with(|key| key.get().is_some())
}

/// One handler or query of the entity whose state is an `S`.
pub struct Method<S> {
    /// The name of its requests.
    pub name: &'static str,
    /// True for a query, and false for a handler.
    pub is_query: bool,
    /// Builds the schemas of its payload and its output.
    pub schemas: fn() -> Schemas,
    /// Takes the JSON of a payload, runs the method to its end, and returns the JSON of its output.
    pub run: fn(&mut S, &str) -> Result<String>,
}

/// Describes the entity that has these methods.
pub fn entity_schemas<S: JsonSchema>(methods: &[Method<S>]) -> Schemas {
    let declare = |is_query| {
        let chosen = methods.iter().filter(|method| method.is_query == is_query);
        chosen.map(|method| (method.name, (method.schemas)())).collect()
    };
    Schemas::default().with_requests(declare(false)).with_entity(declare(true), export::output_schema::<S>())
}

/// Implements [`Method::run`].
pub fn run_method<I: DeserializeOwned, O: Serialize, E: Into<Failure>>(
    name: &str,
    payload: &str,
    method: impl AsyncFnOnce(I) -> Result<O, E>,
) -> Result<String> {
    let output = executor::block_on(request::run_handler(name, payload, method)).unwrap_or_else(|| {
        let message =
            format!("`{name}` awaits something, but has no step, child, gate, timer or receive open");
        Err(deferred::cancellation().unwrap_or(Failure::permanent(DEADLOCK, message)))
    });
    executor::abandon_all();
    deferred::apply_to(output).map_err(deferred::add_failed_compensations)
}

#[derive(Deserialize)]
struct Input {
    key: String,
    #[serde(default, deserialize_with = "present")]
    state: Option<Box<RawValue>>,
    query: Option<String>,
    #[serde(default)]
    payload: Box<RawValue>,
}

/// Keeps a state of `null` distinct from a missing state.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

/// Answers the query in `input`, if it has one. Otherwise handles requests until the entity is cancelled.
pub fn run_entity<S: Default + Serialize + DeserializeOwned>(
    id: &str,
    input: &str,
    methods: &[Method<S>],
) -> Result<FlowSuccess> {
    let input: Input = failure::parse(input, "invalid_input", format_args!("the input of entity `{id}`"))?;
    KEY.with(|key| key.set(input.key)).expect("an instance runs only one flow");
    let committed = input.state.map(|state| state.get().to_owned());
    let mut entity = Entity { id, methods, committed, parsed: None };
    if let Some(query) = input.query {
        let run = entity.method(&query, true)?.run;
        return run(&mut entity.take_state()?, input.payload.get()).map(FlowSuccess::Completed);
    }
    loop {
        let mut accept = Accept::default();
        let request = executor::block_on(poll_fn(|cx| accept.poll(cx))).expect("an `accept` is open")?;
        // Failures that one request leaves unreported must not reach the next.
        deferred::Scope::default().enter(|| entity.serve(&request));
        if let Some(cancellation) = deferred::cancellation() {
            return Err(cancellation);
        }
    }
}

struct Entity<'a, S> {
    id: &'a str,
    methods: &'a [Method<S>],
    /// The JSON of the state that the host has. It is `None` until a handler succeeds.
    committed: Option<String>,
    /// The result of parsing `committed`, if no handler has used it yet.
    parsed: Option<S>,
}

/// What a successful handler produced.
struct Handled<S> {
    output: String,
    state_json: String,
    /// The result of parsing `state_json`.
    state: S,
}

impl<S: Default + Serialize + DeserializeOwned> Entity<'_, S> {
    fn method(&self, name: &str, is_query: bool) -> Result<&Method<S>> {
        let found = self.methods.iter().find(|method| method.name == name && method.is_query == is_query);
        let kind = if is_query { "query" } else { "handler" };
        found.ok_or_else(|| Failure::permanent("not_found", format!("`{}` has no {kind} `{name}`", self.id)))
    }

    /// Returns a copy of the committed state.
    fn take_state(&mut self) -> Result<S> {
        match (self.parsed.take(), &self.committed) {
            (Some(state), _) => Ok(state),
            (None, Some(json)) => self.parse("stored", json),
            (None, None) => Ok(S::default()),
        }
    }

    fn parse(&self, which: &str, json: &str) -> Result<S> {
        failure::parse(json, "invalid_state", format_args!("the {which} state of entity `{}`", self.id))
    }

    fn run_handler(&mut self, request: &Accepted) -> Result<Handled<S>> {
        let run = self.method(&request.name, false)?.run;
        let mut state = self.take_state()?;
        let output = run(&mut state, request.payload.get())?;
        let state_json = json::try_encode(&state)?;
        // A state that cannot be read back would fail every later request, so it fails this one instead.
        let state = self.parse("new", &state_json)?;
        Ok(Handled { output, state_json, state })
    }

    fn serve(&mut self, request: &Accepted) {
        match self.run_handler(request) {
            Ok(Handled { output, state_json, state }) => {
                let is_changed = self.committed.as_ref() != Some(&state_json);
                if request.reply(Ok(output), is_changed.then_some(&state_json)) {
                    self.committed = Some(state_json);
                    self.parsed = Some(state);
                }
            }
            Err(failure) => {
                request.reply(Err(failure), None);
            }
        }
    }
}
