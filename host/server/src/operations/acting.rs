//! Acting on one execution. Each answers once what it asks for is on disk.

use loom_engine::{Answer, Opening, Span};
use loom_journal::{
    Digest, ExecutionId, Failure, FrameNo, Sequence, code, excerpt,
    payload::{Reason, Verdict},
    present,
};
use loom_store::Row;

use super::{Operation, Package, Route, Until, answers, json, post, requests};
use crate::{
    Action, Api, Caller, ErrorCode, Result,
    views::{Delivery, Value},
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

    /// Puts a message in a chain's inbox.
    SendMessage {
        /// The execution.
        #[serde(alias = "to")]
        id: String,
        /// Which `receive` gets it.
        topic: String;
        /// What the flow is handed.
        payload: Value,
        /// A message with the same id is accepted only once.
        message_id: String
    }

    /// Stops a chain, letting it clean up.
    Cancel {
        /// The execution.
        #[serde(alias = "executionId")]
        id: String,
        /// Stop it at once, with no cleanup.
        #[serde(default)]
        force: bool;
        /// What the flow and the log are told.
        reason: String
    }

    /// Settles a step that is in doubt or out of attempts.
    Resolve {
        /// The execution.
        id: String,
        /// The step's id.
        step: String,
        /// What became of it.
        verdict: Ruling;
        /// That of the attempt that was shown. It is needed wherever an earlier attempt could be meant.
        view_digest: Digest
    }

    /// Exactly one of these.
    Ruling {
        /// Run the step again.
        #[serde(default)]
        retry: bool;
        /// It succeeded, with this output.
        #[serde(deserialize_with = "present")]
        output: Value,
        /// It failed, with this message.
        fail: String
    }

    /// Revives a failed or blocked execution.
    Retry {
        /// The execution.
        id: String;
        /// Code to go on with, if it replays the log. Only an operator may give any.
        package: Package
    }
}

answers! {
    /// A command is on disk.
    Receipt {
        /// The execution that it reached.
        execution_id: ExecutionId,
        /// What has become of it.
        delivery: Delivery;
        /// The gate that an answer is for.
        frame: FrameNo
    }
}

fn accepted(execution_id: ExecutionId) -> Receipt {
    Receipt { execution_id, delivery: Delivery::Accepted, frame: None }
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

/// The id of `row`, with a generation only if the caller's `given` id had one.
fn as_exact_as(given: &str, row: &Row) -> String {
    match ExecutionId::from(given).split().1 {
        Some(_) => row.id.exactly(),
        None => row.id.chain().to_string(),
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
        let waits = self.waits(&self.engine.head(&id.0).await?, caller.sight()).await?;
        let open = waits.into_iter().find(|wait| wait.reason == Reason::Gate && name(&wait.on) == name(gate));
        Ok(open.map(|wait| match wait.view {
            Some(view) => format!("\nthe gate `{}` is open, and shows {}", wait.on, excerpt(view.get())),
            None => format!("\nthe gate `{}` is open", wait.on),
        }))
    }

    async fn answer(&self, id: &str, gate: &str, answer: Answer, wait: Option<Span>) -> Result<Receipt> {
        let replied = self.engine.resume(id, gate, answer).await?;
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
            (api.engine.correlated(tenant.as_deref(), key, MAX_RIVALS).await?, Vec::new());
        for gate in &all {
            gates.extend(api.is_visible(caller, &gate.0).await?.then_some(gate));
        }
        let result = match &*gates {
            [(id, gate)] if message_id.is_none() && api.engine.reuses_key(id, gate).await? => Err(reused()),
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

impl Operation for SendMessage {
    type Output = Receipt;
    const ROUTE: Route = post("/v1/executions/{id}/messages", Action::Send);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Receipt> {
        let id = api.locate(caller, &self.id).await?.id.chain();
        let is_new =
            api.engine.send(&id.0, &self.topic, json(self.payload), self.message_id.as_deref()).await?;
        Ok(Receipt {
            delivery: if is_new { Delivery::Accepted } else { Delivery::Duplicate },
            ..accepted(id)
        })
    }
}

impl Operation for Cancel {
    type Output = Receipt;
    const ROUTE: Route = post("/v1/executions/{id}/cancel", Action::Cancel);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Receipt> {
        let id = api.locate(caller, &self.id).await?.id.chain();
        let reason = self.reason.unwrap_or_else(|| "cancelled by an operator".into());
        api.engine.cancel(&id.0, reason, self.force, caller.by()).await?;
        Ok(accepted(id))
    }
}

impl Ruling {
    pub(super) fn verdict(self) -> Result<Verdict> {
        match (self.retry, self.output, self.fail) {
            (true, None, None) => Ok(Verdict::Retry {}),
            (false, Some(output), None) => Ok(Verdict::Output(output.into())),
            (false, None, Some(message)) => Ok(Verdict::Error(Failure::permanent(code::RESOLVED, message))),
            _ => Err(ErrorCode::Invalid.with("a verdict has exactly one of `retry`, `output` and `fail`")),
        }
    }
}

impl Operation for Resolve {
    type Output = Receipt;
    const ROUTE: Route = post("/v1/executions/{id}/resolve", Action::Resolve);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Receipt> {
        let row = api.locate(caller, &self.id).await?;
        let id = as_exact_as(&self.id, &row);
        api.engine
            .resolve(&id, &self.step, self.view_digest.into(), self.verdict.verdict()?, caller.by())
            .await?;
        Ok(accepted(row.id.chain()))
    }
}

impl Operation for Retry {
    type Output = Receipt;
    const ROUTE: Route = post("/v1/executions/{id}/retry", Action::Resolve);
    const TAKES_CODE: bool = true;

    async fn run(self, api: &Api, caller: &Caller) -> Result<Receipt> {
        let id = api.locate(caller, &self.id).await?.id.chain();
        let release = Package::check_for(self.package, api, caller).await?;
        api.engine.retry(&id.0, release.as_ref(), caller.by()).await?;
        Ok(accepted(id))
    }
}
