//! Running an inline tool, and committing its output together with its write.

use loom_journal::{Body, FrameNo, Json, payload::Output};
use loom_store::{Change, Condition};

use super::{Driver, DriverError, log::Urgency, retry::failure_event, suspension::BLOCKED};
use crate::{
    catalog::Tool,
    tools::{Denial, InlineOutcome, InlineProvider, InlineStep, OutgoingRequest, Prerequisite},
};

/// A step's next event, with the writes that share its commit and what must still hold at that commit.
pub(super) struct PlannedCommit {
    /// A domain event that comes before `body`. A plan that has one has no `changes`.
    emitted: Option<Body>,
    body: Body,
    pub(super) changes: Vec<Change>,
    pub(super) conditions: Vec<Condition>,
}

impl PlannedCommit {
    pub(super) fn new(body: Body) -> Self {
        Self { emitted: None, body, changes: Vec::new(), conditions: Vec::new() }
    }
}

impl Driver {
    /// Runs the step `frame_no` in the driver itself. An inline step makes no attempt.
    pub(super) async fn run_inline(
        &mut self,
        frame_no: FrameNo,
        provider: &dyn InlineProvider,
        tool: &Tool,
        input: &Json,
    ) -> Result<(), DriverError> {
        let mut remaining = None;
        match provider.prerequisite() {
            Prerequisite::None => {}
            Prerequisite::Committed => self.flush().await?,
            Prerequisite::Budget => remaining = Some(self.balance().await?.remaining()),
        }
        let step = InlineStep {
            input,
            idempotency_key: self.idempotency_key(frame_no),
            state: self.log.state(),
            limits: self.limits,
            wrapped_key: self.log.writer.wrapped_key.as_ref(),
            key: self.log.key(),
            remaining,
            storage: &self.context.storage,
            keys: &self.context.keys,
            catalog: &self.catalog,
            runtime: &self.context.tools.runtime,
            history: &self.context.history,
            modules: &self.context.modules,
        };
        let outcome = provider.run(step).await;
        match self.plan(frame_no, outcome, tool).await {
            Err(Denial::Unavailable(message)) => self.block(BLOCKED, message, None),
            Err(Denial::Failed(error)) => self.record(frame_no, failure_event(error), Urgency::Deferred),
            Ok(plan) if plan.changes.is_empty() => {
                if let Some(event) = plan.emitted {
                    self.record(frame_no, event, Urgency::Soon);
                }
                self.record(frame_no, plan.body, Urgency::Deferred);
            }
            Ok(plan) => self.commit_plan(frame_no, plan).await?,
        }
        Ok(())
    }

    async fn plan(
        &mut self,
        frame_no: FrameNo,
        outcome: Result<InlineOutcome, Denial>,
        tool: &Tool,
    ) -> Result<PlannedCommit, Denial> {
        let is_query = |request: &OutgoingRequest| matches!(request.check(&self.catalog), Ok(Some(_)));
        let _slot = match &outcome {
            Ok(InlineOutcome::Call(request)) if is_query(request) => Some(self.second_slot().await),
            _ => None,
        };
        let planner = self.planner(frame_no);
        // The futures are boxed, so that they add nothing to the size of every driver.
        let plan = match outcome? {
            InlineOutcome::Done { output, change, condition } => PlannedCommit {
                emitted: None,
                body: Body::StepCompleted(Output { output }),
                changes: Vec::from_iter(change.map(|change| *change)),
                conditions: Vec::from_iter(condition),
            },
            InlineOutcome::Emit { event_type, payload, output } => PlannedCommit {
                emitted: Some(Body::Domain(event_type, payload)),
                ..PlannedCommit::new(Body::StepCompleted(Output { output }))
            },
            InlineOutcome::Call(request) => Box::pin(planner.plan_call(&request)).await?,
            InlineOutcome::Publish(event) => Box::pin(planner.plan_publication(&event)).await?,
        };
        if let Body::StepCompleted(done) = &plan.body {
            tool.check_output(&done.output)?;
        }
        Ok(plan)
    }

    async fn commit_plan(&mut self, frame_no: FrameNo, plan: PlannedCommit) -> Result<(), DriverError> {
        self.flush().await?;
        // Unread mail may be a cancellation, which must come first.
        if !self.inbox.is_stale {
            let meta = self.frame_meta(frame_no);
            let condition = Condition::All(plan.conditions);
            let acknowledged = self.log.commit_conditionally(meta, plan.body, plan.changes, condition).await;
            self.on_acknowledged(acknowledged)?;
        }
        // If nothing was written, this makes the tool run again.
        self.refresh_frame(frame_no);
        Ok(())
    }
}
