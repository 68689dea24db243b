//! Preparing the approval link that a step asks for, before the step's attempt is recorded.

use loom_journal::{Failure, FrameNo, code, payload::Gate};

use super::Driver;
use crate::{
    links::{GatePage, StepLink},
    tools::{AdmittedTool, AttemptLink, Denial},
};

impl Driver {
    fn gets_links(&self, tool: &str) -> bool {
        self.catalog.tool(&self.state().start, None, tool).is_ok_and(|tool| tool.spec.links)
    }

    /// True if the attempts at the frame `frame_no` get a link.
    pub(super) fn carries_link(&self, frame_no: FrameNo) -> bool {
        let frame = &self.state()[frame_no];
        let input = frame.step().and_then(|step| step.input.as_ref());
        self.gets_links(&frame.target) && input.is_some_and(StepLink::is_asked_for)
    }

    /// True if the deadline of `gate` has passed with no answer. The flow may not have been told yet.
    fn has_timed_out(&self, frame_no: FrameNo, gate: &Gate) -> bool {
        let is_answered = match &self.state()[frame_no].settled {
            Some(settled) => settled.outcome.is_ok(),
            None => self.index.answer(frame_no).is_some(),
        };
        !is_answered && gate.deadline.is_some_and(|deadline| deadline <= self.log.now())
    }

    /// Gives `admitted` the link that the input of the step `frame_no` asks for, if it asks for one.
    pub(super) async fn with_link(
        &mut self,
        frame_no: FrameNo,
        mut admitted: AdmittedTool,
    ) -> Result<AdmittedTool, Denial> {
        let state = self.state();
        let tool = &state[frame_no].target;
        let invalid = |why| Failure::permanent(code::INVALID, format!("`{tool}` cannot get its link: {why}"));
        let input = self.step(frame_no).input.as_ref().expect("a step keeps its input until it succeeds");
        let request = StepLink::request(state, frame_no, input, &|tool| self.gets_links(tool));
        let Some(request) = request.map_err(invalid)? else { return Ok(admitted) };
        // The link would arrive expired, and nobody would have been asked.
        if self.has_timed_out(request.frame(), request.gate) {
            let message =
                format!("`{tool}` cannot get its link: the gate `{}` has timed out", request.gate.on);
            return Err(Failure::permanent(code::TIMEOUT, message).into());
        }
        // A deployment can cause this error and can repair it, so it must not become the flow's outcome.
        GatePage::of(&self.catalog.views, &state.flow, request.gate)
            .map_err(|why| Denial::Unavailable(format!("`{tool}` cannot get its link: {why}")))?;
        let public_url = self.context.public_url.for_tool(tool).map_err(Denial::Unavailable)?;
        let link = request.at(public_url);
        let input = input.clone();

        let context = self.context.clone();
        let notary = context.storage.retry_store_errors(|| context.keys.notary()).await;
        let notary = notary.map_err(|error| Denial::Unavailable(error.to_string()))?;
        admitted.link =
            Some(Box::new(AttemptLink { input: link.add_to(&input, &notary, self.log.now()), link }));
        Ok(admitted)
    }
}
