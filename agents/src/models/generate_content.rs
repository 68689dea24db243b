//! The Gemini API's `streamGenerateContent`.

use std::collections::HashMap;

use loom::{Result, http};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    failures,
    partial::{PartialCall, PartialResponse},
    provider::{Model, ProviderApi, call_arguments, push_message, without_empty_fields},
};
use crate::{
    json::text_of,
    messages::{Message, Request, Role, StopReason, ToolDefinition},
};

/// The signature that Google documents for a call that another model made.
const PLACEHOLDER_SIGNATURE: &str = "skip_thought_signature_validator";

pub struct GenerateContent;

/// One event of the stream. It is parsed into structs, so that a call's arguments keep their exact text.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk {
    candidates: Vec<Candidate>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Candidate {
    content: Content,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Content {
    parts: Vec<Part>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Part {
    text: String,
    thought: bool,
    thought_signature: Option<String>,
    function_call: Option<FunctionCall>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FunctionCall {
    id: String,
    name: String,
    args: Option<Box<RawValue>>,
}

impl ProviderApi for GenerateContent {
    fn http_request(model: &Model, key: Option<&str>) -> http::Request {
        let name = model.name.trim_start_matches("models/");
        let request = http::post(&format!("{}/models/{name}:streamGenerateContent?alt=sse", model.url));
        match key {
            Some(key) => request.header("x-goog-api-key", key),
            None => request,
        }
    }

    fn request_body(_: &Model, request: &Request) -> Value {
        let mut contents = Vec::new();
        let mut tool_names = HashMap::new();
        for message in &request.messages {
            let role = if message.role == Role::Assistant { "model" } else { "user" };
            push_message(&mut contents, role, "parts", encode_parts(message, &mut tool_names));
        }
        let functions: Vec<_> = request.tools.iter().map(encode_tool).collect();
        without_empty_fields(json!({
            "systemInstruction": (!request.system.is_empty()).then(|| json!({"parts": [{"text": request.system}]})),
            "tools": (!functions.is_empty()).then(|| json!([{"functionDeclarations": functions}])),
            "generationConfig": request.max_tokens.map(|limit| json!({"maxOutputTokens": limit})),
            "contents": contents,
        }))
    }

    fn read_event(partial: &mut PartialResponse, event: &Value, data: &str) -> Result<()> {
        let chunk: Chunk = serde_json::from_str(data).map_err(failures::malformed)?;
        read_usage(partial, &event["usageMetadata"]);
        if let Some(candidate) = chunk.candidates.into_iter().next() {
            for part in candidate.content.parts {
                read_part(partial, part);
            }
        }
        let is_prompt_blocked = !event["promptFeedback"]["blockReason"].is_null();
        partial.stop = match text_of(&event["candidates"][0]["finishReason"]) {
            "" if !is_prompt_blocked => partial.stop,
            "STOP" => Some(StopReason::End),
            "MAX_TOKENS" => Some(StopReason::MaxTokens),
            reason if reason.starts_with("MALFORMED") => return Err(failures::stream_error(reason)),
            _ => Some(StopReason::Refused),
        };
        Ok(())
    }
}

fn encode_tool(tool: &ToolDefinition) -> Value {
    json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.input_schema})
}

/// `tool_names` maps the id of each earlier call to its tool's name, which the call's result must repeat.
fn encode_parts<'a>(message: &'a Message, tool_names: &mut HashMap<&'a str, &'a str>) -> Vec<Value> {
    if message.role == Role::Tool {
        let id = message.tool_call_id.as_str();
        let field = if message.is_error { "error" } else { "output" };
        let result = json!({"id": id, "name": tool_names.get(id), "response": {field: message.text}});
        return vec![json!({"functionResponse": result})];
    }
    let mut parts = Vec::new();
    for image in &message.images {
        parts.push(json!({"inlineData": {"mimeType": image.media_type, "data": image.data}}));
    }
    if !message.text.is_empty() {
        parts.push(json!({"text": message.text}));
    }
    for (position, call) in message.tool_calls.iter().enumerate() {
        tool_names.insert(&call.id, &call.name);
        let signature = match call.signature.as_deref() {
            None if position == 0 => Some(PLACEHOLDER_SIGNATURE),
            signature => signature,
        };
        let call = json!({"id": call.id, "name": call.name, "args": call_arguments(call)});
        parts.push(without_empty_fields(json!({"functionCall": call, "thoughtSignature": signature})));
    }
    parts
}

fn read_usage(partial: &mut PartialResponse, usage: &Value) {
    partial.input_tokens = usage["promptTokenCount"].as_u64().or(partial.input_tokens);
    let answer_tokens = usage["candidatesTokenCount"].as_u64();
    let thought_tokens = usage["thoughtsTokenCount"].as_u64();
    if answer_tokens.is_some() || thought_tokens.is_some() {
        partial.output_tokens = Some(answer_tokens.unwrap_or(0).saturating_add(thought_tokens.unwrap_or(0)));
    }
}

fn read_part(partial: &mut PartialResponse, part: Part) {
    if !part.thought {
        partial.push_text(&part.text);
    }
    if let Some(FunctionCall { id, name, args }) = part.function_call {
        let input = args.map(|args| args.get().into()).unwrap_or_default();
        partial.calls.push(PartialCall { index: None, id, name, input, signature: part.thought_signature });
    }
}
