//! Anthropic's Messages API.

use loom::{Result, http};
use serde_json::{Value, json};

use super::{
    partial::{PartialCall, PartialResponse},
    provider::{Model, ProviderApi, call_arguments, push_message, with_bearer_key, without_empty_fields},
};
use crate::{
    json::text_of,
    messages::{Message, Request, Role, StopReason, ToolDefinition},
};

const API_VERSION: &str = "2026-10-21";
/// The API requires `max_tokens`, and has no default of its own.
const DEFAULT_MAX_TOKENS: u32 = 8192;

pub struct MessagesApi;

impl ProviderApi for MessagesApi {
    fn http_request(model: &Model, key: Option<&str>) -> http::Request {
        let request = http::post(&format!("{}/messages", model.url)).header("anthropic-version", API_VERSION);
        with_bearer_key(request, key)
    }

    fn request_body(model: &Model, request: &Request) -> Value {
        let mut messages = Vec::new();
        for message in &request.messages {
            let role = if message.role == Role::Assistant { "assistant" } else { "user" };
            push_message(&mut messages, role, "content", content_blocks(message));
        }
        let tools: Vec<_> = request.tools.iter().map(encode_tool).collect();
        without_empty_fields(json!({
            "model": model.name,
            "max_tokens": request.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
            "stream": true,
            "system": request.system,
            "tools": tools,
            "messages": messages,
        }))
    }

    fn read_event(partial: &mut PartialResponse, event: &Value, _: &str) -> Result<()> {
        let index = event["index"].as_u64();
        let block = &event["content_block"];
        let delta = &event["delta"];
        match (text_of(&event["type"]), text_of(&block["type"]), text_of(&delta["type"])) {
            ("message_start", _, _) => read_input_tokens(partial, &event["message"]["usage"]),
            // These events start a block.
            (_, "text", _) => partial.push_text(text_of(&block["text"])),
            (_, "thinking" | "redacted_thinking", _) => partial.thinking.push(block.clone()),
            (_, "tool_use", _) => partial.calls.push(PartialCall {
                index,
                id: text_of(&block["id"]).into(),
                name: text_of(&block["name"]).into(),
                ..PartialCall::default()
            }),
            // These events add to a block.
            (_, _, "text_delta") => partial.push_text(text_of(&delta["text"])),
            (_, _, "input_json_delta") => {
                if let Some(call) = partial.calls.iter_mut().rfind(|call| call.index == index) {
                    call.input += text_of(&delta["partial_json"]);
                }
            }
            (_, _, "thinking_delta") => {
                if let Some(block) = partial.thinking.last_mut()
                    && let Value::String(thinking) = &mut block["thinking"]
                {
                    *thinking += text_of(&delta["thinking"]);
                }
            }
            (_, _, "signature_delta") => {
                if let Some(block) = partial.thinking.last_mut() {
                    block["signature"] = delta["signature"].clone();
                }
            }
            ("message_delta", _, _) => {
                read_input_tokens(partial, &event["usage"]);
                partial.output_tokens = event["usage"]["output_tokens"].as_u64();
                partial.stop = delta["stop_reason"].as_str().map(parse_stop_reason);
            }
            _ => {}
        }
        Ok(())
    }
}

fn encode_tool(tool: &ToolDefinition) -> Value {
    json!({"name": tool.name, "description": tool.description, "input_schema": tool.input_schema})
}

/// A call's id may come from another provider, and may have characters that this API rejects.
fn sanitize_call_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn content_blocks(message: &Message) -> Vec<Value> {
    if message.role == Role::Tool {
        return vec![json!({
            "type": "tool_result",
            "tool_use_id": sanitize_call_id(&message.tool_call_id),
            "content": message.text,
            "is_error": message.is_error,
        })];
    }
    let mut blocks = message.thinking.clone();
    for image in &message.images {
        let source = json!({"type": "base64", "media_type": image.media_type, "data": image.data});
        blocks.push(json!({"type": "image", "source": source}));
    }
    if !message.text.trim().is_empty() {
        blocks.push(json!({"type": "text", "text": message.text}));
    }
    for call in &message.tool_calls {
        let id = sanitize_call_id(&call.id);
        blocks.push(json!({"type": "tool_use", "id": id, "name": call.name, "input": call_arguments(call)}));
    }
    blocks
}

/// The API counts cached input tokens separately, so they are added to the rest.
fn read_input_tokens(partial: &mut PartialResponse, usage: &Value) {
    let Some(mut total) = usage["input_tokens"].as_u64() else { return };
    for key in ["cache_creation_input_tokens", "cache_read_input_tokens"] {
        total = total.saturating_add(usage[key].as_u64().unwrap_or(0));
    }
    partial.input_tokens = partial.input_tokens.max(Some(total));
}

fn parse_stop_reason(reason: &str) -> StopReason {
    match reason {
        "end_turn" | "stop_sequence" | "tool_use" | "pause_turn" => StopReason::End,
        "max_tokens" | "model_context_window_exceeded" => StopReason::MaxTokens,
        _ => StopReason::Refused,
    }
}
