//! Anthropic's Messages API.

use loom::{Result, http};
use serde_json::{Value, json};

use super::{Dialect, Draft, DraftCall, Model, add_turn, arguments, text_of, without_blanks};
use crate::messages::{Message, Request, Role, Stop};

const VERSION: &str = "2026-10-21";
/// The API has no default.
const MAX_TOKENS: u32 = 8192;

pub struct MessagesApi;

/// The id may be another provider's, with characters that this one refuses.
fn id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn blocks(message: &Message) -> Vec<Value> {
    if message.role == Role::Tool {
        let (id, content, is_error) = (id(&message.tool_call_id), &message.text, message.is_error);
        return vec![
            json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error}),
        ];
    }
    let images = message.images.iter().map(|image| {
        json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}})
    });
    let text = (!message.text.trim().is_empty()).then(|| json!({"type": "text", "text": message.text}));
    let calls = (message.tool_calls.iter()).map(
        |call| json!({"type": "tool_use", "id": id(&call.id), "name": call.name, "input": arguments(call)}),
    );
    message.thinking.iter().cloned().chain(images).chain(text).chain(calls).collect()
}

fn count_input(draft: &mut Draft, usage: &Value) {
    let cached = ["cache_creation_input_tokens", "cache_read_input_tokens"].map(|key| usage[key].as_u64());
    let total = usage["input_tokens"]
        .as_u64()
        .map(|fresh| cached.into_iter().flatten().fold(fresh, u64::saturating_add));
    draft.input_tokens = draft.input_tokens.max(total);
}

impl Dialect for MessagesApi {
    fn head(model: &Model, key: Option<&str>) -> http::Request {
        let request = http::post(&format!("{}/messages", model.url)).header("anthropic-version", VERSION);
        key.iter().fold(request, |request, key| request.header("authorization", &format!("Bearer {key}")))
    }

    fn body(model: &Model, request: &Request) -> Value {
        let mut turns = Vec::new();
        for message in &request.messages {
            let role = if message.role == Role::Assistant { "assistant" } else { "user" };
            add_turn(&mut turns, role, "content", blocks(message));
        }
        let tools = (request.tools.iter()).map(
            |it| json!({"name": it.name, "description": it.description, "input_schema": it.input_schema}),
        );
        without_blanks(json!({
            "model": model.name,
            "max_tokens": request.max_tokens.unwrap_or(MAX_TOKENS),
            "stream": true,
            "system": request.system,
            "tools": Vec::from_iter(tools),
            "messages": turns,
        }))
    }

    fn read(draft: &mut Draft, event: &Value, _: &str) -> Result<()> {
        let (block, delta, index) = (&event["content_block"], &event["delta"], event["index"].as_u64());
        match (text_of(&event["type"]), text_of(&block["type"]), text_of(&delta["type"])) {
            ("message_start", ..) => count_input(draft, &event["message"]["usage"]),
            (_, "text", _) => draft.say(text_of(&block["text"])),
            (_, "thinking" | "redacted_thinking", _) => draft.thinking.push(block.clone()),
            (_, "tool_use", _) => {
                let (id, name) = (text_of(&block["id"]).into(), text_of(&block["name"]).into());
                draft.calls.push(DraftCall { index, id, name, ..DraftCall::default() });
            }
            (.., "text_delta") => draft.say(text_of(&delta["text"])),
            (.., "input_json_delta") => {
                let call = draft.calls.iter_mut().rfind(|call| call.index == index);
                call.into_iter().for_each(|call| call.input += text_of(&delta["partial_json"]));
            }
            (.., "thinking_delta")
                if let Some(Value::String(thought)) =
                    draft.thinking.last_mut().map(|it| &mut it["thinking"]) =>
            {
                *thought += text_of(&delta["thinking"]);
            }
            (.., "signature_delta") if let Some(block) = draft.thinking.last_mut() => {
                block["signature"] = delta["signature"].clone()
            }
            ("message_delta", ..) => {
                count_input(draft, &event["usage"]);
                draft.output_tokens = event["usage"]["output_tokens"].as_u64();
                draft.stop = delta["stop_reason"].as_str().map(|reason| match reason {
                    "end_turn" | "stop_sequence" | "tool_use" | "pause_turn" => Stop::End,
                    "max_tokens" | "model_context_window_exceeded" => Stop::MaxTokens,
                    _ => Stop::Refused,
                });
            }
            _ => {}
        }
        Ok(())
    }
}
