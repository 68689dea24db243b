//! What agents have said, and which flows are tools for others' agents.

use loom_journal::{ExecutionId, Millis, Sequence, Status};
use loom_manifest::Span;

use crate::{
    access::{Action, Caller},
    context::{Api, waiting::deadline},
    error::{ErrorCode, Result},
    operations::operation::{Operation, Route, get, requests},
    views::{Value, answers},
};

/// The domain event of each message.
const AGENT_MESSAGE: &str = "AGENT_MESSAGE";

requests! {
    /// Gives a page of an agent's transcript, from the start of its chain.
    Transcript {
        /// The execution.
        id: String;
        /// The `cursor` of the page before, or an id that the execution's stream gave.
        cursor: String,
        /// How long to wait, if nothing has happened since.
        wait: Span
    }
}

answers! {
    /// Part of a transcript. It is empty, with no cursor, if the execution is no agent.
    TranscriptPage {
        /// Its messages, in order.
        messages: Vec<Spoken>,
        /// Whether the next page is there to be read already.
        more: bool;
        /// What gives the messages after these.
        cursor: String
    }

    /// One message.
    Spoken {
        /// The log that holds it.
        execution_id: ExecutionId,
        /// Its event there.
        sequence: Sequence,
        /// When it was said.
        timestamp: Millis,
        /// Its `role`, its `text` and more.
        payload: Value
    }
}

impl Operation for Transcript {
    type Output = TranscriptPage;
    const ROUTE: Route = get("/v1/executions/{id}/transcript", Action::Read);

    async fn run(self, api: &Api, caller: &Caller) -> Result<TranscriptPage> {
        let head = api.locate(caller, &self.id).await?;
        if !api.engine.history().outline(&head).await?.start.export.starts_with("loom.") {
            return Ok(TranscriptPage { messages: Vec::new(), more: false, cursor: None });
        }
        let parse = |cursor: &str| {
            let (generation, last) = cursor.split_once(':')?;
            Some((generation.parse::<u64>().ok()?, last.parse::<u32>().ok()?))
        };
        let foreign = || ErrorCode::Invalid.with("the cursor is not one that this route gave");
        let (generation, last) =
            self.cursor.map_or(Ok((0, 0)), |cursor| parse(&cursor).ok_or_else(foreign))?;
        let (id, from) = (format!("{}~{generation}", head.id.chain()), Sequence(last.into()).next());
        let (mut watch, deadline) = (api.engine.watch(&head.id), deadline(self.wait.unwrap_or(Span(0))));
        let mut row = api.engine.history().locate(&id).await?;
        while row.tip < from && !row.listing.status.is_terminal() && api.news(&mut watch, deadline).await {
            row = api.engine.history().locate(&id).await?;
        }

        let (records, next) =
            api.engine.history().events_of_type(&row, from, AGENT_MESSAGE, caller.redaction()).await?;
        let spoken = records.iter().map(|record| {
            let event = record.envelope(&row.id, &row.flow)?;
            Ok(Spoken {
                execution_id: event.execution_id,
                sequence: event.sequence,
                timestamp: event.timestamp,
                payload: event.payload.into(),
            })
        });
        let rolls_over = next > row.tip && row.listing.status == Status::Continued && !row.is_imported;
        let cursor =
            if rolls_over { format!("{}:0", generation + 1) } else { format!("{generation}:{}", next.0 - 1) };
        Ok(TranscriptPage {
            messages: spoken.collect::<Result<_>>()?,
            more: rolls_over || next <= row.tip,
            cursor: Some(cursor),
        })
    }
}
