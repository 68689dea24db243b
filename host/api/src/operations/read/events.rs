use loom_journal::{Envelope, ExecutionId, Sequence, Status};
use loom_manifest::Span;

use crate::{
    access::{Action, Caller},
    context::{Api, waiting::deadline},
    error::Result,
    operations::operation::{Operation, PAGE, Route, get, requests},
    views::answers,
};

requests! {
    /// Gives a page of an execution's events.
    Events {
        /// The execution.
        id: String;
        /// The first event.
        from: Sequence,
        /// At most this many, and never over 1,000.
        limit: u32,
        /// With true, also those that compaction has moved to the archive.
        archived: bool,
        /// How long to wait, if there is none yet.
        wait: Span
    }
}

answers! {
    /// Part of a log.
    EventPage {
        /// Whose.
        execution_id: ExecutionId,
        /// Its events, in order.
        events: Vec<Envelope>,
        /// Where the next part begins.
        next: Sequence,
        /// The last event that has been archived, or 0.
        compacted_through: Sequence,
        /// Whether the execution has ended, and these are the last.
        ended: bool;
        /// Then, the execution that it continued as.
        successor: ExecutionId
    }
}

impl Operation for Events {
    type Output = EventPage;
    const ROUTE: Route = get("/v1/executions/{id}/events", Action::Read);

    async fn run(self, api: &Api, caller: &Caller) -> Result<EventPage> {
        let (mut row, from) = (api.locate(caller, &self.id).await?, self.from.unwrap_or(Sequence(0)));
        if let Some(wait) = self.wait {
            let (mut watch, deadline) = (api.engine.watch(&row.id), deadline(wait));
            loop {
                row = api.engine.history().locate(&row.id.exactly()).await?;
                if row.tip >= from
                    || row.listing.status.is_terminal()
                    || row.is_imported
                    || !api.news(&mut watch, deadline).await
                {
                    break;
                }
            }
        }
        let limit = self.limit.unwrap_or(PAGE).min(PAGE).into();
        let records = match self.archived {
            Some(true) => api.engine.history().events(&row, from, limit, caller.redaction()).await?,
            _ => api.engine.history().events_in_place(&row, from, limit, caller.redaction()).await?,
        };
        let rest = if limit == 0 { from } else { from.max(row.tip.next()) };
        let next = records.last().map_or(rest, |last| last.sequence.next());
        let ended = next > row.tip && (row.listing.status.is_terminal() || row.is_imported);
        let events = records.iter().map(|record| record.envelope(&row.id, &row.flow));
        Ok(EventPage {
            events: events.collect::<std::result::Result<_, _>>()?,
            next,
            compacted_through: row.compacted,
            ended,
            successor: (ended && row.listing.status == Status::Continued && !row.is_imported)
                .then(|| row.id.successor()),
            execution_id: row.id,
        })
    }
}
