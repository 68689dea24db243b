//! Webhooks: a tool verifies the request and says what it means, and the reply follows the commit.

mod request;
mod response;

use std::sync::Arc;

use axum::extract::{Path, Request, State};
use http::Method;
use loom_api::{
    Action, Caller, ErrorCode, Grant, Mail,
    operations::{AnswerByKey, SendMessage, Start},
    views::Value,
};
use loom_engine::commands;
use loom_journal::FailureKind;
use serde::Deserialize;

use super::{
    Server,
    guard::{HttpResult, json_response},
};

const MAX_BODY: u64 = 1 << 20;

/// The tool's output. Each part is done in this order.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Meaning {
    start: Option<Start>,
    send: Option<SendMessage>,
    answer: Option<AnswerByKey>,
    reply: Option<Value>,
    response: Option<response::Chosen>,
}

pub(super) async fn receive(
    State(server): State<Arc<Server>>,
    Path(name): Path<String>,
    request: Request,
) -> HttpResult {
    let Some(hook) = commands::webhook(&server.api.engine, &name) else {
        // Only a declared webhook is open to all.
        server.authenticate(request.headers()).await?;
        return Err(ErrorCode::NotFound.with(format!("there is no [webhooks.{name}]")).into());
    };
    let party = format!("webhook:{name}");
    let _place = server.admit(Some(&party))?;
    let (head, body) = request.into_parts();
    let body = server.read_body(Some(&party), body, hook.max_body.map_or(MAX_BODY, |size| size.0)).await?;

    // The sender has proved nothing yet, so the reasons go to the log alone.
    let refuse = |code: ErrorCode, why: String| {
        tracing::warn!(webhook = name, "a request was not accepted: {why}");
        code.with("the request was not accepted")
    };
    let output =
        match commands::verify_webhook(&server.api.engine, &name, &hook, request::describe(&head, &body))
            .await
        {
            Ok(Ok(output)) => output,
            Ok(Err(failure)) if failure.kind == FailureKind::Permanent => {
                return Err(refuse(ErrorCode::Unauthenticated, failure.to_string()).into());
            }
            Ok(Err(failure)) => return Err(refuse(ErrorCode::Unavailable, failure.to_string()).into()),
            Err(why) => return Err(refuse(ErrorCode::Unavailable, why).into()),
        };
    let refuse_output = |why: String| {
        refuse(ErrorCode::Unavailable, format!("the output of `{}` is not right: {why}", hook.tool))
    };
    let meaning: Option<Meaning> =
        serde_json::from_str(output.text()).map_err(|error| refuse_output(error.to_string()))?;
    let Meaning { start, send, answer, reply, response } = meaning.unwrap_or_default();
    // This comes before any action, so that nothing is done for an output that is then refused.
    let response = response::build(response, reply).map_err(refuse_output)?;
    // Crawlers and link previews send GETs, and a tool need not have looked at the method.
    if head.method != Method::POST && (start.is_some() || send.is_some() || answer.is_some()) {
        let why = format!("only a POST may start, send or answer, and this was a {}", head.method);
        return Err(refuse(ErrorCode::Forbidden, why).into());
    }
    if start.as_ref().is_some_and(|it| it.id.is_none())
        || send.as_ref().is_some_and(|it| it.message_id.is_none())
        || answer.as_ref().is_some_and(|it| it.message_id.is_none())
    {
        let why = "senders repeat themselves, so a `start` needs an `id`, and a `send` or an `answer` a `messageId`";
        return Err(refuse_output(why.into()).into());
    }

    let grant = Grant {
        actions: vec![Action::Start, Action::Send, Action::Answer],
        flows: hook.flows,
        tenant: hook.tenant,
    };
    let caller = Caller { name: party.into(), grant, span: None };
    let act = async {
        // With no tenant of its own it acts for none, unlike a token, as strangers choose its ids.
        let named = [
            start.as_ref().and_then(|it| it.tenant.as_deref()),
            answer.as_ref().and_then(|it| it.tenant.as_deref()),
        ];
        let target = send.as_ref().map(|it| loom_journal::ExecutionId::from(&*it.id));
        if caller.grant.tenant.is_none()
            && (named != [None; 2] || target.is_some_and(|id| id.tenant().is_some()))
        {
            return Err(ErrorCode::Forbidden.with("this webhook acts for no tenant"));
        }
        if let Some(start) = start {
            server.call(&caller, start).await?;
        }
        if let Some(send) = send {
            server.api.deliver_or_keep(&caller, Mail::Send(send), hook.keep_early).await?;
        }
        if let Some(answer) = answer {
            server.api.deliver_or_keep(&caller, Mail::Answer(answer), hook.keep_early).await?;
        }
        Ok(())
    };
    act.await.inspect_err(|error| {
        // That one may quote a value, which a log file would keep past an erasure.
        let why = if error.code == ErrorCode::Invalid {
            "it is not valid, and its sender is told why"
        } else {
            &error.message
        };
        tracing::warn!(webhook = name, "a verified request was refused: {why}");
    })?;
    Ok(response)
}
