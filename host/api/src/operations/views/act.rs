//! Pressing a button, or submitting a form.
//!
//! A renderer shows these errors to end users, so they name nothing that only an operator knows.

use loom_engine::{
    commands::{self, Answer, ReplyTarget},
    history::Redaction,
    tools::EntityRef,
};
use loom_journal::{Body, Digest, Json, Sequence, excerpt, present};
use loom_manifest::{
    Span,
    view::{FieldValues, Target},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{reader::ViewReader, shown::Shown, snapshot::require_target};
use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
    operations::{
        control::{Call, CallEntity},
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
    /// The handler may have begun, or waits its turn. Repeat the action with the same id to get its outcome.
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
        let shown = reader.locate(context, caller).await?;
        let key = self.key(context, caller, &shown).await?;
        let action = Attempt { context, caller, shown, key, wait: self.wait };
        if let Some(outcome) = action.first_outcome().await? {
            return Ok(outcome);
        }
        let error = match self.carry_out(&action, reader).await {
            Err(error) => error,
            outcome => return outcome,
        };
        // An error says that nothing was done. But an earlier copy of the action may still wait its turn, or may
        // have changed the view just now. A request waits before it begins, so the checks are in that order.
        if error.code == ErrorCode::Conflict && action.is_waiting().await? {
            return Ok(ActOutcome { status: ActStatus::Running, output: None, error: None });
        }
        action.first_outcome().await?.ok_or(error)
    }
}

impl Act {
    /// Identifies the action among its repeats. Two users who pick the same id do not share an outcome, and
    /// neither do two controls or two sets of values. The digest is keyed, because a value may be a short secret.
    async fn key(&self, context: &Context, caller: &Caller, shown: &Shown) -> Result<Digest> {
        let id = caller.own_id(&self.action_id);
        let values = Vec::from_iter(self.values.iter().flatten());
        let action = Json::of(&(shown.chain(), &self.name, &self.component, values, &*caller.name, id));
        Ok(context.engine.keys().notary().await?.digest("view action", action.text().as_bytes()))
    }

    async fn carry_out(&self, action: &Attempt<'_>, mut reader: ViewReader) -> Result<ActOutcome> {
        let Attempt { context, caller, .. } = *action;
        let catalog = context.engine.refresh_catalog().await?;
        let snapshot = reader.read_snapshot(context, caller, &catalog, action.shown.clone()).await?;
        // An honest sequence is beyond the log's end if the flow has continued as new since the frame.
        let drawing = snapshot.draw(caller, self.sequence.min(snapshot.sequence()));
        if snapshot.digest(context, &drawing).await? != self.digest {
            return Err(ErrorCode::Conflict.with("the view has changed since you saw it; look at it again"));
        }
        let control = drawing.controls.get(&self.component).ok_or_else(|| {
            let id = excerpt(&self.component);
            let known =
                Vec::from_iter(drawing.controls.iter().map(|(id, it)| format!("`{id}` for {}", it.target)));
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            ErrorCode::Invalid.with(format!("the view has no button or form {id:?}; it has {known}"))
        })?;
        require_target(caller, &control.target)?;
        if !snapshot.takes(&control.target) {
            return Err(ErrorCode::Conflict.with(format!("{} is not open", control.target)));
        }
        let payload = control.payload(self.values.as_ref().unwrap_or(&FieldValues::new()));
        let payload = payload.map_err(|why| ErrorCode::Invalid.with(why))?;
        match &control.target {
            Target::Request(name) => action.request(name, &payload).await,
            Target::Gate(name) => {
                let gate = &snapshot.open_gates[name];
                let reply_target = ReplyTarget::ByDigest(gate.digest);
                let answer = Answer { payload, reply_target, by: caller.by(), once: Some(action.key) };
                commands::resume(&context.engine, &action.shown.chain().0, &gate.id, answer).await?;
                Ok(ActOutcome::accepted())
            }
        }
    }
}

/// One arrival of an action, which may be a repeat.
struct Attempt<'a> {
    context: &'a Context,
    caller: &'a Caller,
    shown: Shown,
    key: Digest,
    wait: Option<Span>,
}

impl Attempt<'_> {
    fn request_id(&self) -> String {
        format!("view:{}", self.key)
    }

    /// The id under which the engine knows the request.
    fn stored_id(&self) -> String {
        self.caller.own_id(&self.request_id())
    }

    async fn is_waiting(&self) -> Result<bool> {
        let Some(row) = self.shown.row().filter(|row| !row.has_ended()) else { return Ok(false) };
        Ok(self.context.engine.is_request_waiting(row, &self.stored_id()).await?)
    }

    async fn request(&self, name: &str, payload: &Json) -> Result<ActOutcome> {
        let Self { context, caller, wait, .. } = *self;
        let name = name.into();
        let payload = Some(payload.raw());
        let request_id = Some(self.request_id());
        let reply = match &self.shown {
            Shown::Execution(row) => {
                let request = Call { id: row.id.chain().to_string(), name, payload, request_id, wait };
                Box::pin(call(context, caller, request)).await?
            }
            Shown::NewEntity(entity) => {
                let EntityRef { tenant, flow, key } = entity.clone();
                let request = CallEntity { flow, key, name, payload, request_id, wait, tenant };
                Box::pin(call(context, caller, request)).await?
            }
        };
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
        let Some(begun) = store.find_request(&self.shown.chain(), &self.stored_id()).await? else {
            return Ok(None);
        };
        let history = self.context.engine.history();
        let row = history.locate(&begun.execution.with_generation()).await?;
        let Some(record) = history.events(&row, begun.start, 1, Redaction::Exact).await?.pop() else {
            return Ok(None);
        };
        let Body::HandlerStarted(first) = record.decode()?.body else { return Ok(None) };
        self.request(&first.name, &first.payload).await.map(Some)
    }
}
