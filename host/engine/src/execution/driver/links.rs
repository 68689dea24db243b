//! Preparing the approval link that a step asks for, before the step's attempt is recorded.

use loom_journal::{Failure, FrameNo, code};

use super::Driver;
use crate::{
    links::{GatePage, StepLink},
    tools::{AdmittedTool, AttemptLink, Denial},
};

impl Driver {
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
        let Some(request) = StepLink::request(state, frame_no, input).map_err(invalid)? else {
            return Ok(admitted);
        };
        GatePage::of(&self.catalog.views, &state.flow, request.gate).map_err(invalid)?;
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
