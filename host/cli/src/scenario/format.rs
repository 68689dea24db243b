//! The format of a scenario file. `docs/testing.md` is the reference.

use std::collections::BTreeMap;

use loom_api::views::Value;
use loom_journal::{Digest, ExecutionId, FailureKind, Json, Millis, Status, present};
use loom_manifest::Span;
use serde::Deserialize;

use super::start_time;

// In each struct, the fields after the semicolon are optional.
loom_journal::documents! {
    derive(Default, Deserialize);

    /// A scenario file.
    #[serde(deny_unknown_fields)]
    Scenario {
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        mocks: BTreeMap<String, Vec<Mock>>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        then: Vec<ScenarioAction>;
        flow: String,
        expect: Expectation,
        input: Value,
        attributes: Value,
        id: String,
        tenant: String,
        seed: Digest,
        #[serde(deserialize_with = "start_time::deserialize")]
        started_at: Millis
    }

    /// The outcome of one attempt.
    #[serde(deny_unknown_fields)]
    Mock {;
        #[serde(deserialize_with = "present")]
        output: Value,
        error: MockFailure,
        takes: Span
    }

    #[serde(deny_unknown_fields)]
    MockFailure {
        code: String;
        message: String,
        kind: FailureKind,
        data: Value
    }

    /// Something that happens outside the flow. Exactly one of the first six fields is set.
    #[serde(deny_unknown_fields)]
    ScenarioAction {;
        skip: Span,
        resume: String,
        send: String,
        cancel: String,
        call: String,
        publish: String,
        payload: Value,
        to: String,
        entity: String,
        key: String,
        /// The id of the request or of the event.
        id: String,
        at: Span,
        reply: ExpectedReply,
        /// What the event must start, by flow.
        starts: BTreeMap<String, Expectation>
    }

    /// Exactly one field is set.
    #[serde(deny_unknown_fields)]
    ExpectedReply {;
        #[serde(deserialize_with = "present")]
        output: Value,
        error: String,
        refused: bool
    }

    #[serde(deny_unknown_fields)]
    Expectation {;
        status: Status,
        #[serde(deserialize_with = "present")]
        output: Value,
        error: String,
        waiting_on: String,
        steps: Vec<String>,
        attributes: Value
    }
}

impl Scenario {
    pub fn parse(text: &str) -> Result<Self, String> {
        let scenario: Self = serde_json::from_str(text).map_err(|error| error.to_string())?;
        for (key, outcomes) in &scenario.mocks {
            if outcomes.is_empty() || !outcomes.iter().all(Mock::is_valid) {
                return Err(format!(
                    "the mock `{key}` must list one or more outcomes, each with an `output` or an `error`"
                ));
            }
        }
        scenario.check_flow_keys()?;
        for (number, action) in (1..).zip(&scenario.then) {
            action.check(scenario.flow.is_some()).map_err(|why| format!("item {number} of `then` {why}"))?;
        }
        Ok(scenario)
    }

    /// A scenario with no `flow` only calls entities and publishes events.
    fn check_flow_keys(&self) -> Result<(), &'static str> {
        if self.flow.is_some() {
            return if self.expect.is_some() {
                Ok(())
            } else {
                Err("a scenario with a `flow` needs an `expect`")
            };
        }
        if self.expect.is_some() || self.input.is_some() || self.id.is_some() || self.attributes.is_some() {
            return Err("`expect`, `input`, `id` and `attributes` need a `flow`");
        }
        if !self.then.iter().any(|action| action.call.is_some() || action.publish.is_some()) {
            return Err("a scenario needs a `flow`, or a `call` or a `publish` in `then`");
        }
        Ok(())
    }
}

impl Mock {
    fn is_valid(&self) -> bool {
        self.output.is_some() != self.error.is_some()
    }
}

impl ScenarioAction {
    /// The error completes a sentence about the action.
    fn check(&self, has_flow: bool) -> Result<(), &'static str> {
        let is_call = self.call.is_some();
        let is_event = self.publish.is_some();
        let is_mail = self.resume.is_some() || self.send.is_some() || self.cancel.is_some();
        let kinds = [
            self.skip.is_some(),
            self.resume.is_some(),
            self.send.is_some(),
            self.cancel.is_some(),
            is_call,
            is_event,
        ];
        if !is_exactly_one(&kinds) {
            return Err("needs exactly one of `skip`, `resume`, `send`, `cancel`, `call` and `publish`");
        }
        if !is_call && (self.entity.is_some() || self.reply.is_some()) {
            return Err("has `entity` or `reply`, which only a `call` takes");
        }
        if self.entity.is_some() != self.key.is_some() {
            return Err("needs both `entity` and `key`, or neither");
        }
        if self.to.is_some() && (is_event || self.entity.is_some()) {
            return Err(
                "has `to`, which names a child of the flow and does not go with `entity` or `publish`",
            );
        }
        if !is_event && self.starts.is_some() {
            return Err("has `starts`, which only a `publish` takes");
        }
        if !is_call && !is_event && self.id.is_some() {
            return Err("has `id`, which only a `call` and a `publish` take");
        }
        if !has_flow && (is_mail || (is_call && self.entity.is_none())) {
            return Err("applies to the scenario's `flow`, and there is none");
        }
        if self.reply.as_ref().is_some_and(|reply| !reply.is_valid()) {
            return Err("needs exactly one of `output`, `error` and `\"refused\": true` in its `reply`");
        }
        Ok(())
    }
}

impl ExpectedReply {
    fn is_valid(&self) -> bool {
        self.refused != Some(false)
            && is_exactly_one(&[self.output.is_some(), self.error.is_some(), self.refused.is_some()])
    }
}

fn is_exactly_one(conditions: &[bool]) -> bool {
    conditions.iter().filter(|&&holds| holds).count() == 1
}

/// Returns a step's key in `mocks`. That is the step's id, after the path from `root` to the step's execution.
pub(super) fn step_key(root: &ExecutionId, execution: &ExecutionId, step: &str) -> String {
    let path = execution.0.strip_prefix(&*root.0).unwrap_or(&execution.0).trim_start_matches('/');
    if path.is_empty() { step.into() } else { format!("{path}/{step}") }
}

pub(super) fn json_or_null(value: Option<&Value>) -> Json {
    match value {
        Some(value) => Json::parse(value.get()).expect("the value has already been parsed as JSON"),
        None => Json::null(),
    }
}
