//! Acting on one execution. Each answers once what it asks for is on disk.

use loom_engine::commands;
use loom_journal::{Digest, Failure, code, payload::Verdict, present};

use super::receipt::{Receipt, accepted, as_exact_as};
use crate::{
    access::{Action, Caller},
    context::Api,
    error::{ErrorCode, Result},
    operations::{
        operation::{Operation, Route, post, requests},
        package::Package,
    },
    views::{Delivery, Value, json},
};

requests! {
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

impl Operation for SendMessage {
    type Output = Receipt;
    const ROUTE: Route = post("/v1/executions/{id}/messages", Action::Send);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Receipt> {
        let id = api.locate(caller, &self.id).await?.id.chain();
        let is_new =
            commands::send(&api.engine, &id.0, &self.topic, json(self.payload), self.message_id.as_deref())
                .await?;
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
        commands::cancel(&api.engine, &id.0, reason, self.force, caller.by()).await?;
        Ok(accepted(id))
    }
}

impl Ruling {
    pub(crate) fn verdict(self) -> Result<Verdict> {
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
        commands::resolve(
            &api.engine,
            &id,
            &self.step,
            self.view_digest.into(),
            self.verdict.verdict()?,
            caller.by(),
        )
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
        commands::retry(&api.engine, &id.0, release.as_ref(), caller.by()).await?;
        Ok(accepted(id))
    }
}
