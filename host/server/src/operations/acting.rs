//! Acting on one execution. Each answers once what it asks for is on disk.

use loom_engine::{Answer, Span};
use loom_journal::{Digest, ExecutionId, Failure, FrameNo, Sequence, code, payload::Verdict, present};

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
        /// An answer with the same key and id is accepted only once.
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
        verdict: Ruling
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
        let (payload, view_digest) = (json(self.payload), self.view_digest);
        api.answer(
            &row.id,
            &self.gate,
            Answer { payload, view_digest, by: caller.by(), once: None },
            self.wait,
        )
        .await
    }
}

impl Api {
    async fn answer(
        &self,
        id: &ExecutionId,
        gate: &str,
        answer: Answer,
        wait: Option<Span>,
    ) -> Result<Receipt> {
        let replied = self.engine.resume(&id.0, gate, answer).await?;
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
        let once = self
            .message_id
            .map(|id| Digest::of(&[tenant.as_deref().unwrap_or(""), key, &id].map(str::as_bytes)));
        let ((all, is_full), mut gates) =
            (api.engine.correlated(tenant.as_deref(), key, MAX_RIVALS).await?, Vec::new());
        for gate in &all {
            gates.extend(api.is_visible(caller, &gate.0).await?.then_some(gate));
        }
        let result = match &*gates {
            [(id, gate)] if !is_full => {
                let answer = Answer {
                    payload: json(self.payload),
                    view_digest: Some(gate.digest),
                    by: caller.by(),
                    once,
                };
                api.answer(id, &gate.id, answer, self.wait).await
            }
            [] if !is_full => {
                Err(ErrorCode::NotFound.with(format!("no open gate has the correlation key {key:?}")))
            }
            _ => Err(ErrorCode::Conflict.with(format!(
                "several open gates have the correlation key {key:?}; answer one by its execution"
            ))),
        };
        // The store refuses a repeat, whatever gate has the key by then.
        if let (Err(_), Some(once)) = (&result, once)
            && let Some(id) = api.store().answered(once).await?
            && api.is_visible(caller, &id).await?
        {
            return Ok(Receipt { delivery: Delivery::Duplicate, ..accepted(id) });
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
        let id = api.locate(caller, &self.id).await?.id.chain();
        api.engine.resolve(&id.0, &self.step, self.verdict.verdict()?, caller.by()).await?;
        Ok(accepted(id))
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
