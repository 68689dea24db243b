//! Sending a message to one execution, cancelling it, resolving its step and retrying it.

use loom_engine::commands;
use loom_journal::{Digest, ExecutionId, Failure, code, payload::Verdict, present};

use super::receipt::{Receipt, recipient_id};
use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
    operations::{
        operation::{Operation, Route, requests},
        package::{Package, optional_release},
    },
    views::{Delivery, Value, json_or_null},
};

requests! {
    /// Puts a message in the inbox of an execution's chain.
    SendMessage {
        /// The execution's id.
        #[serde(alias = "to")]
        id: String,
        /// The message's topic. A `receive` on this topic gets the message.
        topic: String;
        /// The value that the flow receives. The default is `null`.
        payload: Value,
        /// Makes the request safe to repeat: only one message with this id is accepted.
        message_id: String
    }

    /// Cancels an execution's chain. The flow may clean up first, unless `force` is true.
    Cancel {
        /// The execution's id.
        #[serde(alias = "executionId")]
        id: String,
        /// If true, stop the execution at once, with no cleanup.
        #[serde(default)]
        force: bool;
        /// The reason, which the flow receives and the log records.
        reason: String
    }

    /// Settles a step that is in doubt or out of attempts.
    Resolve {
        /// The execution's id.
        id: String,
        /// The step's id.
        step: String,
        /// How to settle the step.
        verdict: VerdictRequest;
        /// The `viewDigest` of the attempt that you looked at. It is required whenever the verdict could be
        /// meant for an earlier attempt.
        view_digest: Digest
    }

    /// How to settle a step. Give exactly one of the fields.
    #[schemars(rename = "Ruling")]
    VerdictRequest {
        /// If true, run the step again.
        #[serde(default)]
        retry: bool;
        /// Complete the step with this output.
        #[serde(deserialize_with = "present")]
        output: Value,
        /// Fail the step with this message.
        fail: String
    }

    /// Runs a failed or blocked execution again from where it stopped.
    Retry {
        /// The execution's id.
        id: String;
        /// Code to continue with. It must replay the execution's log. Requires `operate`.
        package: Package
    }
}

/// Finds the chain that a command for `id` goes to.
pub(super) async fn locate_chain(context: &Context, caller: &Caller, id: &str) -> Result<ExecutionId> {
    let row = context.locate(caller, id).await?;
    if let (_, Some(_generation)) = ExecutionId::from(id).split_generation() {
        context.engine.history().check_is_latest_run(&row.id).await?;
    }
    Ok(row.id.chain())
}

impl Operation for SendMessage {
    type Output = Receipt;
    const ROUTE: Route = Route::post("/v1/executions/{id}/messages", Action::Send).scoped();

    async fn run(self, context: &Context, caller: &Caller) -> Result<Receipt> {
        caller.require_name(&self.topic)?;
        let id = locate_chain(context, caller, &self.id).await?;
        let payload = json_or_null(self.payload);
        let message_id = self.message_id.map(|id| caller.own_id(&id));
        let is_new =
            commands::send(&context.engine, &id.0, &self.topic, payload, message_id.as_deref()).await?;
        Ok(Receipt::new(id, if is_new { Delivery::Accepted } else { Delivery::Duplicate }))
    }
}

impl Operation for Cancel {
    type Output = Receipt;
    const ROUTE: Route = Route::post("/v1/executions/{id}/cancel", Action::Cancel).scoped();

    async fn run(self, context: &Context, caller: &Caller) -> Result<Receipt> {
        let id = locate_chain(context, caller, &self.id).await?;
        if self.force && caller.is_scoped() {
            return Err(
                ErrorCode::Forbidden.with("a scoped token cannot skip the flow's cleanup with `force`")
            );
        }
        let default_reason =
            if caller.is_scoped() { "cancelled by a user" } else { "cancelled by an operator" };
        let reason = self.reason.unwrap_or_else(|| default_reason.into());
        commands::cancel(&context.engine, &id.0, reason, self.force, caller.by()).await?;
        Ok(Receipt::new(id, Delivery::Accepted))
    }
}

impl Operation for Resolve {
    type Output = Receipt;
    const ROUTE: Route = Route::post("/v1/executions/{id}/resolve", Action::Resolve);

    async fn run(self, context: &Context, caller: &Caller) -> Result<Receipt> {
        let row = context.locate(caller, &self.id).await?;
        let id = recipient_id(&self.id, &row);
        let verdict = self.verdict.into_verdict()?;
        commands::resolve(&context.engine, &id, &self.step, self.view_digest.into(), verdict, caller.by())
            .await?;
        Ok(Receipt::new(row.id.chain(), Delivery::Accepted))
    }
}

impl VerdictRequest {
    pub(super) fn into_verdict(self) -> Result<Verdict> {
        match (self.retry, self.output, self.fail) {
            (true, None, None) => Ok(Verdict::Retry {}),
            (false, Some(output), None) => Ok(Verdict::Output(output.into())),
            (false, None, Some(message)) => Ok(Verdict::Error(Failure::permanent(code::RESOLVED, message))),
            _ => {
                Err(ErrorCode::Invalid
                    .with("a verdict must have exactly one of `retry`, `output` and `fail`"))
            }
        }
    }
}

impl Operation for Retry {
    type Output = Receipt;
    const ROUTE: Route = Route::post("/v1/executions/{id}/retry", Action::Resolve);
    const TAKES_CODE: bool = true;

    async fn run(self, context: &Context, caller: &Caller) -> Result<Receipt> {
        let id = locate_chain(context, caller, &self.id).await?;
        let release = optional_release(context, caller, self.package).await?;
        commands::retry(&context.engine, &id.0, release.as_ref(), caller.by()).await?;
        Ok(Receipt::new(id, Delivery::Accepted))
    }
}
