//! `loom chat`. The agent's words go to stdout as they come, and all else to stderr.

use std::{
    collections::HashSet,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use futures_util::StreamExt;
use loom_api::{
    operations::{Resume, SendMessage, Transcript, TranscriptMessage, Until, Wait},
    views::{Progress, Value, Waiting},
};
use loom_engine::notify::Delta;
use loom_journal::{ExecutionId, Json, excerpt, payload::SuspendReason, syntax::id::frame_name};
use loom_server::Client;
use serde::Deserialize;
use serde_json::json;

use super::{Loom, driving::LONG_POLL};
use crate::{
    Exit, Halt,
    args::{Chat, Start},
    terminal::{self, BAD, QUIET, WAITING, note},
};

const TOPIC: &str = "chat";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    role: String,
    text: String,
    tool: String,
    tool_calls: Vec<Asked>,
    is_error: bool,
    step: Arc<str>,
}

#[derive(Deserialize)]
struct Asked {
    tool: String,
    input: Value,
}

/// What has been shown of a conversation.
struct Screen<'a> {
    client: &'a Client,
    id: &'a ExecutionId,
    cursor: Option<String>,
    /// The attempt whose words are coming in, with all of them so far.
    live: Option<(Delta, String)>,
    /// The steps whose words are shown whole.
    finished: HashSet<(ExecutionId, Arc<str>)>,
    /// What has been typed here, and so needs no showing.
    typed: Option<String>,
}

impl Screen<'_> {
    /// Shows the messages that are new.
    async fn catch_up(&mut self) -> Result<(), Halt> {
        loop {
            let request = Transcript { id: self.id.to_string(), cursor: self.cursor.take(), wait: None };
            let page = self.client.call(request).await?;
            page.messages.into_iter().try_for_each(|spoken| self.show(spoken))?;
            self.cursor = page.cursor;
            if !page.more {
                return Ok(());
            }
        }
    }

    fn show(
        &mut self,
        TranscriptMessage { execution_id, payload, .. }: TranscriptMessage,
    ) -> Result<(), Halt> {
        let entry: Entry = serde_json::from_str(payload.get()).unwrap_or_default();
        let is_live = |(delta, shown): &mut (Delta, String)| {
            (&delta.execution_id, &delta.step) == (&execution_id, &entry.step)
                && entry.text.starts_with(&**shown)
        };
        let shown = self.live.take_if(is_live).map_or(0, |(_, shown)| shown.len());
        self.break_off()?;
        match &*entry.role {
            "assistant" if entry.text.is_empty() => {}
            "assistant" => terminal::stream(&format!("{}\n", &entry.text[shown..]))?,
            "user" if self.typed.take_if(|typed| *typed == entry.text).is_some() => {}
            "user" => note("you", QUIET, &entry.text),
            "tool" => note(&entry.tool, if entry.is_error { BAD } else { QUIET }, &excerpt(&entry.text)),
            "summary" => note("loom", QUIET, "the earlier messages have been summarised"),
            _ => note("error", BAD, &entry.text),
        }
        for Asked { tool, input } in entry.tool_calls {
            note("calls", QUIET, &format!("{tool} {}", excerpt(input.get())));
        }
        self.finished.insert((execution_id, entry.step));
        Ok(())
    }

    /// Ends the line of an attempt that came to nothing.
    fn break_off(&mut self) -> Result<(), Halt> {
        if self.live.take().is_some() {
            terminal::stream("\n")?;
            note("loom", WAITING, "that answer broke off");
        }
        Ok(())
    }

    async fn hear(&mut self, delta: Delta) -> Result<(), Halt> {
        let attempt = |delta: &Delta| (delta.execution_id.clone(), delta.step.clone(), delta.attempt);
        let is_models = frame_name(&delta.step) == "model" && delta.execution_id.chain() == *self.id;
        if is_models && self.live.as_ref().is_none_or(|(live, _)| attempt(live) != attempt(&delta)) {
            self.catch_up().await?;
            self.break_off()?;
        }
        if is_models && !self.finished.contains(&(delta.execution_id.clone(), delta.step.clone())) {
            terminal::stream(&delta.delta)?;
            self.live.get_or_insert((delta.clone(), String::new())).1 += &delta.delta;
        }
        Ok(())
    }

    /// Does `first`, and then shows what the agent says until it waits for something outside.
    async fn follow(&mut self, first: impl Future<Output = loom_api::Result<()>>) -> Result<Progress, Halt> {
        let (client, mut deltas) = (self.client, self.client.progress(self.id).await?);
        let wait =
            Wait { id: self.id.to_string(), wait: Some(LONG_POLL), until: Some(Until::Parked), frame: None };
        let mut settled = std::pin::pin!(async {
            first.await?;
            loop {
                match client.call(wait.clone()).await? {
                    Progress { parked: Some(false), .. } => {}
                    progress => return Ok::<_, loom_api::Error>(progress),
                }
            }
        });
        let progress = loop {
            tokio::select! {
                progress = &mut settled => break progress?,
                Some(delta) = deltas.next() => self.hear(delta).await?,
            }
        };
        self.catch_up().await.map(|()| progress)
    }
}

impl Loom<'_> {
    pub(super) async fn chat(&mut self, Chat { target, flow, identity }: Chat) -> Result<Exit, Halt> {
        terminal::IS_CHATTING.store(true, Relaxed);
        let start = Start { input: "null".into(), identity };
        let id = self.run(&target, flow, start, true).await?.id;
        self.while_serving(self.converse(&id)).await
    }

    async fn converse(&self, id: &ExecutionId) -> Result<Exit, Halt> {
        let client = &*self.client;
        let mut screen =
            Screen { client, id, cursor: None, live: None, finished: HashSet::new(), typed: None };
        screen.catch_up().await?;
        let mut progress = screen.follow(async { Ok(()) }).await?;
        loop {
            progress = match progress.waiting.first() {
                Some(Waiting { reason: SuspendReason::Message, .. }) => {
                    let Some(line) = next_line("> ").await? else { return Ok(Exit::Done) };
                    let (payload, topic) = (Some(Json::of(&line).raw()), TOPIC.into());
                    let message = SendMessage { id: id.to_string(), topic, payload, message_id: None };
                    screen.typed = Some(line);
                    screen.follow(async { client.call(message).await.map(drop) }).await?
                }
                Some(Waiting { reason: SuspendReason::Gate, on, view: Some(view), view_digest, .. }) => {
                    note("approve", WAITING, &format!("{}\nanswer yes, no, or why not", view.get()));
                    let Some(line) = next_line("? ").await? else { break };
                    let answer = match line.to_lowercase().trim_end_matches(['.', '!']) {
                        "y" | "yes" => json!({"approved": true}),
                        "n" | "no" => json!({"approved": false}),
                        _ => json!({"approved": false, "reason": line}),
                    };
                    let (payload, view_digest) = (Some(Json::of(&answer).raw()), *view_digest);
                    let resume =
                        Resume { id: id.to_string(), gate: on.to_string(), payload, view_digest, wait: None };
                    screen.follow(async { client.call(resume).await.map(drop) }).await?
                }
                _ => break,
            };
        }
        self.printer.progress(&progress)?;
        Ok(if progress.status.is_terminal() { Exit::Failed } else { Exit::Parked })
    }
}

/// The next that is not blank.
async fn next_line(prompt: &'static str) -> Result<Option<String>, Halt> {
    loop {
        match terminal::ask(prompt).await? {
            Some(line) if line.is_empty() => {}
            line => return Ok(line),
        }
    }
}
