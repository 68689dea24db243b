//! Reading an execution's log.

use loom_journal::{Envelope, ExecutionId, Sequence};
use loom_manifest::Span;
use loom_store::Row;

use crate::{
    access::{Action, Caller},
    context::{
        Context,
        waiting::{deadline_after, wait_for_commit},
    },
    error::Result,
    operations::operation::{MAX_PAGE_SIZE, Operation, Route, requests},
    views::responses,
};

requests! {
    /// Returns a page of an execution's events.
    Events {
        /// The execution's id.
        id: String;
        /// The sequence number of the first event to return. The default is 0.
        from: Sequence,
        /// The most events to return. The default and the maximum are 1,000.
        limit: u32,
        /// If true, include the events that compaction has moved to the archive.
        archived: bool,
        /// How long to wait for the event `from`, if it does not exist yet.
        wait: Span
    }
}

responses! {
    /// One page of an execution's log.
    EventPage {
        /// The execution that owns the log.
        execution_id: ExecutionId,
        /// The events, in order.
        events: Vec<Envelope>,
        /// The `from` for the next page.
        next: Sequence,
        /// The last event that compaction has moved to the archive, or 0 if there is none.
        compacted_through: Sequence,
        /// True if the execution has ended and no events follow this page.
        ended: bool;
        /// On the last page: the execution that this one continued as.
        successor: ExecutionId
    }
}

impl Operation for Events {
    type Output = EventPage;
    const ROUTE: Route = Route::get("/v1/executions/{id}/events", Action::Read);

    async fn run(self, context: &Context, caller: &Caller) -> Result<EventPage> {
        let mut row = context.locate(caller, &self.id).await?;
        let from = self.from.unwrap_or(Sequence(0));
        if let Some(wait) = self.wait {
            row = wait_for_event(context, &row.id, from, wait).await?;
        }

        let limit = self.limit.unwrap_or(MAX_PAGE_SIZE).min(MAX_PAGE_SIZE).into();
        let records = if self.archived == Some(true) {
            context.engine.history().events(&row, from, limit, caller.redaction()).await?
        } else {
            context.engine.history().events_in_place(&row, from, limit, caller.redaction()).await?
        };
        let next = match records.last() {
            Some(last) => last.sequence.next(),
            None if limit == 0 => from,
            None => from.max(row.tip.next()),
        };
        let ended = next > row.tip && row.is_closed();
        let successor = if ended { context.engine.history().successor_of(&row).await? } else { None };
        let events = records.iter().map(|record| record.envelope(&row.id, &row.flow));
        Ok(EventPage {
            events: events.collect::<std::result::Result<_, _>>()?,
            next,
            compacted_through: row.compacted,
            ended,
            successor,
            execution_id: row.id,
        })
    }
}

/// Waits until the execution `id` has the event `sequence` or has ended, and returns its latest row.
async fn wait_for_event(context: &Context, id: &ExecutionId, sequence: Sequence, wait: Span) -> Result<Row> {
    let mut watch = context.engine.watch(id);
    let deadline = deadline_after(wait);
    loop {
        let row = context.engine.history().locate(&id.with_generation()).await?;
        let is_done = row.tip >= sequence || row.is_closed();
        if is_done || !wait_for_commit(context, &mut watch, deadline).await {
            return Ok(row);
        }
    }
}
