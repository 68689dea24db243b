//! The agent loop: ask a model, run the tools that it calls, and ask again until it answers.
//!
//! A *turn* is one request to the model, together with the tool calls in its response.

use std::{
    borrow::Cow,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use loom::{Failure, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    calls::{is_model_error, run_calls},
    history::{History, drop_old_images, plan_summary},
    menu::{Grants, Menu},
    settings::{Settings, invalid_settings},
    transcript::{self, Entry, EntryCall, UNTRUSTED_DATA_WARNING, tag_untrusted},
};
use crate::{
    json::to_raw,
    messages::{Message, Request, Response, StopReason, Usage},
    syntax::id::frame_id,
};

const DEFAULT_MAX_TURNS: u32 = 20;
/// This many bytes are about 50,000 tokens.
const DEFAULT_SUMMARIZE_OVER: usize = 200 << 10;
/// Every request to the model sends the images again, so only the latest images are kept.
const MAX_IMAGE_BYTES: usize = 8 << 20;
/// The name of the step that asks the model for its next message.
const MODEL_STEP: &str = "model";
const SUMMARY_INSTRUCTIONS: &str = "Summarise the earlier part of a conversation between a user and an assistant with tools, so \
    that the assistant can go on without it. Keep the user's wishes, the facts found, what has been done and what \
    remains. Write only the summary.";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    /// What the model has answered.
    text: String,
    /// How often a model was asked.
    turns: u32,
    usage: Usage,
}

pub struct Agent {
    settings: Settings,
    menu: Menu,
    /// The next request to a model. It holds all the messages so far.
    request: Request,
    /// The index in `settings.models` of the model that is currently asked.
    model_index: usize,
    usage: Usage,
    has_called_tools: bool,
}

impl Agent {
    pub async fn new(settings: Settings, grants: Grants, history: History) -> Result<Self> {
        check_models(&settings, &grants)?;
        let (menu, tools) = Menu::new(&settings, grants, &history.scope).await?;
        let system = format!("{}\n\n{UNTRUSTED_DATA_WARNING}", settings.instructions).trim().into();
        let request = Request { system, tools, messages: history.messages, max_tokens: None };
        Ok(Self { settings, menu, request, model_index: 0, usage: Usage::default(), has_called_tools: false })
    }

    /// Returns true if the agent has begun to handle any of the model's tool calls.
    pub fn has_called_tools(&self) -> bool {
        self.has_called_tools
    }

    pub fn into_messages(mut self) -> Vec<Message> {
        drop_old_images(&mut self.request.messages, MAX_IMAGE_BYTES);
        self.request.messages
    }

    /// Runs the loop until the model answers `prompt`.
    pub async fn answer(&mut self, prompt: Message) -> Result<Answer> {
        if prompt.text.trim().is_empty() && prompt.images.is_empty() {
            return Err(Failure::permanent("invalid_input", "the prompt is empty"));
        }
        Entry { role: "user", text: &prompt.text, images: prompt.images.len(), ..Entry::default() }.publish();
        drop_old_images(&mut self.request.messages, MAX_IMAGE_BYTES.saturating_sub(prompt.image_bytes()));
        self.request.messages.push(prompt);
        self.select_model(0, "it is the first choice");
        let max_turns = self.settings.max_turns.unwrap_or(DEFAULT_MAX_TURNS);
        for turn in 1..=max_turns {
            self.summarize_if_needed().await?;
            let Some(message) = self.ask_model().await? else { continue };
            if message.tool_calls.is_empty() {
                let text = message.text.clone();
                self.request.messages.push(message);
                return Ok(Answer { text, turns: turn, usage: self.usage });
            }
            // The calls of the last turn are not run, because no model would read their results.
            if turn < max_turns {
                self.check_cost()?;
                self.call_tools(message).await?;
            }
        }
        Err(Failure::permanent(
            "agent.max_turns",
            format!("there is no answer after {max_turns} turns (`max-turns`)"),
        ))
    }

    /// Switches to the model at `index`. If there are several models, the choice is recorded as a decision.
    fn select_model(&mut self, index: usize, reason: &str) {
        self.model_index = index;
        if self.settings.models.len() > 1 {
            loom::decide_with("route", self.settings.models[index].clone(), &json!({"reason": reason}));
        }
    }

    /// Switches to the next model. Returns false if there is none.
    fn try_next_model(&mut self, reason: &str) -> bool {
        let has_next = self.model_index + 1 < self.settings.models.len();
        if has_next {
            self.select_model(self.model_index + 1, reason);
        }
        has_next
    }

    /// Switches to the next model after `failure`. Returns the failure if no other model could help.
    fn fall_back(&mut self, failure: Failure) -> Result<()> {
        let is_final = failure.is_cancelled() || failure.code == "loom.quota";
        if !is_final && self.try_next_model(&failure.root().code) { Ok(()) } else { Err(failure) }
    }

    fn check_cost(&self) -> Result<()> {
        let spent = self.usage.cost_usd;
        match self.settings.max_cost_usd {
            Some(limit) if spent >= limit => Err(Failure::permanent(
                "agent.max_cost",
                format!("${spent} is spent, of ${limit} (`max-cost-usd`)"),
            )),
            _ => Ok(()),
        }
    }

