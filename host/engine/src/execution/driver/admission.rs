//! A step's wait until its tool may run: for an attempt slot, and for the tool's `rate` and `concurrency`.

use std::sync::Arc;

use futures_util::FutureExt;
use loom_journal::{Body, ExecutionId, Failure, Fingerprint, FrameNo, Json, payload::Start};

use super::{Driver, DriverError, step_tracker::Admission, suspension::BLOCKED};
use crate::{
    execution::DriverContext,
    tools::{AdmittedTool, Denial},
};

/// Finds the tool `name` for an execution that runs the module `pinned`, and waits until the tool may run.
async fn admit(
    context: &DriverContext,
    id: &ExecutionId,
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
    context.tools.admit(&catalog, catalog.project(start), id, name, tool).await.map_err(Denial::Unavailable)
}

impl Driver {
    /// The fast path for a new step. It admits the step if there is nothing to wait for and nothing more to check.
    /// Returns `None` if the step must go through its tool's queue. An error means that the flow may not call
    /// the tool.
    pub(super) fn admit_at_once(&self, name: &str, input: &Json) -> Result<Option<AdmittedTool>, Failure> {
        let state = self.state();
        let own_module = match state.start.entry {
            None => self.flow_run().map(|run| &*run.module),
            Some(_) => None,
        };
        let tool = self.catalog.tool(&state.start, own_module, name)?;
        let can_skip_queue = !self.context.tools.is_inline(&tool)
            && !self.steps.has_queue(name)
            && !self.is_tool_paused(name)
            && !tool.spec.policy.is_throttled()
            && self.catalog.accounts(state, state.updated_at).is_empty()
            && tool.check_input(input).is_ok();
        if !can_skip_queue {
            return Ok(None);
        }
        match admit(&self.context, &state.id, &state.start, &state.module, name).now_or_never() {
            Some(Ok(admitted)) => Ok(Some(admitted)),
            // The queue asks again, and handles any denial.
            Some(Err(_)) | None => Ok(None),
        }
    }

    /// Puts the step `frame_no` in the queue of `tool`.
    pub(super) fn enqueue_step(&mut self, frame_no: FrameNo, tool: Arc<str>) {
        if let Err(failure) = self.check_input_if_throttled(frame_no) {
            return self.refuse_attempt(frame_no, failure, Body::SafetyBlocked);
        }
        if !self.steps.has_queue(&tool) {
            self.request_admission(&tool);
        }
        self.steps.enqueue(tool, frame_no);
    }

    /// An input that the tool's guard will block should not wait for a throttled tool, or use up its rate.
    fn check_input_if_throttled(&self, frame_no: FrameNo) -> Result<(), Failure> {
        let state = self.state();
        if let Ok(tool) = self.catalog.tool(&state.start, None, &state[frame_no].target)
            && tool.spec.policy.is_throttled()
            && let Some(input) = &self.step(frame_no).input
        {
            return tool.check_input(input);
        }
        Ok(())
    }

    fn request_admission(&mut self, tool: &Arc<str>) {
        let state = self.state();
        let context = self.context.clone();
        let tool = tool.clone();
        let id = state.id.clone();
        let start = state.start.clone();
        let module = state.module.clone();
        self.steps.add_admission_request(Box::pin(async move {
            let result = admit(&context, &id, &start, &module, &tool).await;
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
        match result {
            Ok(admitted) => self.begin_attempt(frame_no, admitted).await?,
            Err(Denial::Failed(failure)) => self.refuse_attempt(frame_no, failure, Body::StepFailed),
            Err(Denial::Unavailable(message)) => self.block(BLOCKED, message, None),
        }
        Ok(())
    }
}
