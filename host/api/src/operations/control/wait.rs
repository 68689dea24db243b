//! Waiting for an execution's result.

use loom_engine::{history::Redaction, notify::Watch};
use loom_journal::{ExecutionId, Frame, FrameKind, FrameNo, Status, syntax::id::frame_name};
use loom_manifest::Span;
use loom_store::Row;

use crate::{
    access::{Action, Caller},
    context::{
        Context,
        progress::{read_delivery, read_progress},
        waiting::{Until, WaitOutcome, is_parked, wait_for_chain},
    },
    error::{ErrorCode, Result},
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
        let row = context.locate(caller, &self.id).await?;
        if let Some(frame) = self.frame
            && !caller.may(Action::Read)
        {
            require_own_gate(context, caller, &row, frame).await?;
        }
        let id = row.id;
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

/// Refuses a frame that the caller could not have answered. Its `delivery` would tell them how a step has fared.
async fn require_own_gate(context: &Context, caller: &Caller, row: &Row, frame: FrameNo) -> Result<()> {
    caller.require(Action::Answer)?;
    let is_own_gate = |frame: &Frame| frame.kind == FrameKind::Gate && caller.may_name(frame_name(&frame.id));
    if context.fold(row, None, Redaction::Masked, |state| state.frame(frame).is_some_and(is_own_gate)).await?
    {
        return Ok(());
    }
    Err(ErrorCode::Forbidden.with("without `read`, `frame` must be a gate that this token may answer"))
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
