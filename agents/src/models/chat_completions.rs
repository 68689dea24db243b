//! OpenAI's Chat Completions API. Ollama, vLLM and llama.cpp implement it too.

use loom::{Result, http};
use serde_json::{Value, json};

use super::{
    partial::{PartialCall, PartialResponse},
    provider::{Model, ProviderApi, with_bearer_key, without_empty_fields},
};
use crate::{
    json::text_of,
    messages::{Call, Message, Request, Role, StopReason, ToolDefinition},
};

pub struct ChatCompletions;

impl ProviderApi for ChatCompletions {
    fn http_request(model: &Model, key: Option<&str>) -> http::Request {
        with_bearer_key(http::post(&format!("{}/chat/completions", model.url)), key)
    }

    fn request_body(model: &Model, request: &Request) -> Value {
        let mut messages = Vec::new();
        if !request.system.is_empty() {
            messages.push(json!({"role": "system", "content": request.system}));
        }
        messages.extend(request.messages.iter().map(encode_message));
        let tools: Vec<_> = request.tools.iter().map(encode_tool).collect();
        // OpenAI's newer models reject `max_tokens`, but some other servers know only that name.
        let is_openai = model.url.starts_with("https://api.openai.com/");
        let limit_field = if is_openai { "max_completion_tokens" } else { "max_tokens" };
        without_empty_fields(json!({
            "model": model.name,
            limit_field: request.max_tokens,
            "stream": true,
            "stream_options": {"include_usage": true},
            "tools": tools,
            "messages": messages,
        }))
    }

    fn read_event(partial: &mut PartialResponse, event: &Value, _: &str) -> Result<()> {
        let usage = &event["usage"];
        partial.input_tokens = usage["prompt_tokens"].as_u64().or(partial.input_tokens);
        partial.output_tokens = usage["completion_tokens"].as_u64().or(partial.output_tokens);

        let choice = &event["choices"][0];
        let delta = &choice["delta"];
        partial.push_text(text_of(&delta["content"]));
        partial.push_text(text_of(&delta["refusal"]));
        if let Some(call_deltas) = delta["tool_calls"].as_array() {
            for call_delta in call_deltas {
                read_call_delta(&mut partial.calls, call_delta);
            }
        }
        partial.stop = match text_of(&choice["finish_reason"]) {
            "" => partial.stop,
            "length" => Some(StopReason::MaxTokens),
            "content_filter" => Some(StopReason::Refused),
            _ => Some(StopReason::End),
        };
        Ok(())
    }
}

fn encode_tool(tool: &ToolDefinition) -> Value {
    let function =
        json!({"name": tool.name, "description": tool.description, "parameters": tool.input_schema});
    json!({"type": "function", "function": function})
}

fn encode_call(call: &Call) -> Value {
    let arguments = if call.has_object_input() { call.input.get() } else { "{}" };
    json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
}

fn encode_message(message: &Message) -> Value {
    let Message { role, text, images, tool_calls, tool_call_id, .. } = message;
    match role {
        Role::Tool => json!({"role": role, "tool_call_id": tool_call_id, "content": text}),
        Role::Assistant if !tool_calls.is_empty() => {
            let calls: Vec<_> = tool_calls.iter().map(encode_call).collect();
            json!({"role": role, "content": text, "tool_calls": calls})
        }
        _ if images.is_empty() => json!({"role": role, "content": text}),
        _ => {
            let mut parts = Vec::new();
            for image in images {
                let url = format!("data:{};base64,{}", image.media_type, image.data);
                parts.push(json!({"type": "image_url", "image_url": {"url": url}}));
            }
            parts.push(json!({"type": "text", "text": text}));
            json!({"role": role, "content": parts})
        }
    }
}

/// Adds `delta` to the call that it continues, or starts a new call.
fn read_call_delta(calls: &mut Vec<PartialCall>, delta: &Value) {
    let index = delta["index"].as_u64();
    let id = text_of(&delta["id"]);
    // Some servers give every call the index 0. Only a different id then shows that a new call has begun.
    let continued = calls.iter().rposition(|call| call.index == index && (id.is_empty() || call.id == id));
    let position = continued.unwrap_or(calls.len());
    if continued.is_none() {
        calls.push(PartialCall { index, id: id.into(), ..PartialCall::default() });
    }
    let call = &mut calls[position];
    let function = &delta["function"];
    if call.name.is_empty() {
        call.name = text_of(&function["name"]).into();
    }
    call.input += text_of(&function["arguments"]);
}
