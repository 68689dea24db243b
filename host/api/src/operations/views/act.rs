//! Pressing a button, or submitting a form.
//!
//! A renderer shows these errors to end users, so they name nothing that only an operator knows.

use loom_engine::{
    commands::{self, Answer, ReplyTarget},
    history::Redaction,
};
use loom_journal::{Body, Digest, ExecutionId, Json, Sequence, excerpt, present};
use loom_manifest::{
    Span,
    view::{FieldValues, Target},
};
use loom_store::Row;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reader::{ViewReader, require_target};
use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
    operations::{
        control::Call,
        operation::{Operation, Route, call, requests},
    },
    views::{FailureView, ReplyStatus, Value, responses},
};

const MAX_ACTION_ID_BYTES: usize = 256;

requests! {
    /// Presses a button of a view, or submits a form. The token needs `answer` for a gate, or `call` for a
    /// request. If the view has changed since the frame, the error is `conflict` and nothing happens.
    Act {
        /// The view's name.
        name: String,
        /// The execution that the frame showed.
        execution: String,
        /// The id of the button or the form.
        component: String,
        /// The `sequence` of the frame that the user saw.
        sequence: Sequence,
        /// The `digest` of that frame.
        digest: Digest,
        /// Makes the action safe to repeat: a repeat gets the first outcome. Give each action a random id.
        action_id: String;
        /// For a form: what the user entered in each field, as text, or as a boolean for a checkbox.
        values: FieldValues,
        /// How long to wait for the reply to a request, up to five minutes. The default is 30 seconds.
        wait: Span
    }
}

responses! {
    /// What has become of an action.
    ActOutcome {
        /// How far the action has got.
        status: ActStatus;
        /// The output of the request's handler.
        #[serde(deserialize_with = "present")]
        output: Value,
        /// The handler's failure, or `loom.timeout` if it has not replied in time.
        error: FailureView
    }
}

/// How far an action has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ActStatus {
    /// The answer to a gate is stored.
    Accepted,
    /// The request's handler has returned an output.
    Completed,
    /// The request's handler has failed.
    Failed,
    /// The handler may have begun. Repeat the action with the same id to get its outcome.
    Running,
    /// The handler had not begun in time, and does not run.
    Expired,
}

impl ActOutcome {
    /// The outcome of an answer to a gate.
    pub fn accepted() -> Self {
        Self { status: ActStatus::Accepted, output: None, error: None }
    }
}

impl Operation for Act {
    type Output = ActOutcome;
    const ROUTE: Route = Route::post_with_any_token("/v1/views/{name}/actions").scoped();

    async fn run(self, context: &Context, caller: &Caller) -> Result<ActOutcome> {
        if !caller.may(Action::Answer) && !caller.may(Action::Call) {
            return Err(ErrorCode::Forbidden.with("the token lacks the actions `answer` and `call`"));
        }
        if !(1..=MAX_ACTION_ID_BYTES).contains(&self.action_id.len()) {
            return Err(
                ErrorCode::Invalid.with(format!("`actionId` must have 1 to {MAX_ACTION_ID_BYTES} bytes"))
            );
        }
        let mut reader = ViewReader::new(self.name.clone(), Some(self.execution.clone()));
        let row = reader.locate(context, caller).await?;
        let action =
            Attempt { context, caller, chain: row.id.chain(), key: self.key(caller, &row), wait: self.wait };
        if let Some(outcome) = action.first_outcome().await? {
            return Ok(outcome);
        }
        match self.carry_out(&action, reader, row).await {
            // The same action may have arrived twice at once, and the other copy may have changed the view.
            Err(error) => action.first_outcome().await?.ok_or(error),
            outcome => outcome,
        }
    }
}

impl Act {
    /// Identifies the action among its repeats. Two users who pick the same id do not share an outcome.
    fn key(&self, caller: &Caller, row: &Row) -> Digest {
        let chain = row.id.chain();
        let id = caller.own_id(&self.action_id);
        Digest::of(&["view", &chain.0, &self.name, &self.component, &caller.name, &id].map(str::as_bytes))
    }

    async fn carry_out(&self, action: &Attempt<'_>, mut reader: ViewReader, row: Row) -> Result<ActOutcome> {
        let Attempt { context, caller, .. } = *action;
        let catalog = context.engine.refresh_catalog().await?;
        let scene = reader.read_scene(context, caller, &catalog, row).await?;
        // If the layout binds `$sequence`, the digest covers it. So a client cannot claim another sequence.
        let drawing = scene.draw(caller, self.sequence);
        if scene.digest(context, &drawing).await? != self.digest {
            return Err(ErrorCode::Conflict.with("the view has changed since you saw it; look at it again"));
        }
        let control = drawing.controls.get(&self.component).ok_or_else(|| {
            ErrorCode::Invalid.with(format!("the view has no button or form {:?}", excerpt(&self.component)))
        })?;
        require_target(caller, &control.target)?;
        if !scene.takes(&control.target) {
            return Err(ErrorCode::Conflict.with(format!("{} is not open", control.target)));
        }
        let payload = control.payload(self.values.as_ref().unwrap_or(&FieldValues::new()));
        let payload = payload.map_err(|why| ErrorCode::Invalid.with(why))?;
        match &control.target {
            Target::Request(name) => action.request(name, &payload).await,
            Target::Gate(name) => {
                let gate = &scene.open_gates[name];
                let reply_target = ReplyTarget::ByDigest(gate.digest);
                let answer = Answer { payload, reply_target, by: caller.by(), once: Some(action.key) };
                commands::resume(&context.engine, &action.chain.0, &gate.id, answer).await?;
                Ok(ActOutcome::accepted())
            }
        }
    }
}

/// One arrival of an action, which may be a repeat.
struct Attempt<'a> {
    context: &'a Context,
    caller: &'a Caller,
    chain: ExecutionId,
    key: Digest,
    wait: Option<Span>,
}

impl Attempt<'_> {
    fn request_id(&self) -> String {
        format!("view:{}", self.key)
    }

    async fn request(&self, name: &str, payload: &Json) -> Result<ActOutcome> {
        let request = Call {
            id: self.chain.to_string(),
            name: name.into(),
            payload: Some(payload.raw()),
            request_id: Some(self.request_id()),
            wait: self.wait,
        };
        let reply = Box::pin(call(self.context, self.caller, request)).await?;
        let status = match reply.status {
            ReplyStatus::Completed => ActStatus::Completed,
            ReplyStatus::Failed => ActStatus::Failed,
            ReplyStatus::Running => ActStatus::Running,
            ReplyStatus::Expired => ActStatus::Expired,
        };
        Ok(ActOutcome { status, output: reply.output, error: reply.error })
    }

    /// Returns the outcome of an earlier arrival of this action, if one took effect.
    ///
    /// The view may no longer have the control, so the name and the payload of a request come from the log.
    async fn first_outcome(&self) -> Result<Option<ActOutcome>> {
        let store = self.context.store();
        if store.find_answered(self.key).await?.is_some() {
            return Ok(Some(ActOutcome::accepted()));
        }
        let stored_id = self.caller.own_id(&self.request_id());
        let Some(begun) = store.find_request(&self.chain, &stored_id).await? else { return Ok(None) };
        let history = self.context.engine.history();
        let row = history.locate(&begun.execution.with_generation()).await?;
        let Some(record) = history.events(&row, begun.start, 1, Redaction::Exact).await?.pop() else {
            return Ok(None);
        };
        let Body::HandlerStarted(first) = record.decode()?.body else { return Ok(None) };
        self.request(&first.name, &first.payload).await.map(Some)
    }
}
