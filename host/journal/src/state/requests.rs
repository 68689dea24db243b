//! The fold of the events about requests, and the state of an entity.
//!
//! An *entity* is a chain that handles one request at a time. Each reply that changes the entity's state holds
//! the whole new state. So the host can start a successor from that state without running any code.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{State, fold::FoldError};
use crate::{
    event::payload::{CallingStep, HandlerEnd, HandlerStart},
    values::{FrameNo, Json},
};

/// A request that the flow has taken and has not replied to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningRequest {
    /// The id that the caller gave the request.
    pub id: Arc<str>,
    /// The request's name.
    pub name: Arc<str>,
    /// The step that waits for the reply, if a flow made the request.
    pub caller: Option<CallingStep>,
}

/// The input of an execution of the entity `key`. A new entity has no `state`.
pub fn entity_input(key: &str, state: Option<&Json>) -> Json {
    #[derive(Serialize)]
    struct Input<'a> {
        key: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        state: Option<Arc<serde_json::value::RawValue>>,
    }
    Json::of(&Input { key, state: state.map(Json::raw) })
}

/// The state that an [`entity_input`] holds, if it has one.
pub fn state_in_entity_input(input: &Json) -> Option<Json> {
    #[derive(serde::Deserialize)]
    struct Input {
        #[serde(default, deserialize_with = "crate::present")]
        state: Option<Json>,
    }
    serde_json::from_str::<Input>(input.text()).ok()?.state
}

impl State {
    /// The entity's latest state. It is `None` while the entity has its initial state.
    pub fn latest_entity_state(&self) -> Option<Json> {
        self.entity_state.clone().or_else(|| state_in_entity_input(&self.start.input))
    }

    /// If the execution is an entity's, returns the input that gives a successor the entity's latest state.
    pub fn next_entity_input(&self) -> Option<Json> {
        let key = self.start.entity.as_ref()?;
        Some(match &self.entity_state {
            Some(state) => entity_input(key, Some(state)),
            None => self.start.input.clone(),
        })
    }

    pub(super) fn start_handler(
        &mut self,
        no: FrameNo,
        start: &HandlerStart,
        marks: &[String],
    ) -> Result<(), FoldError> {
        let HandlerStart { request_id, name, payload, caller } = start;
        let taken = serde_json::json!({"id": request_id, "name": name}).to_string();
        // The payload is added as text, so that its numbers keep their digits.
        let taken = format!("{},\"payload\":{}}}", taken.trim_end_matches('}'), payload.raw().get());
        let taken = Json::parse(&taken).map_err(|_| "its payload is not JSON")?;
        self.settle(no, Ok(taken), self.updated_at)?;
        let frame = &mut self.frames[no.0 as usize];
        frame.target = name.clone();
        // The event and the outcome have the payload under the same key.
        frame.sensitive_outcome = marks.into();
        let request = RunningRequest { id: request_id.clone(), name: name.clone(), caller: caller.clone() };
        self.requests.insert(no, request);
        Ok(())
    }

    pub(super) fn end_handler(&mut self, end: &HandlerEnd) -> Result<(), FoldError> {
        self.requests.remove(&end.request).ok_or("it replies to a request that is not running")?;
        if end.state.is_some() {
            self.entity_state.clone_from(&end.state);
        }
        Ok(())
    }
}
