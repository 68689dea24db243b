//! `url` tools. The step's input is POSTed through the broker, and the body of a 2xx answer is the step's output.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, Method};
use http_body_util::BodyExt;
use loom_egress::{
    Broker, Error, GrantedCall, Timeouts,
    answer::{self, InvalidBytes},
};
use loom_engine::{
    attempt::{Report, Runner},
    tools::{AttemptProvider, Provider},
};
use loom_journal::{Failure, FailureKind, Json, code, excerpt};
use loom_manifest::{ToolKind, ToolSpec};

use crate::endpoint;

#[derive(Default)]
pub(crate) struct UrlTool {
    broker: Broker,
}

impl Provider for UrlTool {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::Url(_))
    }

    fn check(&self, spec: &ToolSpec) -> Result<(), String> {
        endpoint::check(spec)
    }
}

#[async_trait]
impl AttemptProvider for UrlTool {
    async fn prepare(&self, spec: &Arc<ToolSpec>) -> Result<Runner, String> {
        let grant = self.broker.grant(spec)?;
        Ok(Box::new(|call| Box::pin(run(GrantedCall::new(call, grant)))))
    }
}

async fn run(attempt: GrantedCall) -> Report {
    if let Err(failure) = attempt.check_input() {
        return Report::Interrupted(failure);
    }
    match post(&attempt).await {
        Ok(report) => report,
        Err(error) => {
            // An interrupted attempt is in doubt if it ever began a request. This attempt has made only one,
            // and the server is known not to have acted on it.
            if !error.may_have_been_delivered() {
                attempt.call.forget_requests();
            }
            endpoint::report_error(&attempt, &error)
        }
    }
}

async fn post(attempt: &GrantedCall) -> Result<Report, Error> {
    let input = Bytes::copy_from_slice(attempt.call.input.text().as_bytes());
    let request = endpoint::request(&attempt.call, Method::POST, input);
    let response = attempt.send(request, Timeouts::default()).await?;
    if !response.status().is_success() {
        return Ok(Report::Failed(endpoint::failure_for_status(response)));
    }
    let (head, body) = response.into_parts();
    let body = body.collect().await?.to_bytes();
    match parse_output(&head.headers, &body) {
        Ok(output) => Ok(Report::Output(output)),
        Err(why) => {
            let text =
                excerpt(&answer::text(&head.headers, &body, InvalidBytes::Replace).unwrap_or_default());
            let message =
                format!("the server accepted the request, but its answer is not JSON ({why}): {text:?}");
            Ok(Report::Unusable(Failure::new(FailureKind::Unknown, code::INVALID, message)))
        }
    }
}

/// An empty body is `null`.
fn parse_output(headers: &HeaderMap, body: &[u8]) -> Result<Json, String> {
    match answer::text(headers, body, InvalidBytes::Refuse)?.trim_ascii() {
        "" => Ok(Json::null()),
        text => Json::parse(text).map_err(|error| error.to_string()),
    }
}
