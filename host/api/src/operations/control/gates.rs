//! Answering a gate, by its execution or by its correlation key.

use loom_engine::commands::{self, Answer, ReplyTarget};
use loom_journal::{Digest, ExecutionId, Sequence, excerpt, payload::SuspendReason, syntax::id::frame_name};
use loom_manifest::Span;
use loom_store::Row;

use super::receipt::{Receipt, recipient_id};
use crate::{
    access::{Action, Caller},
    context::{
        Context,
        progress::{read_delivery, read_waits},
        waiting::{Until, wait_for_chain, wait_for_first_suspension},
    },
    error::{Error, ErrorCode, Result},
    operations::operation::{Operation, Route, requests},
    views::{Delivery, Value, json_or_null},
};

/// How long an answer waits for a new execution to open its first gates.
const FIRST_GATE_WAIT: Span = Span(5000);
/// How many gates with the same correlation key are searched for those that the caller may see.
const MAX_GATES_PER_KEY: usize = 32;

requests! {
    /// Answers an open gate.
    Resume {
        /// The execution's id.
        #[serde(alias = "executionId")]
        id: String,
        /// The gate's name, or its id, such as `approval#1`.
        gate: String;
        /// The value that the flow receives. The default is `null`.
        payload: Value,
        /// The `viewDigest` of the gate that you looked at. With it, no other gate can take the answer.
        view_digest: Digest,
        /// How long to wait to learn whether the flow received the answer. The receipt's `delivery` tells you.
        wait: Span
    }

    /// Answers the open gate that has a correlation key.
    AnswerByKey {
        /// The gate's correlation key.
        correlation_key: String;
        /// The value that the flow receives. The default is `null`.
        payload: Value,
        /// The tenant that owns the gate. A tenant's own token may leave this out.
        tenant: String,
        /// Makes the request safe to repeat: only one answer with this key and id is accepted. It is required
        /// if an earlier gate had the same key.
        message_id: String,
        /// How long to wait to learn whether the flow received the answer. The receipt's `delivery` tells you.
        wait: Span
    }
}

impl Operation for Resume {
    type Output = Receipt;
    const ROUTE: Route = Route::post("/v1/executions/{id}/resume", Action::Answer).scoped();

    async fn run(self, context: &Context, caller: &Caller) -> Result<Receipt> {
        caller.require_name(frame_name(&self.gate))?;
        let row = context.locate(caller, &self.id).await?;
        if has_just_started(&row) {
            wait_for_first_suspension(context, &row.id, FIRST_GATE_WAIT).await?;
        }
        let answer = Answer {
            payload: json_or_null(self.payload),
            reply_target: self.view_digest.into(),
            by: caller.by(),
            once: None,
        };
        match send_answer(context, &recipient_id(&self.id, &row), &self.gate, answer, self.wait).await {
            Err(mut error) if error.code == ErrorCode::Conflict && caller.may(Action::Read) => {
                if let Some(line) = describe_open_gate(context, caller, &row.id, &self.gate).await? {
                    error.message = format!("{}\n{line}", error.message);
                }
                Err(error)
            }
            result => result,
        }
    }
}

/// True if the log ends at the execution's start, at the first step committed with that start, or at the
/// event that forked it. Such an execution may not have opened its gates yet.
fn has_just_started(row: &Row) -> bool {
    row.tip <= Sequence(1) || row.forked_from.as_ref().is_some_and(|(_, at)| at.next() == row.tip)
}

/// Describes the open gate that has the same name as `gate`. A refused answer would have decided that gate.
async fn describe_open_gate(
    context: &Context,
    caller: &Caller,
    id: &ExecutionId,
    gate: &str,
) -> Result<Option<String>> {
    let head = context.engine.history().head(&id.0).await?;
    let waits = read_waits(context, &head, caller.redaction()).await?;
    let open = waits
        .into_iter()
        .find(|wait| wait.reason == SuspendReason::Gate && frame_name(&wait.on) == frame_name(gate));
    Ok(open.map(|wait| match wait.view {
        Some(view) => format!("the gate `{}` is open, and shows {}", wait.on, excerpt(view.get())),
        None => format!("the gate `{}` is open", wait.on),
    }))
}

