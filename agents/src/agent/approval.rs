//! Asks a person to approve one tool call.

use std::{pin::pin, time::Duration};

use loom::{
    Failure, Gate, Result,
    futures::future::{Either, select},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{menu::ResolvedCall, settings::Settings};
use crate::json::masked;

/// The code with which the agent fails if it cannot notify the approver.
pub const NOTIFY_FAILED: &str = "agent.notify";
const GATE: &str = "approval";
/// How many gates one call may get, if each times out before its notification has succeeded.
///
/// `loom retry` reopens a gate with its old deadline. After a late retry, only a new gate can be answered.
const MAX_GATES: usize = 2;

/// The tool that tells somebody of an approval that waits for them.
#[derive(Clone, Deserialize)]
pub struct Notification {
    pub tool: String,
    #[serde(rename = "for")]
    pub recipient: Option<String>,
    /// True if the host gives the tool approval links.
    #[serde(skip)]
    pub has_links: bool,
}

/// What the approver is shown.
#[derive(Serialize)]
struct ApprovalView<'a> {
    tool: &'a str,
    input: &'a RawValue,
}

/// The input of the tool that notifies.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Notice<'a> {
    execution_id: String,
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    recipient: Option<&'a str>,
    view: ApprovalView<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<LinkRequest<'a>>,
}

#[derive(Serialize)]
struct LinkRequest<'a> {
    gate: &'a str,
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    recipient: Option<&'a str>,
}

// The log stores this type's schema with each gate, so its name and its doc comments must not change.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Approval {
    /// Whether the tool may run with this input.
    approved: bool,
    /// Why not, for the model.
    reason: Option<String>,
}

/// Succeeds only if a person approves `call`.
pub async fn request_approval(
    call: &ResolvedCall<'_>,
    settings: &Settings,
    notification: Option<&Notification>,
) -> Result<()> {
    let answer = match notification {
        Some(notification) => answer_after_notifying(call, settings, notification).await,
        None => approval_gate(call, settings).await,
    };
    let reason = match answer {
        Ok(Approval { approved: true, .. }) => return Ok(()),
        Ok(Approval { reason, .. }) => reason.unwrap_or("a person has refused this call".into()),
        Err(failure) if failure.is_timeout() => "nobody approved this call in time".into(),
        Err(failure) => return Err(failure),
    };
    Err(Failure::permanent("not_approved", reason))
}

fn approval_gate(call: &ResolvedCall<'_>, settings: &Settings) -> Gate<Approval> {
    let gate = loom::gate(GATE).view(&ApprovalView { tool: &call.tool.name, input: &call.input });
    match settings.approval_timeout_ms {
        Some(ms) => gate.timeout(Duration::from_millis(ms)),
        None => gate,
    }
}

/// Opens the gate, and waits for its answer while the notification is sent.
///
/// An answer counts even if the notification has not ended, so an operator can answer during a mail outage. A timeout
/// counts only once the approver has been told.
async fn answer_after_notifying(
    call: &ResolvedCall<'_>,
    settings: &Settings,
    notification: &Notification,
) -> Result<Approval> {
    let not_asked = |why: &str| {
        let message =
            format!("`{}` could not ask for the approval of `{}`: {why}", notification.tool, call.tool.name);
        Failure::permanent(NOTIFY_FAILED, message)
    };
    for _ in 0..MAX_GATES {
        // `select` polls the gate first, so the gate is open when the step starts.
        match select(approval_gate(call, settings), pin!(notify(call, notification))).await {
            // The step is not abandoned, because a second one must not follow a step whose result is unknown.
            Either::Left((Err(failure), notifying)) if failure.is_timeout() => match notifying.await {
                Err(failure) if failure.is_cancelled() => return Err(failure),
                Err(failure) if !failure.is_timeout() => return Err(not_asked(&failure.to_string())),
                _ => {}
            },
            Either::Left((answer, _)) => return answer,
            Either::Right((Ok(()), gate)) => return gate.await,
            Either::Right((Err(failure), _)) if failure.is_cancelled() => return Err(failure),
            Either::Right((Err(failure), _)) => return Err(not_asked(&failure.to_string())),
        }
    }
    Err(not_asked(&format!("{MAX_GATES} gates have timed out before the notification succeeded")))
}

async fn notify(call: &ResolvedCall<'_>, notification: &Notification) -> Result<()> {
    // A mail is read with no token, so it must not show what only `reveal` may.
    let input = masked(call.input.clone(), &call.tool.sensitive_input)?;
    let recipient = notification.recipient.as_deref();
    let notice = Notice {
        execution_id: loom::execution_id(),
        recipient,
        view: ApprovalView { tool: &call.tool.name, input: &input },
        link: notification.has_links.then_some(LinkRequest { gate: GATE, recipient }),
    };
    let _: Box<RawValue> = loom::step(&notification.tool, &notice).id("notify").await?;
    Ok(())
}
