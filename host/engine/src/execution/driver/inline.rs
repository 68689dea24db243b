//! Running an inline tool, and committing its output together with its write.

use loom_journal::{Body, FrameNo, Json, payload::Output};

use super::{Driver, DriverError, log::Urgency, retry::failure_event, suspension::BLOCKED};
use crate::{
    catalog::Tool,
    tools::{Denial, InlineOutcome, InlineProvider, InlineStep, Prerequisite},
};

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
        };
        let outcome = provider.run(step).await.and_then(|outcome| {
            tool.check_output(&outcome.output)?;
            Ok(outcome)
        });
        match outcome {
            Err(Denial::Unavailable(message)) => self.block(BLOCKED, message, None),
            Err(Denial::Failed(error)) => self.record(frame_no, failure_event(error), Urgency::Deferred),
            Ok(outcome) => self.commit_inline(frame_no, outcome).await?,
        }
        Ok(())
    }

    async fn commit_inline(&mut self, frame_no: FrameNo, outcome: InlineOutcome) -> Result<(), DriverError> {
        let body = Body::StepCompleted(Output { output: outcome.output });
        let Some(change) = outcome.change else {
            self.record(frame_no, body, Urgency::Deferred);
            return Ok(());
        };
        self.flush().await?;
        // Unread mail may be a cancellation, which must come first.
        if !self.inbox.is_stale {
            let acknowledged = self
                .log
                .commit_conditionally(self.frame_meta(frame_no), body, change, outcome.condition)
                .await;
            self.on_acknowledged(acknowledged)?;
        }
        // If nothing was written, this makes the tool run again.
        self.refresh_frame(frame_no);
        Ok(())
    }
}