impl Operation for AnswerByKey {
    type Output = Receipt;
    const ROUTE: Route = Route::post("/v1/answers", Action::Answer);

    async fn run(self, context: &Context, caller: &Caller) -> Result<Receipt> {
        let tenant = caller.resolve_tenant(self.tenant)?;
        let key = &self.correlation_key;
        let has_message_id = self.message_id.is_some();
        let once = deduplication_key(tenant.as_deref(), key, self.message_id.as_deref());

        let (all_gates, may_be_more) =
            loom_admin::correlated(&context.engine, tenant.as_deref(), key, MAX_GATES_PER_KEY).await?;
        let mut visible_gates = Vec::new();
        for (id, gate) in &all_gates {
            if is_visible(context, caller, id).await? {
                visible_gates.push((id, gate));
            }
        }
        let result = match visible_gates[..] {
            [(id, gate)] if !has_message_id && commands::reuses_key(&context.engine, id, gate).await? => {
                Err(reused_key(key))
            }
            [(id, gate)] if !may_be_more => {
                let answer = Answer {
                    payload: json_or_null(self.payload),
                    reply_target: ReplyTarget::ByDigest(gate.digest),
                    by: caller.by(),
                    once: Some(once),
                };
                send_answer(context, &id.0, &gate.id, answer, self.wait).await
            }
            [] if !may_be_more => {
                Err(ErrorCode::NotFound.with(format!("no open gate has the correlation key {key:?}")))
            }
            _ => Err(ErrorCode::Conflict.with(format!(
                "several open gates have the correlation key {key:?}; answer one by its execution's id"
            ))),
        };

        // The store refuses a repeated answer, whichever gate has the key by then. So an error may mean
        // that this answer was accepted earlier.
        if result.is_err()
            && (has_message_id || visible_gates.len() == 1)
            && let Some(id) = context.store().find_answered(once).await?
            && is_visible(context, caller, &id).await?
        {
            return if has_message_id {
                Ok(Receipt::new(id, Delivery::Duplicate))
            } else {
                Err(reused_key(key))
            };
        }
        result
    }
}

/// Returns the digest by which the store recognises a repeated answer.
///
/// Without a message id, a repeat looks the same as a new answer. So a key can then be answered only once.
fn deduplication_key(tenant: Option<&str>, correlation_key: &str, message_id: Option<&str>) -> Digest {
    let mut parts = vec![tenant.unwrap_or("").as_bytes(), correlation_key.as_bytes()];
    parts.extend(message_id.map(str::as_bytes));
    Digest::of(&parts)
}

fn reused_key(key: &str) -> Error {
    ErrorCode::Conflict.with(format!(
        "an earlier gate had the correlation key {key:?}, so this answer may be a repeat; give it a message id"
    ))
}

async fn is_visible(context: &Context, caller: &Caller, id: &ExecutionId) -> Result<bool> {
    match context.locate(caller, &id.0).await {
        Ok(_) => Ok(true),
        Err(error) if error.code == ErrorCode::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

/// Stores an answer. If `wait` is given, this then waits to learn whether the flow received it.
async fn send_answer(
    context: &Context,
    id: &str,
    gate: &str,
    answer: Answer,
    wait: Option<Span>,
) -> Result<Receipt> {
    let replied = commands::resume(&context.engine, id, gate, answer).await?;
    let mut delivery = Delivery::Accepted;
    if wait.is_some() {
        wait_for_chain(context, &replied.execution, None, wait, Until::Parked).await?;
        delivery = read_delivery(context, &replied.execution, replied.frame).await?;
    }
    Ok(Receipt { execution_id: replied.execution, delivery, frame: Some(replied.frame) })
}
