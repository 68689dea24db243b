//! OpenAI's Chat Completions API, which Ollama, vLLM and llama.cpp speak too.

use loom::{Result, http};
use serde_json::{Value, json};

use super::{Dialect, Draft, DraftCall, Model, items, text_of, without_blanks};
use crate::messages::{Call, Message, Request, Role, Stop};

pub struct ChatCompletions;

fn turn(message: &Message) -> Value {
    let call = |call: &Call| {
        let arguments = if call.has_object() { call.input.get() } else { "{}" };
        json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
    };
    let Message { role, text, images, tool_calls, tool_call_id, .. } = message;
    match role {
        Role::Tool => json!({"role": role, "tool_call_id": tool_call_id, "content": text}),
        Role::Assistant if !tool_calls.is_empty() => {
            json!({"role": role, "content": text, "tool_calls": Vec::from_iter(tool_calls.iter().map(call))})
        }
        _ if images.is_empty() => json!({"role": role, "content": text}),
        _ => {
            let urls = images.iter().map(|image| format!("data:{};base64,{}", image.media_type, image.data));
            let parts = urls.map(|url| json!({"type": "image_url", "image_url": {"url": url}}));
            json!({"role": role, "content": Vec::from_iter(parts.chain([json!({"type": "text", "text": text})]))})
        }
    }
}

fn add_to_call(draft: &mut Draft, part: &Value) {
    let (index, id) = (part["index"].as_u64(), text_of(&part["id"]));
    // Some servers number every call 0, and only its id shows that it is another.
    let known = draft.calls.iter().rposition(|call| call.index == index && (id.is_empty() || call.id == id));
    let at = known.unwrap_or_else(|| {
        draft.calls.push(DraftCall { index, id: id.into(), ..DraftCall::default() });
        draft.calls.len() - 1
    });
    let (call, function) = (&mut draft.calls[at], &part["function"]);
    if call.name.is_empty() {
        call.name = text_of(&function["name"]).into();
    }
    call.input += text_of(&function["arguments"]);
}

impl Dialect for ChatCompletions {
    fn head(model: &Model, key: Option<&str>) -> http::Request {
        let request = http::post(&format!("{}/chat/completions", model.url));
        key.iter().fold(request, |request, key| request.header("authorization", &format!("Bearer {key}")))
    }

    fn body(model: &Model, request: &Request) -> Value {
        let system =
            (!request.system.is_empty()).then(|| json!({"role": "system", "content": request.system}));
        let tools = request.tools.iter().map(|it| {
            let function =
                json!({"name": it.name, "description": it.description, "parameters": it.input_schema});
            json!({"type": "function", "function": function})
        });
        // OpenAI's newer models refuse the old name, and some other servers know only that.
        let limit = if model.url.starts_with("https://api.openai.com/") {
            "max_completion_tokens"
        } else {
            "max_tokens"
        };
        without_blanks(json!({
            "model": model.name,
            limit: request.max_tokens,
            "stream": true,
            "stream_options": {"include_usage": true},
            "tools": Vec::from_iter(tools),
            "messages": Vec::from_iter(system.into_iter().chain(request.messages.iter().map(turn))),
        }))
    }

    fn read(draft: &mut Draft, event: &Value, _: &str) -> Result<()> {
        let (choice, usage) = (&event["choices"][0], &event["usage"]);
        draft.input_tokens = usage["prompt_tokens"].as_u64().or(draft.input_tokens);
        draft.output_tokens = usage["completion_tokens"].as_u64().or(draft.output_tokens);
        draft.say(text_of(&choice["delta"]["content"]));
        draft.say(text_of(&choice["delta"]["refusal"]));
        items(&choice["delta"]["tool_calls"]).iter().for_each(|part| add_to_call(draft, part));
        draft.stop = match text_of(&choice["finish_reason"]) {
            "" => draft.stop,
            "length" => Some(Stop::MaxTokens),
            "content_filter" => Some(Stop::Refused),
            _ => Some(Stop::End),
        };
        Ok(())
    }
}
