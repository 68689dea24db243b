//! The steps that reach other families: calling a handler, and publishing an event.
//!
//! Each is one conditional commit, which also creates the executions that it needs. So it happens exactly once.

use std::sync::Arc;

use loom_journal::{
    Body, Digest, ExecutionId, Failure, FrameNo, Json, Millis, State, code,
    payload::{Attempt, CallingStep, Dispatch, Output},
};
use loom_store::{CallEdge, Change, Condition, NewExecution, NewMail};

use super::{Driver, inline::PlannedCommit};
use crate::{
    error::{Error, Result},
    execution::{
        Destination, DriverContext, IncomingRequest, MailedRequest, build_execution, find_destination,
        membership_of_flow, query, starts_for_event,
    },
    storage::seal_text,
    tools::{Denial, OutgoingRequest, PublishedEvent},
};

/// An error that is the flow's own doing fails its step. Any other blocks its execution.
fn to_denial(error: Error) -> Denial {
    match error {
        Error::Invalid(why) => Failure::permanent(code::INVALID, why).into(),
        Error::NotFound(_) | Error::Conflict(_) | Error::Erased(_) => {
            Failure::permanent(code::UNDELIVERABLE, error.to_string()).into()
        }
        error => error.into(),
    }
}

impl PlannedCommit {
    fn add_start(&mut self, row: NewExecution) {
        let row = Arc::new(NewExecution { is_unowned: true, ..row });
        self.conditions.push(Condition::CanCreate(row.clone()));
        self.changes.push(Change::Start(row));
    }
}

impl Driver {
    /// The chains that cannot finish a request until this execution's calls have their replies.
    pub(super) fn chains_held_up(&self) -> Vec<ExecutionId> {
        let state = self.state();
        let own = (!state.requests.is_empty()).then(|| state.id.chain());
        state.start.works_for.iter().flatten().cloned().chain(own).collect()
    }

    pub(super) fn planner(&self, frame_no: FrameNo) -> Planner<'_> {
        Planner {
            context: &self.context,
            state: self.state(),
            frame_no,
            idempotency_key: self.idempotency_key(frame_no),
            held_up: self.chains_held_up(),
            now: self.log.now(),
        }
    }
}

/// Works out the commit of one step. It only reads the store.
pub(super) struct Planner<'a> {
    context: &'a DriverContext,
    state: &'a State,
    frame_no: FrameNo,
    idempotency_key: Digest,
    held_up: Vec<ExecutionId>,
    now: Millis,
}

impl Planner<'_> {
    pub(super) async fn plan_call(&self, request: &OutgoingRequest) -> Result<PlannedCommit, Denial> {
        let plan = || self.try_plan_call(request);
        Ok(self.context.storage.retry_store_errors(plan).await.map_err(to_denial)??)
    }

    async fn try_plan_call(&self, request: &OutgoingRequest) -> Result<Result<PlannedCommit, Failure>> {
        let context = self.context;
        if let Some(entity) = request.check(&context.deployments.current())? {
            let outcome = query(context, entity, &request.name, &request.payload).await?;
            let done = |output| PlannedCommit::new(Body::StepCompleted(Output { output }));
            return Ok(outcome.map(done).map_err(Failure::relayed));
        }
        let Self { state, frame_no, now, .. } = *self;
        let target = request.chain();
        let number = state[frame_no].step().map_or(0, |step| step.attempts) + 1;
        let mut plan = PlannedCommit::new(Body::StepAttempted(Attempt {
            number,
            effects: true,
            idempotent: false,
            interruptible: false,
            idempotent_for_ms: None,
            tool_fingerprint: None,
            dispatched_to: Some(Dispatch::Call),
        }));
        for source in self.held_up.clone() {
            if let Some(path) = context.storage.store().call_path(&target, &source).await? {
                let path = path.iter().fold(source.to_string(), |path, chain| format!("{path} -> {chain}"));
                let message = format!("the call would wait for itself: {path}");
                return Ok(Err(Failure::permanent(code::CYCLE, message)));
            }
            let edge = CallEdge { source, target: target.clone() };
            plan.conditions.push(Condition::NoCycle(edge.clone()));
            plan.changes.push(Change::AddCall(frame_no, edge));
        }
        let key = match find_destination(context, &request.callee, &state.start.owner(), true).await? {
            Destination::Existing(head) if head.listing.status.is_terminal() => {
                return Err(Error::too_late(&target.0, head.listing.status));
            }
            Destination::Existing(head) => {
                plan.conditions.push(Condition::NotEnded(target.clone()));
                context.keys.key_of(&head).await?
            }
            Destination::New(built) => {
                let (row, fresh) = *built;
                plan.add_start(row);
                fresh.writer.encoder.key().cloned()
            }
        };
        let is_sealed = state.start.subject.is_some();
        let incoming = IncomingRequest {
            id: format!("{}-{number}", self.idempotency_key).into(),
            name: request.name.clone(),
            payload: request.payload.clone(),
            at: now,
            deadline: None,
            by: None,
            caller: Some(CallingStep {
                execution_id: state.id.clone(),
                frame: frame_no,
                attempt: number,
                is_sealed,
            }),
        };
        let mail = MailedRequest { request: incoming, posting: None }.to_mail(target, now);
        plan.changes.push(Change::SendMail(NewMail { body: seal_text(key.as_deref(), mail.body), ..mail }));
        Ok(Ok(plan))
    }

    pub(super) async fn plan_publication(&self, event: &PublishedEvent) -> Result<PlannedCommit, Denial> {
        self.context.storage.retry_store_errors(|| self.try_plan_publication(event)).await.map_err(to_denial)
    }

    async fn try_plan_publication(&self, event: &PublishedEvent) -> Result<PlannedCommit> {
        let context = self.context;
        let starts = starts_for_event(context, event, &self.state.start.owner()).await?;
        let ids = Vec::from_iter(starts.iter().map(|start| &start.id));
        let output = Json::of(&serde_json::json!({"executions": ids}));
        let mut plan = PlannedCommit::new(Body::StepCompleted(Output { output }));
        let catalog = context.deployments.current();
        for request in starts.iter().filter_map(|start| start.request.as_ref()) {
            let project = membership_of_flow(&catalog, &request.flow);
            let (row, _) = build_execution(context, request, request.check(&catalog)?, project, None).await?;
            plan.add_start(row);
        }
        Ok(plan)
    }
}