    /// Returns the model's next message. Returns `None` if the model failed and the next model has taken
    /// over.
    async fn ask_model(&mut self) -> Result<Option<Message>> {
        self.check_cost()?;
        match self.request_message().await {
            Ok(message) => Ok(Some(message)),
            Err(failure) => {
                self.fall_back(failure)?;
                Ok(None)
            }
        }
    }

    async fn request_message(&mut self) -> Result<Message> {
        let model = &self.settings.models[self.model_index];
        let step_id = next_model_step_id();
        let response: Response = loom::step(model, &self.request).id(MODEL_STEP).await?;
        self.usage += response.usage;
        let calls = response.message.tool_calls.iter();
        let entry = Entry {
            role: "assistant",
            text: &response.message.text,
            tool_calls: calls
                .map(|call| EntryCall { tool: self.menu.manifest_name(call), input: &call.input })
                .collect(),
            model,
            step: &step_id,
            usage: Some(response.usage),
            ..Entry::default()
        };
        entry.publish();
        usable_message(response)
    }

    /// Runs the calls in `message`. Then adds the message and the results to the next request.
    async fn call_tools(&mut self, message: Message) -> Result<()> {
        self.has_called_tools = true;
        let outcomes = run_calls(&message.tool_calls, &self.menu, &self.settings).await?;
        let mut results = Vec::new();
        for (call, outcome) in message.tool_calls.iter().zip(&outcomes) {
            results.push(transcript::publish_result(call, self.menu.manifest_name(call), outcome));
        }
        self.request.messages.push(message);
        self.request.messages.extend(results);
        let mut failures = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        if let Some(failure) = failures.find(|failure| is_model_error(failure)) {
            self.try_next_model(&failure.code);
        }
        Ok(())
    }

    /// If the messages have grown too large, replaces the older messages with a summary that the model
    /// writes.
    async fn summarize_if_needed(&mut self) -> Result<()> {
        let max_bytes = self.settings.summarize_over.unwrap_or(DEFAULT_SUMMARIZE_OVER);
        let Some(plan) = plan_summary(&self.request.messages, max_bytes) else { return Ok(()) };
        let summary = self.summarize(&plan.text).await?;
        let text = format!("A summary of what came before:\n{}", tag_untrusted(to_raw(&summary).get()));
        let mut replacement = vec![Message::user(text, Vec::new())];
        replacement.extend(plan.prompt);
        self.request.messages.splice(..plan.first_kept, replacement);
        Ok(())
    }

    /// Asks for a summary of `text`, and falls back to the next model after each failure.
    async fn summarize(&mut self, text: &str) -> Result<String> {
        let request = Request {
            system: format!("{SUMMARY_INSTRUCTIONS}\n\n{UNTRUSTED_DATA_WARNING}"),
            messages: vec![Message::user(tag_untrusted(text), Vec::new())],
            ..Request::default()
        };
        loop {
            self.check_cost()?;
            match self.request_summary(&request).await {
                Ok(message) => return Ok(message.text),
                Err(failure) => self.fall_back(failure)?,
            }
        }
    }

    async fn request_summary(&mut self, request: &Request) -> Result<Message> {
        let model = &self.settings.models[self.model_index];
        let response: Response = loom::step(model, request).id("summary").await?;
        self.usage += response.usage;
        let text = &response.message.text;
        Entry { role: "summary", text, model, usage: Some(response.usage), ..Entry::default() }.publish();
        usable_message(response)
    }
}

fn check_models(settings: &Settings, grants: &Grants) -> Result<()> {
    if settings.models.is_empty() {
        return Err(invalid_settings("the agent's `models` names none"));
    }
    for name in &settings.models {
        let Some(model) = grants.models.iter().find(|model| model.name == *name) else {
            return Err(invalid_settings(format!("`{name}` is not a model that this execution may call")));
        };
        if !model.has_price && settings.max_cost_usd.is_some() {
            return Err(invalid_settings(format!(
                "`{name}` has no `price`, so no limit on cost could stop it"
            )));
        }
    }
    Ok(())
}

/// Returns the id that the host will give the next [`MODEL_STEP`]. Call it once before each such step.
fn next_model_step_id() -> Cow<'static, str> {
    // The host counts for the whole execution, whereas a conversation builds a new `Agent` for each prompt.
    static EARLIER_STEPS: AtomicU32 = AtomicU32::new(0);
    frame_id(MODEL_STEP, EARLIER_STEPS.fetch_add(1, Relaxed))
}

/// Returns the response's message, or a failure if the message is truncated, a refusal or empty.
fn usable_message(Response { message, stop, .. }: Response) -> Result<Message> {
    match stop {
        StopReason::MaxTokens => {
            Err(Failure::permanent("agent.max_tokens", "the answer was cut off at the model's `max-tokens`"))
        }
        StopReason::Refused => Err(Failure::permanent("agent.refused", "the model has refused to answer")),
        _ if message.tool_calls.is_empty() && message.text.trim().is_empty() => {
            Err(Failure::permanent("agent.empty", "the model's answer is empty"))
        }
        _ => Ok(message),
    }
}
