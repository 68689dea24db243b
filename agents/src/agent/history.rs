//! The messages that an agent has exchanged with its model, and the rules that limit their size.

use std::hash::{BuildHasher, RandomState};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    json::to_raw,
    messages::{Message, Role},
};

/// An image costs a model about as much as a page of text, however large its file is.
const BYTES_PER_IMAGE: usize = 4096;

/// The state that a conversation passes to its successor.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Past")]
pub struct History {
    pub messages: Vec<Message>,
    /// The agent's private scope in `loom.memory`.
    pub scope: String,
}

impl History {
    /// Creates an empty history with a random scope.
    ///
    /// The scope is not derived from the execution's id, because a client chooses that id and may reuse it.
    /// The host recognises the scope's format when it deletes an agent's notes.
    pub fn new() -> Self {
        let random = RandomState::new();
        let scope = format!("agent-{:016x}{:016x}", random.hash_one(0), random.hash_one(1));
        Self { messages: Vec::new(), scope }
    }
}

/// Removes the oldest images until the rest fit in `max_bytes`.
pub fn drop_old_images(messages: &mut [Message], max_bytes: usize) {
    let mut total_bytes = 0;
    for message in messages.iter_mut().rev().filter(|message| !message.images.is_empty()) {
        total_bytes += message.image_bytes();
        if total_bytes > max_bytes {
            message.images.clear();
            message.text += "\n(The images that were here have been left out.)";
        }
    }
}

/// Says which messages to replace with a summary.
pub struct SummaryPlan {
    /// The summary replaces the messages before this index.
    pub first_kept: usize,
    /// Those messages, as the text that the model is asked to summarise.
    pub text: String,
    /// The user's latest prompt, if it is among those messages. It is put back unchanged after the summary.
    pub prompt: Option<Message>,
}

/// Returns `None` if `messages` fit in `max_bytes`, or if a summary would save too little.
pub fn plan_summary(messages: &[Message], max_bytes: usize) -> Option<SummaryPlan> {
    if context_bytes(messages) <= max_bytes {
        return None;
    }
    let first_kept = first_message_to_keep(messages, max_bytes / 4);
    let older = &messages[..first_kept];
    let prompt = match messages.iter().rposition(|message| message.role == Role::User) {
        Some(index) if index < first_kept => Some(&messages[index]),
        _ => None,
    };
    let saved_bytes = context_bytes(older) - prompt.map_or(0, message_bytes);
    if saved_bytes < max_bytes / 4 {
        return None;
    }
    let text_only: Vec<_> = older
        .iter()
        .map(|message| Message { images: Vec::new(), thinking: Vec::new(), ..message.clone() })
        .collect();
    // One huge message must not make the request for a summary too large for the model as well.
    let text = abridge(to_raw(&text_only).get(), 2 * max_bytes);
    Some(SummaryPlan { first_kept, text, prompt: prompt.cloned() })
}

/// Keeps as many recent messages as fit in `max_bytes`, and at least the last turn. A tool's result is never
/// the first message kept, so it stays with its call.
fn first_message_to_keep(messages: &[Message], max_bytes: usize) -> usize {
    let mut last_candidate = 0;
    for (index, message) in messages.iter().enumerate() {
        if message.role == Role::Tool {
            continue;
        }
        if context_bytes(&messages[index..]) <= max_bytes {
            return index;
        }
        last_candidate = index;
    }
    last_candidate
}

/// Estimates how much of a model's context `messages` take, in bytes of text.
fn context_bytes(messages: &[Message]) -> usize {
    messages.iter().map(message_bytes).sum()
}

fn message_bytes(message: &Message) -> usize {
    let call_bytes: usize = message.tool_calls.iter().map(|call| call.input.get().len()).sum();
    message.text.len() + call_bytes + BYTES_PER_IMAGE * message.images.len()
}

/// Removes the middle of `text`, so that about `max_bytes` remain.
fn abridge(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.into();
    }
    let head_end = text.floor_char_boundary(max_bytes / 2);
    let tail_start = text.floor_char_boundary(text.len() - max_bytes / 2);
    format!("{} … {}", &text[..head_end], &text[tail_start..])
}
