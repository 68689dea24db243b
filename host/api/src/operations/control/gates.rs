use loom_engine::commands::{self, Answer, Opening};
use loom_journal::{Digest, ExecutionId, Sequence, excerpt, payload::Reason};
use loom_manifest::Span;

use super::receipt::{Receipt, accepted, as_exact_as};
use crate::{
    access::{Action, Caller},
    context::{Api, waiting::Until},
    error::{ErrorCode, Result},
    operations::operation::{Operation, Route, post, requests},
    views::{Delivery, Value, json},
};

/// How long an answer waits for an execution that has yet to open its gates.
const OPENING: Span = Span(5000);
/// How many gates with one correlation key are looked through for those that a token may see.
const MAX_RIVALS: usize = 32;

requests! {
    /// Answers an open gate.
    Resume {
        /// The execution.
        #[serde(alias = "executionId")]
        id: String,
        /// The gate's name, or its id, such as `approval#1`.
        gate: String;
        /// What the flow is handed.
        payload: Value,
        /// That of the gate that was shown. If it is given, no other gate takes the answer.
        view_digest: Digest,
        /// How long to wait to learn whether the flow got it.
        wait: Span
    }

    /// Answers the open gate that has a correlation key.
    AnswerByKey {
        /// The key.
        correlation_key: String;
        /// What the flow is handed.
        payload: Value,
        /// Whose gate it is. A tenant's token needs none.
        tenant: String,
        /// An answer with the same key and id is accepted only once. A key that is used again needs one.
        message_id: String,
        /// How long to wait to learn whether the flow got it.
        wait: Span
    }
}

impl Operation for Resume {
    type Output = Receipt;
    const ROUTE: Route = post("/v1/executions/{id}/resume", Action::Answer);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Receipt> {
        let row = api.locate(caller, &self.id).await?;
        // One that has only been started, perhaps together with its first step, has opened no gate yet.
        if row.tip <= Sequence(1) || row.forked_from.as_ref().is_some_and(|(_, at)| at.next() == row.tip) {
            api.open_gates(&row.id, OPENING).await?;
        }
        let answer = Answer {
            payload: json(self.payload),
            opening: self.view_digest.into(),
            by: caller.by(),
            once: None,
        };
        match api.answer(&as_exact_as(&self.id, &row), &self.gate, answer, self.wait).await {
            Err(error) if error.code == ErrorCode::Conflict && caller.may_read() => {
                let open = api.describe_open_gate(caller, &row.id, &self.gate).await?;
                Err(error.code.with(error.message + &open.unwrap_or_default()))
            }
            result => result,
        }
    }
}

impl Api {
    /// A line on what a refused answer would have decided: the open gate with the same name as `gate`.
    async fn describe_open_gate(
        &self,
        caller: &Caller,
        id: &ExecutionId,
        gate: &str,
    ) -> Result<Option<String>> {
        let name = |id: &str| id.split('#').next().map(String::from);
        let waits = self.waits(&self.engine.history().head(&id.0).await?, caller.redaction()).await?;
        let open = waits.into_iter().find(|wait| wait.reason == Reason::Gate && name(&wait.on) == name(gate));
        Ok(open.map(|wait| match wait.view {
            Some(view) => format!("\nthe gate `{}` is open, and shows {}", wait.on, excerpt(view.get())),
            None => format!("\nthe gate `{}` is open", wait.on),
        }))
    }

    async fn answer(&self, id: &str, gate: &str, answer: Answer, wait: Option<Span>) -> Result<Receipt> {
        let replied = commands::resume(&self.engine, id, gate, answer).await?;
        let mut receipt = Receipt { frame: Some(replied.frame), ..accepted(replied.execution) };
        if wait.is_some() {
            self.wait((&receipt.execution_id, None), wait, Until::Parked).await?;
            receipt.delivery = self.delivery(&receipt.execution_id, replied.frame).await?;
        }
        Ok(receipt)
    }

    async fn is_visible(&self, caller: &Caller, id: &ExecutionId) -> Result<bool> {
        match self.locate(caller, &id.0).await {
            Err(error) if error.code == ErrorCode::NotFound => Ok(false),
            found => found.map(|_| true),
        }
    }
}

impl Operation for AnswerByKey {
    type Output = Receipt;
    const ROUTE: Route = post("/v1/answers", Action::Answer);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Receipt> {
        let (tenant, key) = (caller.tenant(self.tenant)?, &self.correlation_key);
        // With no message id, the key itself is used up, as a repeat could not be told from a new answer.
        let message_id = self.message_id.as_deref();
        let parts = [tenant.as_deref().unwrap_or(""), key].into_iter().chain(message_id);
        let once = Digest::of(&Vec::from_iter(parts.map(str::as_bytes)));
        let reused = || {
            ErrorCode::Conflict.with(format!(
                "an earlier gate had the correlation key {key:?}, so this answer may be a repeat; give it a message id"
            ))
        };
        let ((all, is_full), mut gates) =
            (loom_admin::correlated(&api.engine, tenant.as_deref(), key, MAX_RIVALS).await?, Vec::new());
        for gate in &all {
            gates.extend(api.is_visible(caller, &gate.0).await?.then_some(gate));
        }
        let result = match &*gates {
            [(id, gate)] if message_id.is_none() && commands::reuses_key(&api.engine, id, gate).await? => {
                Err(reused())
            }
            [(id, gate)] if !is_full => {
                let opening = Opening::Shown(gate.digest);
                let answer =
                    Answer { payload: json(self.payload), opening, by: caller.by(), once: Some(once) };
                api.answer(&id.0, &gate.id, answer, self.wait).await
            }
            [] if !is_full => {
                Err(ErrorCode::NotFound.with(format!("no open gate has the correlation key {key:?}")))
            }
            _ => Err(ErrorCode::Conflict.with(format!(
                "several open gates have the correlation key {key:?}; answer one by its execution"
            ))),
        };
        // The store refuses a repeat, whatever gate has the key by then.
        if result.is_err()
            && (message_id.is_some() || gates.len() == 1)
            && let Some(id) = api.store().answered(once).await?
            && api.is_visible(caller, &id).await?
        {
            return message_id
                .map(|_| Receipt { delivery: Delivery::Duplicate, ..accepted(id) })
                .ok_or_else(reused);
        }
        result
    }
}
