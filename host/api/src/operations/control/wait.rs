//! Waiting for an execution's result.

use loom_engine::notify::Watch;
use loom_journal::{ExecutionId, FrameNo, Status};
use loom_manifest::Span;

use crate::{
    access::{Action, Caller},
    context::{
        Context,
        progress::{read_delivery, read_progress},
        waiting::{Until, WaitOutcome, is_parked, wait_for_chain},
    },
    error::Result,
    operations::operation::{Operation, Route, requests},
    views::Progress,
};

requests! {
    /// Returns the status of an execution's chain, with its result or what it waits on.
    /// Without `read`, it returns only the status.
    Wait {
        /// The execution's id.
        id: String;
        /// How long to wait for the condition `until`, up to five minutes. The default is not to wait.
        wait: Span,
        /// The condition to wait for. The default is `ended`.
        until: Until,
        /// The `frame` from the receipt of an answer. The response then has that answer's `delivery`.
        frame: FrameNo
    }
}

impl Operation for Wait {
    type Output = Progress;
    const ROUTE: Route = Route::get("/v1/executions/{id}/result", Action::Watch).scoped();

    async fn run(self, context: &Context, caller: &Caller) -> Result<Progress> {
        let id = context.locate(caller, &self.id).await?.id;
        let until = self.until.unwrap_or_default();
        let mut progress = wait_for_progress(context, caller, &id, None, self.wait, until).await?;
        if !caller.may(Action::Read) {
            // An output or a failure may quote whatever the flow and its tools have seen.
            let has_result = progress.output.take().is_some() | progress.error.take().is_some();
            progress.withheld = has_result.then_some(true);
        }
        if let Some(frame) = self.frame {
            progress.delivery = Some(read_delivery(context, &id, frame).await?);
        }
        Ok(progress)
    }
}

/// Waits as [`wait_for_chain`] does, and returns as much of the chain's progress as `caller` may see.
pub(super) async fn wait_for_progress(
    context: &Context,
    caller: &Caller,
    id: &ExecutionId,
    watch_from_start: Option<Watch>,
    wait: Option<Span>,
    until: Until,
) -> Result<Progress> {
    let head = match wait_for_chain(context, id, watch_from_start, wait, until).await? {
        WaitOutcome::Head(head) => head,
        WaitOutcome::Completed(output) => {
            return Ok(Progress { output: Some(output.raw()), ..Progress::new(id, Status::Completed) });
        }
    };
    let mut parked = None;
    if until == Until::Parked && !head.has_ended() {
        parked = Some(is_parked(context, &head).await?);
    }
    // An execution's waits include its gates' views and the keys that answer them, so they require `read`.
    let progress = if caller.may(Action::Read) || head.listing.status.is_terminal() {
        read_progress(context, &head, caller.redaction()).await?
    } else {
        Progress::new(&head.id, head.listing.status)
    };
    Ok(Progress { parked, ..progress })
}
