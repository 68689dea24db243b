//! The requests that a scenario makes, and the checks on their replies.

use std::sync::Arc;

use loom_api::Api;
use loom_engine::{
    commands::{self, CallOptions, CallResult},
    tools::OutgoingRequest,
};
use loom_journal::Outcome;
use loom_manifest::Span;
use tokio::task::JoinHandle;

use super::{
    expect::{is_same_output, mismatch},
    format::{ExpectedReply, json_or_null},
};

/// A scenario's request never expires, however much time the scenario skips.
const NO_DEADLINE: Span = Span(u64::MAX);

/// A request that has been made. The scenario goes on meanwhile, as the handler may wait for a later action.
pub(super) struct OpenRequest<'a> {
    expected: Option<&'a ExpectedReply>,
    result: JoinHandle<loom_engine::Result<CallResult>>,
}

impl<'a> OpenRequest<'a> {
    pub(super) fn send(
        api: &Arc<Api>,
        request: OutgoingRequest,
        id: String,
        expected: Option<&'a ExpectedReply>,
    ) -> Self {
        let api = api.clone();
        let options = CallOptions { id: id.into(), wait: NO_DEADLINE, by: None, reveals: true };
        let result = tokio::spawn(async move { commands::call(api.engine(), &request, &options).await });
        Self { expected, result }
    }

    /// True if the scenario expects a reply that has not come yet.
    pub(super) fn is_awaited(&self) -> bool {
        self.expected.is_some() && !self.result.is_finished()
    }

    /// Returns a message if the request has not had the result that the scenario expects.
    pub(super) async fn find_mismatch(self) -> Option<String> {
        let mut result = Ok(None);
        if self.result.is_finished() {
            result = match self.result.await.expect("a panic aborts the process") {
                Ok(CallResult::Replied(outcome)) => Ok(Some(outcome)),
                Ok(CallResult::Running | CallResult::Expired) => Ok(None),
                Err(refusal) => Err(refusal.to_string()),
            };
        }
        let Some(expected) = self.expected else { return result.err() };
        let actual = match &result {
            Err(_) if expected.refused.is_some() => return None,
            Ok(Some(outcome)) if expected.matches(outcome) => return None,
            Ok(Some(Ok(output))) => output.minified(),
            Ok(Some(Err(failure))) => format!("the failure {}: {}", failure.code, failure.message),
            Ok(None) => "no reply".into(),
            Err(refusal) => format!("a refusal: {refusal}"),
        };
        Some(mismatch("reply", expected.describe(), actual))
    }
}

impl ExpectedReply {
    fn matches(&self, outcome: &Outcome) -> bool {
        match outcome {
            Ok(output) => {
                self.output.as_ref().is_some_and(|expected| is_same_output(expected, &output.raw()))
            }
            Err(failure) => self.error.as_ref() == Some(&failure.code),
        }
    }

    fn describe(&self) -> String {
        match self {
            Self { output: Some(output), .. } => json_or_null(Some(output)).minified(),
            Self { error: Some(code), .. } => format!("the failure {code}"),
            _ => "a refusal".into(),
        }
    }
}
