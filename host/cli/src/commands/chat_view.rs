//! Shows a conversation in `loom chat`. The agent's text goes to stdout, and everything else to stderr.
//!
//! The agent's text can arrive twice. It comes as provisional deltas while the model's attempt runs, and
//! then as a message in the transcript. The view prints the deltas at once, and takes from the transcript
//! only the text that it has not printed yet.

use std::{collections::HashSet, sync::Arc};

use futures_util::StreamExt;
use loom_api::{
    operations::{Transcript, TranscriptMessage},
    views::{Progress, Value},
};
use loom_engine::notify::Delta;
use loom_journal::{ExecutionId, excerpt, syntax::id::frame_name};
use loom_server::Client;
use serde::Deserialize;

use super::follow::wait_until_parked;
use crate::{
    exit::CommandResult,
    terminal::{BAD, QUIET, WAITING, note, print_fragment},
};

/// The payload of a message in the transcript.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ChatMessage {
    role: String,
    text: String,
    tool: String,
    tool_calls: Vec<RequestedToolCall>,
    is_error: bool,
    step: Arc<str>,
}

#[derive(Deserialize)]
struct RequestedToolCall {
    tool: String,
    input: Value,
}

/// Identifies a step within a chain.
#[derive(PartialEq, Eq, Hash)]
struct ChainStep {
    execution_id: ExecutionId,
    step: Arc<str>,
}

/// The model's attempt whose text is arriving as deltas.
struct StreamingReply {
    step: ChainStep,
    attempt: u32,
    printed_text: String,
}

/// Prints a conversation, and remembers what it has printed.
pub(super) struct ChatView<'a> {
    client: &'a Client,
    id: &'a ExecutionId,
    transcript_cursor: Option<String>,
    streaming: Option<StreamingReply>,
    /// The steps whose text has been printed in full. Their late deltas are ignored.
    finished_steps: HashSet<ChainStep>,
    /// The line that the user just typed. It is already on the screen, so it is not printed again.
    typed_line: Option<String>,
}

impl<'a> ChatView<'a> {
    pub fn new(client: &'a Client, id: &'a ExecutionId) -> Self {
        Self {
            client,
            id,
            transcript_cursor: None,
            streaming: None,
            finished_steps: HashSet::new(),
            typed_line: None,
        }
    }

    pub fn set_typed_line(&mut self, line: String) {
        self.typed_line = Some(line);
    }

    /// Awaits `request`, and prints what the agent says until the conversation ends or parks.
    ///
    /// The view subscribes to the deltas before it polls `request`, so that it misses none.
    pub async fn show_reply<T>(
        &mut self,
        request: impl Future<Output = loom_api::Result<T>>,
    ) -> CommandResult<Progress> {
        let client = self.client;
        let id = self.id;
        let mut deltas = client.progress(id).await?;
        let mut parked = std::pin::pin!(async {
            request.await?;
            wait_until_parked(client, id.to_string(), None, None).await
        });
        let progress = loop {
            tokio::select! {
                progress = &mut parked => break progress?,
                Some(delta) = deltas.next() => self.show_delta(delta).await?,
            }
        };
        self.show_new_messages().await?;
        Ok(progress)
    }

    /// Prints the messages that the transcript has gained since the last call.
    pub async fn show_new_messages(&mut self) -> CommandResult {
        loop {
            let cursor = self.transcript_cursor.take();
            let page = self.client.call(Transcript { id: self.id.to_string(), cursor, wait: None }).await?;
            for message in page.messages {
                self.show_message(message)?;
            }
            self.transcript_cursor = page.cursor;
            if !page.more {
                return Ok(());
            }
        }
    }

    fn show_message(&mut self, entry: TranscriptMessage) -> CommandResult {
        let message: ChatMessage = serde_json::from_str(entry.payload.get()).unwrap_or_default();
        let step = ChainStep { execution_id: entry.execution_id, step: message.step };
        let streamed = self
            .streaming
            .take_if(|reply| reply.step == step && message.text.starts_with(&reply.printed_text));
        let printed_length = streamed.map_or(0, |reply| reply.printed_text.len());
        self.abandon_streaming_reply()?;

        match &*message.role {
            "assistant" if message.text.is_empty() => {}
            "assistant" => print_fragment(&format!("{}\n", &message.text[printed_length..]))?,
            "user" if self.typed_line.as_ref() == Some(&message.text) => self.typed_line = None,
            "user" => note("you", QUIET, &message.text),
            "tool" => {
                let style = if message.is_error { BAD } else { QUIET };
                note(&message.tool, style, &excerpt(&message.text));
            }
            "summary" => note("loom", QUIET, "the earlier messages have been summarised"),
            _ => note("error", BAD, &message.text),
        }
        for RequestedToolCall { tool, input } in message.tool_calls {
            note("calls", QUIET, &format!("{tool} {}", excerpt(input.get())));
        }
        self.finished_steps.insert(step);
        Ok(())
    }

    async fn show_delta(&mut self, delta: Delta) -> CommandResult {
        let is_from_model = frame_name(&delta.step) == "model" && delta.execution_id.chain() == *self.id;
        if !is_from_model {
            return Ok(());
        }
        let step = ChainStep { execution_id: delta.execution_id, step: delta.step };
        let is_same_attempt =
            self.streaming.as_ref().is_some_and(|reply| reply.step == step && reply.attempt == delta.attempt);
        if !is_same_attempt {
            self.show_new_messages().await?;
            self.abandon_streaming_reply()?;
        }
        if !self.finished_steps.contains(&step) {
            print_fragment(&delta.delta)?;
            let new_reply = StreamingReply { step, attempt: delta.attempt, printed_text: String::new() };
            self.streaming.get_or_insert(new_reply).printed_text += &delta.delta;
        }
        Ok(())
    }

    /// If an attempt printed some text and never became a message, ends its line and tells the user.
    fn abandon_streaming_reply(&mut self) -> CommandResult {
        if self.streaming.take().is_some() {
            print_fragment("\n")?;
            note("loom", WAITING, "that answer broke off");
        }
        Ok(())
    }
}
