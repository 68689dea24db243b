//! The Gemini API's `streamGenerateContent`.

use std::collections::HashMap;

use loom::{Failure, Result, http};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{Dialect, Draft, DraftCall, Model, add_turn, arguments, malformed, text_of, without_blanks};
use crate::messages::{Message, Request, Role, Stop};

/// What Google documents for a call that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub struct GenerateContent;

/// Typed, so that a call's arguments stay the text that they came as.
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

/// `names` has the tool of each call so far, by its id.
fn parts<'a>(message: &'a Message, names: &mut HashMap<&'a str, &'a str>) -> Vec<Value> {
    if message.role == Role::Tool {
        let (id, field) = (&*message.tool_call_id, if message.is_error { "error" } else { "output" });
        return vec![
            json!({"functionResponse": {"id": id, "name": names.get(id), "response": {field: message.text}}}),
        ];
    }
    names.extend(message.tool_calls.iter().map(|call| (&*call.id, &*call.name)));
    let images =
        message.images.iter().map(|it| json!({"inlineData": {"mimeType": it.media_type, "data": it.data}}));
    let text = (!message.text.is_empty()).then(|| json!({"text": message.text}));
    let calls = message.tool_calls.iter().enumerate().map(|(at, call)| {
        let signature = call.signature.as_deref().or((at == 0).then_some(NO_SIGNATURE));
        let call = json!({"id": call.id, "name": call.name, "args": arguments(call)});
        without_blanks(json!({"functionCall": call, "thoughtSignature": signature}))
    });
    images.chain(text).chain(calls).collect()
}

impl Dialect for GenerateContent {
    fn head(model: &Model, key: Option<&str>) -> http::Request {
        let name = model.name.trim_start_matches("models/");
        let request = http::post(&format!("{}/models/{name}:streamGenerateContent?alt=sse", model.url));
        key.iter().fold(request, |request, key| request.header("x-goog-api-key", key))
    }

    fn body(_: &Model, request: &Request) -> Value {
        let (mut turns, mut names) = (Vec::new(), HashMap::new());
        for message in &request.messages {
            let role = if message.role == Role::Assistant { "model" } else { "user" };
            add_turn(&mut turns, role, "parts", parts(message, &mut names));
        }
        let functions = Vec::from_iter(request.tools.iter().map(|it| {
            json!({"name": it.name, "description": it.description, "parametersJsonSchema": it.input_schema})
        }));
        without_blanks(json!({
            "systemInstruction": (!request.system.is_empty()).then(|| json!({"parts": [{"text": request.system}]})),
            "tools": (!functions.is_empty()).then(|| json!([{"functionDeclarations": functions}])),
            "generationConfig": request.max_tokens.map(|most| json!({"maxOutputTokens": most})),
            "contents": turns,
        }))
    }

    fn read(draft: &mut Draft, event: &Value, text: &str) -> Result<()> {
        let (usage, chunk) =
            (&event["usageMetadata"], serde_json::from_str::<Chunk>(text).map_err(malformed)?);
        let written =
            ["candidatesTokenCount", "thoughtsTokenCount"].into_iter().filter_map(|key| usage[key].as_u64());
        draft.input_tokens = usage["promptTokenCount"].as_u64().or(draft.input_tokens);
        draft.output_tokens = written.reduce(u64::saturating_add).or(draft.output_tokens);
        for part in chunk.candidates.into_iter().take(1).flat_map(|candidate| candidate.content.parts) {
            draft.say(if part.thought { "" } else { &part.text });
            draft.calls.extend(part.function_call.map(|FunctionCall { id, name, args }| {
                let input = args.map(|args| args.get().into()).unwrap_or_default();
                DraftCall { index: None, id, name, input, signature: part.thought_signature }
            }));
        }
        draft.stop = match text_of(&event["candidates"][0]["finishReason"]) {
            "" if event["promptFeedback"]["blockReason"].is_null() => draft.stop,
            "STOP" => Some(Stop::End),
            "MAX_TOKENS" => Some(Stop::MaxTokens),
            reason if reason.starts_with("MALFORMED") => {
                return Err(Failure::transient("model.error", format!("the provider broke off: {reason}")));
            }
            _ => Some(Stop::Refused),
        };
        Ok(())
    }
}
