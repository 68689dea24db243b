//! A step's wait until its tool may run.
//!
//! If the tool has a `rate`, a `concurrency` or a `breaker`, the step first waits in the tool's queue in the store.
//! That wait needs no driver. Every step then waits in memory until the node has room for its attempt.

use std::sync::Arc;

use futures_util::FutureExt;
use loom_journal::{Body, Failure, Fingerprint, FrameNo, Json, code, payload::Start};
use loom_store::{TicketFor, TicketStage};

use super::{Driver, DriverError, step_tracker::Admission, suspension::BLOCKED};
use crate::{
    catalog::head_start,
    execution::DriverContext,
    tools::{AdmittedTool, Denial, Requester},
};

/// Finds the tool `name` for an execution that runs the module `pinned`, and waits until the node has room for it.
async fn admit(
    context: &DriverContext,
    requester: Requester,
    start: &Start,
    pinned: &Fingerprint,
    name: &str,
) -> Result<AdmittedTool, Denial> {
    // An execution with no manifest entry calls the tools of its own module.
    let own_module = match start.entry {
        None => Some(context.modules.load(pinned).await.map_err(Denial::Unavailable)?),
        Some(_) => None,
    };
    let catalog = context.deployments.current();
    let tool = catalog.tool(start, own_module.as_deref(), name)?;
    context.tools.admit(catalog.project(start), requester, name, tool).await.map_err(Denial::Unavailable)
}

impl Driver {
    fn requester(&self) -> Requester {
        let state = self.state();
        Requester {
            parties: self.catalog.parties_of(&state.id, &state.flow),
            head_start: head_start(&state.start),
        }
    }

    /// The fast path for a new step. It admits the step if there is nothing to wait for and nothing more to check.
    /// Returns `None` if the step must wait. An error means that the flow may not call
    /// the tool.
    pub(super) fn admit_at_once(&self, name: &str, input: &Json) -> Result<Option<AdmittedTool>, Failure> {
        let state = self.state();
        let own_module = match state.start.entry {
            None => self.flow_run().map(|run| &*run.module),
            Some(_) => None,
        };
        let tool = self.catalog.tool(&state.start, own_module, name)?;
        let can_skip_queue = !self.context.tools.is_inline(&tool)
            && !tool.spec.links
            && !self.steps.has_queue(name)
            && !self.is_tool_paused(name)
            && !tool.spec.policy.has_queue()
            && self.catalog.accounts(state, state.updated_at).is_empty()
            && tool.check_input(input).is_ok();
        if !can_skip_queue {
            return Ok(None);
        }
        match admit(&self.context, self.requester(), &state.start, &state.module, name).now_or_never() {
            Some(Ok(admitted)) => Ok(Some(admitted)),
            // The queue asks again, and handles any denial.
            Some(Err(_)) | None => Ok(None),
        }
    }

    /// Moves the step `frame_no`, which needs an attempt at `tool`, towards that attempt.
    pub(super) async fn enqueue_step(&mut self, frame_no: FrameNo, tool: Arc<str>) {
        let purpose = TicketFor::Step(frame_no);
        // Such a ticket is left from an attempt that a crash has cut off.
        if self.tickets.stage(purpose) == Some(&TicketStage::Begun) {
            self.leave_queue(purpose, None);
        }
        let may_go_on = match self.tickets.stage(purpose) {
            Some(stage) => matches!(stage, TicketStage::Called(_)),
            None => self.pass_or_join_queue(frame_no, &tool).await,
        };
        if !may_go_on {
            return self.steps.stop_waiting(&tool, frame_no);
        }
        if !self.steps.has_queue(&tool) {
            self.request_admission(&tool);
        }
        self.steps.enqueue(tool, frame_no);
    }

    /// Returns true if the tool `name` has no queue. Otherwise it queues the step `frame_no` in the store, or refuses it.
    async fn pass_or_join_queue(&mut self, frame_no: FrameNo, name: &str) -> bool {
        let catalog = self.catalog.clone();
        let context = self.context.clone();
        let Ok(tool) = catalog.tool(&self.state().start, None, name) else { return true };
        let Some(queue) = catalog.step_queue(self.state(), name, &tool) else { return true };
        let Some(input) = self.step(frame_no).input.clone() else { return true };
        // An input that the tool's guard will block should not wait for its turn, or use up the rate.
        if let Err(failure) = tool.check_input(&input) {
            self.refuse_attempt(frame_no, failure, Body::SafetyBlocked);
        } else if let Err(why) = queue.check_keys(&input) {
            self.refuse_attempt(frame_no, Failure::permanent(code::INVALID, why), Body::StepFailed);
        } else {
            match context.keys.queue_key_if(queue.has_keys()).await {
                Ok(secret) => {
                    let ticket = queue.ticket(&self.state().id, &self.state().start, &input, secret);
                    self.join_queue(TicketFor::Step(frame_no), ticket);
                    self.reindex_frame(frame_no);
                }
                Err(error) => self.block(BLOCKED, error.to_string(), None),
            }
        }
        false
    }

    fn request_admission(&mut self, tool: &Arc<str>) {
        let state = self.state();
        let context = self.context.clone();
        let tool = tool.clone();
        let requester = self.requester();
        let start = state.start.clone();
        let module = state.module.clone();
        self.steps.add_admission_request(Box::pin(async move {
            let result = admit(&context, requester, &start, &module, &tool).await;
            Admission { tool, result }
        }));
    }

    /// Gives an admission to the first step in its tool's queue, and asks for another if more steps are waiting.
    pub(super) async fn on_admission(&mut self, admission: Admission) -> Result<(), DriverError> {
        let Admission { tool, result } = admission;
        let Some(frame_no) = self.steps.dequeue(&tool) else { return Ok(()) };
        if self.steps.has_queue(&tool) {
            self.request_admission(&tool);
        }
        let result = match result {
            // The future is boxed, so that this rare path adds nothing to the size of every driver.
            Ok(admitted) if admitted.tool.spec.links => Box::pin(self.with_link(frame_no, admitted)).await,
            result => result,
        };
        match result {
            Ok(admitted) => self.begin_attempt(frame_no, admitted).await?,
            Err(Denial::Failed(failure)) => self.refuse_attempt(frame_no, failure, Body::StepFailed),
            Err(Denial::Unavailable(message)) => self.block(BLOCKED, message, None),
        }
        Ok(())
    }
}
