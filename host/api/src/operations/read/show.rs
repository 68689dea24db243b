//! Reading an execution's state.

use loom_journal::{FrameNo, Sequence};

use crate::{
    access::{Action, Caller},
    context::{Context, progress::read_queue_waits},
    error::Result,
    operations::operation::{MAX_PAGE_SIZE, Operation, Route, requests},
    views::{FrameHistories, StateView},
};

requests! {
    /// Returns an execution's state.
    Show {
        /// The execution's id.
        #[serde(alias = "executionId")]
        id: String;
        /// Return the state as it was just after the event with this sequence number.
        at: Sequence,
        /// The position of the first frame to return. The default is 0.
        from: u32,
        /// The most frames to return. The default is 1,000.
        limit: u32
    }
}

impl Operation for Show {
    type Output = StateView;
    const ROUTE: Route = Route::get("/v1/executions/{id}", Action::Read);

    async fn run(self, context: &Context, caller: &Caller) -> Result<StateView> {
        let row = context.locate(caller, &self.id).await?;
        let redaction = caller.redaction();
        let from = self.from.unwrap_or(0);
        let range = from..from.saturating_add(self.limit.unwrap_or(MAX_PAGE_SIZE));

        let _permit = context.read_permit(row.id.tenant(), self.at.unwrap_or(row.tip).0).await;
        let mut histories = FrameHistories::new(range.clone());
        let mut warning = None;
        let folded = context
            .engine
            .history()
            .fold(&row, self.at, redaction, Some(&mut |event| histories.record(event)))
            .await;
        let state = match folded {
            // The frames' histories need the archive, but the checkpoint may be enough for the state.
            Err(error @ loom_engine::Error::Archive(..)) => {
                warning = Some(error.to_string());
                context.engine.history().fold(&row, self.at, redaction, None).await?
            }
            result => result?,
        };

        let frames = range.map(FrameNo).take_while(|no| *no < state.next_frame());
        // The queues keep no history, so they say nothing about an earlier state.
        let queued =
            if state.sequence == row.tip { read_queue_waits(context, &row).await? } else { Vec::new() };
        let is_sealed = row.wrapped_key.is_some();
        let mut view = StateView {
            compacted_through: (row.compacted.0 > 0).then_some(row.compacted),
            hold: loom_admin::hold(&context.engine, &row.id).await?.filter(|_| caller.may(Action::Operate)),
            sealed: is_sealed.then_some(true),
            erased: (is_sealed && state.start.subject.is_none()).then_some(true),
            warning,
            ..StateView::new(&state, &queued, frames)
        };
        if view.warning.is_none() {
            histories.add_to(&mut view.frames);
        }
        Ok(view)
    }
}
