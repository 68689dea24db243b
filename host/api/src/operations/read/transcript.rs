//! Reading an agent's messages.

use loom_journal::{Envelope, ExecutionId, Meta, Millis, Sequence, State};
use loom_manifest::Span;
use loom_store::Row;
use serde::{Deserialize, Serialize};

use crate::{
    access::{Action, Caller},
    context::{
        Context,
        waiting::{deadline_after, wait_for_commit},
    },
    error::{ErrorCode, Result},
    operations::operation::{Operation, Route, requests},
    views::{StreamPosition, Value, responses},
};

/// The type of the domain event that an agent emits for each message.
const AGENT_MESSAGE: &str = "AGENT_MESSAGE";

requests! {
    /// Returns a page of an agent's transcript. The transcript covers the agent's whole chain.
    /// Without `read`, it has only what the user and the assistant have said.
    Transcript {
        /// The execution's id.
        id: String;
        /// The `cursor` of the previous page, or an event id from the execution's stream.
        cursor: String,
        /// How long to wait, if the execution has no events after the cursor yet.
        wait: Span
    }
}

responses! {
    /// One page of a transcript. If the execution is not an agent, the page is empty and has no cursor.
    TranscriptPage {
        /// The messages, in order.
        messages: Vec<TranscriptMessage>,
        /// True if the next page can be read without waiting.
        more: bool;
        /// The `cursor` for the messages after these.
        cursor: String
    }

    /// One message of a transcript.
    #[schemars(rename = "Spoken")]
    TranscriptMessage {
        /// The execution whose log holds the message.
        execution_id: ExecutionId,
        /// The sequence number of the message's event in that log.
        sequence: Sequence,
        /// When the message was recorded.
        timestamp: Millis,
        /// The message, with its `role`, its `text` and other fields.
        payload: Value
    }
}

impl Operation for Transcript {
    type Output = TranscriptPage;
    const ROUTE: Route = Route::get("/v1/executions/{id}/transcript", Action::Watch).scoped();

    async fn run(self, context: &Context, caller: &Caller) -> Result<TranscriptPage> {
        let head = context.locate(caller, &self.id).await?;
        let outline = context.engine.history().outline(&head).await?;
        // If the id has been started anew, the transcript is that of the latest run.
        let generation = outline.start.run.as_ref().and_then(|run| run.split_generation().1).unwrap_or(0);
        if !is_agent(&outline) {
            return Ok(TranscriptPage { messages: Vec::new(), more: false, cursor: None });
        }
        let last_read = match &self.cursor {
            None => StreamPosition { generation, sequence: Sequence(0) },
            Some(cursor) => StreamPosition::parse(cursor).ok_or_else(|| {
                ErrorCode::Invalid.with("invalid cursor: give one that this route returned")
            })?,
        };
        let id = last_read.execution_in(&head.id);
        let from = last_read.sequence.next();

        let mut watch = context.engine.watch(&head.id);
        let deadline = deadline_after(self.wait.unwrap_or(Span(0)));
        // The cursor may name an earlier run, which a scoped token does not reach.
        let mut row = context.locate(caller, &id).await?;
        while row.tip < from
            && !row.listing.status.is_terminal()
            && wait_for_commit(context, &mut watch, deadline).await
        {
            row = context.engine.history().locate(&id).await?;
        }

        let (events, next) = read_messages(context, caller, &row, from).await?;
        let mut messages = Vec::new();
        for event in events {
            messages.push(TranscriptMessage {
                execution_id: event.execution_id,
                sequence: event.sequence,
                timestamp: event.timestamp,
                payload: event.payload.into(),
            });
        }
        let continues_in_successor = next > row.tip && row.has_successor();
        let cursor = if continues_in_successor {
            StreamPosition { generation: last_read.generation + 1, sequence: Sequence(0) }
        } else {
            StreamPosition { generation: last_read.generation, sequence: Sequence(next.0 - 1) }
        };
        Ok(TranscriptPage {
            messages,
            more: continues_in_successor || next <= row.tip,
            cursor: Some(cursor.to_string()),
        })
    }
}

/// True if the execution runs one of the built-in agents.
pub(crate) fn is_agent(state: &State) -> bool {
    state.start.export.starts_with("loom.")
}

/// Returns a page of the messages that `caller` may see, from the event `from` on, and where the next page begins.
pub(crate) async fn read_messages(
    context: &Context,
    caller: &Caller,
    row: &Row,
    from: Sequence,
) -> Result<(Vec<Envelope>, Sequence)> {
    let (records, next) =
        context.engine.history().events_of_type(row, from, AGENT_MESSAGE, caller.redaction()).await?;
    let mut events = Vec::new();
    for record in &records {
        let event = record.envelope(&row.id, &row.flow)?;
        if caller.may(Action::Read) {
            events.push(event);
        } else if let Some(message) = UserSide::of(event.payload.get()) {
            let payload = serde_json::value::to_raw_value(&message).expect("a message is JSON");
            events.push(Envelope { payload, metadata: Meta { domain: true, ..Meta::default() }, ..event });
        }
    }
    Ok((events, next))
}

/// The fields of a message that an end user may see. A field that is added to messages stays hidden.
#[derive(Serialize, Deserialize)]
struct UserSide {
    role: String,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    images: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<String>,
}

impl UserSide {
    /// Returns `None` for a tool's result, a summary, and a reply that only calls tools.
    fn of(payload: &str) -> Option<Self> {
        let message: Self = serde_json::from_str(payload).ok()?;
        match message.role.as_str() {
            "user" => Some(message),
            "assistant" if !message.text.is_empty() => Some(message),
            // The failure's own text may quote a tool or a provider.
            "error" => Some(Self { text: "the agent could not answer".into(), ..message }),
            _ => None,
        }
    }
}
