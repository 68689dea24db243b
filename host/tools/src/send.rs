//! `loom.send`: puts a message in the inbox of another execution of the same tenant.

use async_trait::async_trait;
use loom_engine::{
    Error,
    storage::seal_text,
    tools::{Denial, InlineOutcome, InlineProvider, InlineStep, Prerequisite, Provider, ToolDescription},
};
use loom_journal::{ExecutionId, Failure, Json, code, excerpt};
use loom_manifest::{ToolKind, ToolSpec};
use loom_store::{Change, Condition, MailKind, NewMail, Row};
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use crate::input::{any_schema, invalid, parse, string_schema, text_or_null};

pub(crate) struct SendTool;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Input {
    to: ExecutionId,
    topic: String,
    payload: Option<Box<RawValue>>,
    message_id: Option<String>,
}

impl Provider for SendTool {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::Send)
    }

    fn describe(&self, _: &ToolSpec) -> Option<ToolDescription> {
        Some(ToolDescription::new(
            "Puts a message in the inbox of the execution `to`.",
            &["to", "topic"],
            json!({"to": string_schema(), "topic": string_schema(), "payload": any_schema()}),
        ))
    }
}

#[async_trait]
impl InlineProvider for SendTool {
    /// The recipient may be a child that the sender has spawned, and that is not in the store yet.
    fn prerequisite(&self) -> Prerequisite {
        Prerequisite::Committed
    }

    async fn run(&self, step: InlineStep<'_>) -> Result<InlineOutcome, Denial> {
        let Input { to, topic, payload, message_id } = parse(step.input)?;
        let id = message_id.unwrap_or_else(|| step.idempotency_key.to_string());
        step.limits.check_name("the topic", &topic).map_err(invalid)?;
        step.limits.check_name("the message id", &id).map_err(invalid)?;

        let to = ExecutionId::for_tenant(step.state.id.tenant(), &to.0);
        let head = find_recipient(&step, &to).await?;
        let key = match step.storage.retry_store_errors(|| step.keys.key_of(&head)).await {
            Err(error @ Error::Erased(_)) => return Err(undeliverable(error.to_string())),
            key => key?,
        };
        let payload = Json::parse(&text_or_null(payload)).expect("the payload is part of a JSON value");
        let interface = || step.catalog.interface_of(step.history, step.modules, &head);
        step.storage.retry_store_errors(interface).await?.check_message(&topic, &payload).map_err(invalid)?;
        let body = seal_text(key.as_deref(), payload.text().into());
        let post = NewMail { to: to.clone(), at: step.now(), kind: MailKind::Message { id, topic }, body };
        Ok(InlineOutcome::write(Json::null(), Change::SendMail(post), Some(Condition::NotEnded(to))))
    }
}

fn undeliverable(why: String) -> Denial {
    Failure::permanent(code::UNDELIVERABLE, why).into()
}

/// Finds the execution `to` or, if it has continued as new, its latest successor. Fails if that cannot get a message.
async fn find_recipient(step: &InlineStep<'_>, to: &ExecutionId) -> Result<Row, Denial> {
    let head = step.storage.retry_store(|| step.storage.store().find_head(to)).await?;
    match head.filter(|_| to.tenant() == step.state.id.tenant()) {
        None => Err(undeliverable(format!("there is no execution {:?}", excerpt(&to.0)))),
        Some(head) if head.is_imported => Err(undeliverable(format!("{to} was imported, and never runs"))),
        Some(head) if head.listing.status.is_terminal() => {
            Err(undeliverable(format!("{to} has ended, and is {}", head.listing.status)))
        }
        Some(head) => Ok(head),
    }
}
