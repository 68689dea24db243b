//! Receiving a webhook's request.
//!
//! The webhook's tool verifies the request and returns the actions to take. The server sends the response
//! only after those actions are on disk.

mod request;
mod response;

use loom_engine::commands;
use std::sync::Arc;

use axum::extract::{Path, Request, State};
use http::Method;
use loom_api::{
    Action, Caller, Error, ErrorCode, Grant, Mail, Result,
    operations::{AnswerByKey, SendMessage, Start},
    views::Value,
};
use loom_journal::{ExecutionId, FailureKind};
use loom_manifest::Span;
use response::ResponseSpec;
use serde::Deserialize;

use super::{error::HttpResult, server::Server};

/// The limit on a request's body, if the webhook does not set `max-body`.
const DEFAULT_MAX_BODY: u64 = 1 << 20;

/// What a webhook's tool returns.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolOutput {
    start: Option<Start>,
    send: Option<SendMessage>,
    answer: Option<AnswerByKey>,
    reply: Option<Value>,
    response: Option<ResponseSpec>,
}

pub(super) async fn receive(
    State(server): State<Arc<Server>>,
    Path(name): Path<String>,
    request: Request,
) -> HttpResult {
    let Some(webhook) = commands::webhook(server.api.engine(), &name) else {
        // Only a declared webhook is public. Any other name needs a token, like any unknown route.
        server.authenticate(request.headers()).await?;
        return Err(ErrorCode::NotFound.with(format!("there is no [webhooks.{name}]")).into());
    };
    let party = format!("webhook:{name}");
    let _permit = server.admit(Some(&party))?;
    let (head, body) = request.into_parts();
    let max_body = webhook.max_body.map_or(DEFAULT_MAX_BODY, |size| size.0);
    let body = server.capacity.read_body(Some(&party), body, max_body).await?;

    let output =
        match commands::verify_webhook(server.api.engine(), &name, &webhook, request::describe(&head, &body))
            .await
        {
            Ok(Ok(output)) => output,
            Ok(Err(failure)) => {
                let is_rejected = failure.kind == FailureKind::Permanent;
                let code = if is_rejected { ErrorCode::Unauthenticated } else { ErrorCode::Unavailable };
                return Err(refuse(&name, code, &failure.to_string()).into());
            }
            Err(reason) => return Err(refuse(&name, ErrorCode::Unavailable, &reason).into()),
        };

    // The whole output is checked before any action is taken, so that a refused output changes nothing.
    let invalid_output = |problem: &str| {
        refuse(
            &name,
            ErrorCode::Unavailable,
            &format!("the output of `{}` is invalid: {problem}", webhook.tool),
        )
    };
    let output: Option<ToolOutput> =
        serde_json::from_str(output.text()).map_err(|error| invalid_output(&error.to_string()))?;
    let ToolOutput { start, send, answer, reply, response } = output.unwrap_or_default();
    let actions = WebhookActions { start, send, answer };
    let response = response::build(response, reply).map_err(|problem| invalid_output(&problem))?;
    // Crawlers and link previews send GETs, and the tool may not have checked the method.
    if head.method != Method::POST && !actions.is_empty() {
        let reason = format!("only a POST may start, send or answer, and this was a {}", head.method);
        return Err(refuse(&name, ErrorCode::Forbidden, &reason).into());
    }
    if !actions.are_idempotent() {
        let problem = "senders repeat requests, so a `start` needs an `id`, and a `send` or an `answer` needs a `messageId`";
        return Err(invalid_output(problem).into());
    }

    let grant = Grant {
        queues: Vec::new(),
        actions: vec![Action::Start, Action::Send, Action::Answer],
        flows: webhook.flows,
        tenant: webhook.tenant,
    };
    let caller = Caller::new(party, grant);
    if let Err(error) = actions.run(&server, &caller, webhook.keep_early).await {
        // The message of an `invalid` error may quote a value, and an erasure cannot reach a log file.
        let reason = match error.code {
            ErrorCode::Invalid => "it is not valid, and its sender is told why",
            _ => &error.message,
        };
        tracing::warn!(webhook = name, "a verified request was refused: {reason}");
        return Err(error.into());
    }
    Ok(response)
}

/// Logs why a request is refused, and returns an error that does not say why. The sender may be anybody.
fn refuse(webhook: &str, code: ErrorCode, reason: &str) -> Error {
    tracing::warn!(webhook, "a request was not accepted: {reason}");
    code.with("the request was not accepted")
}

/// The actions that a webhook's tool asks for. They run in the order of these fields.
struct WebhookActions {
    start: Option<Start>,
    send: Option<SendMessage>,
    answer: Option<AnswerByKey>,
}

impl WebhookActions {
    fn is_empty(&self) -> bool {
        self.start.is_none() && self.send.is_none() && self.answer.is_none()
    }

    /// True if each action has the id that makes repeating it harmless.
    fn are_idempotent(&self) -> bool {
        self.start.as_ref().is_none_or(|start| start.id.is_some())
            && self.send.as_ref().is_none_or(|send| send.message_id.is_some())
            && self.answer.as_ref().is_none_or(|answer| answer.message_id.is_some())
    }

    fn name_a_tenant(&self) -> bool {
        self.start.as_ref().is_some_and(|start| start.tenant.is_some())
            || self.send.as_ref().is_some_and(|send| ExecutionId::from(&*send.id).tenant().is_some())
            || self.answer.as_ref().is_some_and(|answer| answer.tenant.is_some())
    }

    async fn run(self, server: &Server, caller: &Caller, keep_early: Option<Span>) -> Result<()> {
        // A token without a tenant may act for any tenant. A webhook may not, because outsiders choose its ids.
        if caller.tenant().is_none() && self.name_a_tenant() {
            return Err(ErrorCode::Forbidden.with("this webhook acts for no tenant"));
        }
        if let Some(start) = self.start {
            server.call(caller, start).await?;
        }
        if let Some(send) = self.send {
            server.api.deliver_or_keep(caller, Mail::Send(send), keep_early).await?;
        }
        if let Some(answer) = self.answer {
            server.api.deliver_or_keep(caller, Mail::Answer(answer), keep_early).await?;
        }
        Ok(())
    }
}
