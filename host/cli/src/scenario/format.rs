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
        flow: String,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        mocks: BTreeMap<String, Vec<Mock>>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        then: Vec<ScenarioAction>,
        expect: Expectation;
        input: Value,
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

    /// Something that happens outside the flow. Exactly one of the first four fields is set.
    #[serde(deny_unknown_fields)]
    ScenarioAction {;
        skip: Span,
        resume: String,
        send: String,
        cancel: String,
        payload: Value,
        to: String,
        at: Span
    }

    #[serde(deny_unknown_fields)]
    Expectation {;
        status: Status,
        #[serde(deserialize_with = "present")]
        output: Value,
        error: String,
        waiting_on: String,
        steps: Vec<String>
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
        if !scenario.then.iter().all(ScenarioAction::is_valid) {
            return Err(
                "each item of `then` needs exactly one of `skip`, `resume`, `send` and `cancel`".into()
            );
        }
        Ok(scenario)
    }
}

impl Mock {
    fn is_valid(&self) -> bool {
        self.output.is_some() != self.error.is_some()
    }
}

impl ScenarioAction {
    fn is_valid(&self) -> bool {
        let kinds = [self.skip.is_some(), self.resume.is_some(), self.send.is_some(), self.cancel.is_some()];
        kinds.into_iter().filter(|&is_set| is_set).count() == 1
    }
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
