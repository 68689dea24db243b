//! Calling a model: one request, whose answer streams in. Each provider supplies only its [`Dialect`].

mod chat_completions;
mod generate_content;
mod messages_api;

use loom::{Failure, FailureKind, Result, http};
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use crate::messages::{Call, Message, Request, Response, Stop, Usage, in_billionths, raw};

/// For a server that does not count them.
const BYTES_PER_TOKEN: usize = 4;
const QUOTED_CHARS: usize = 500;
/// A stream of events is always UTF-8, and may start with a byte order mark.
const BOM: &[u8] = "\u{feff}".as_bytes();

/// The entry's `model`, which the host passes in `LOOM_MODEL`.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Model {
    name: String,
    url: String,
    max_tokens: Option<u32>,
    price: Option<Price>,
    options: Map<String, Value>,
}

/// In dollars for a million tokens.
#[derive(Deserialize)]
struct Price {
    input: f64,
    output: f64,
}

trait Dialect {
    /// `key` is the placeholder that the host swaps for the key.
    fn head(model: &Model, key: Option<&str>) -> http::Request;

    fn body(model: &Model, request: &Request) -> Value;

    /// Adds one event to `draft`. `text` is what `event` was parsed from.
    fn read(draft: &mut Draft, event: &Value, text: &str) -> Result<()>;
}

/// An answer so far.
#[derive(Default)]
struct Draft {
    text: String,
    calls: Vec<DraftCall>,
    thinking: Vec<Value>,
    stop: Option<Stop>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

#[derive(Default)]
struct DraftCall {
    /// What the provider's later events know it by.
    index: Option<u64>,
    id: String,
    name: String,
    input: String,
    signature: Option<String>,
}

impl Draft {
    fn say(&mut self, text: &str) {
        if !text.is_empty() {
            loom::tool::progress(text);
            self.text += text;
        }
    }

    fn usage(&self, model: &Model, bytes_sent: usize) -> Usage {
        let written = self.text.len() + self.calls.iter().map(|call| call.input.len()).sum::<usize>();
        let guess = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        let input_tokens = self.input_tokens.unwrap_or(guess(bytes_sent));
        let output_tokens = self.output_tokens.unwrap_or(guess(written));
        let cost =
            |price: &Price| (input_tokens as f64 * price.input + output_tokens as f64 * price.output) / 1e6;
        Usage { input_tokens, output_tokens, cost_usd: in_billionths(model.price.as_ref().map_or(0.0, cost)) }
    }

    fn finish(self, usage: Usage) -> Result<Response> {
        let cut_off = || Failure::transient("model.truncated", "the answer broke off before its end");
        let stop = match self.stop.ok_or_else(cut_off)? {
            Stop::End | Stop::ToolCalls if self.calls.is_empty() => Stop::End,
            Stop::End => Stop::ToolCalls,
            stop => stop,
        };
        let step = loom::tool::attempt().idempotency_key;
        let call = |(at, DraftCall { id, name, input, signature, .. }): (usize, DraftCall)| {
            let text = if input.trim().is_empty() { "{}" } else { input.trim() };
            let object = RawValue::from_string(text.into()).ok().filter(|_| text.starts_with('{'));
            let id = if id.is_empty() { format!("call_{step:.12}_{at}") } else { id };
            Call { id, name, input: object.unwrap_or_else(|| raw(&input)), signature }
        };
        let tool_calls = self.calls.into_iter().enumerate().map(call).collect();
        let message = Message { text: self.text, tool_calls, thinking: self.thinking, ..Message::default() };
        Ok(Response { message, stop, usage })
    }
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A call's input, to be shown to the model again. No provider takes any but an object.
fn arguments(call: &Call) -> Value {
    serde_json::from_str(call.input.get()).ok().filter(Value::is_object).unwrap_or(Map::new().into())
}

/// Adds `parts` to the last turn if that has the same role, as the results of parallel calls must be.
fn add_turn(turns: &mut Vec<Value>, role: &str, field: &str, parts: Vec<Value>) {
    match turns.last_mut().filter(|last| last["role"] == role).and_then(|last| last[field].as_array_mut()) {
        Some(earlier) => earlier.extend(parts),
        None if parts.is_empty() => {}
        None => turns.push(serde_json::json!({"role": role, field: parts})),
    }
}

/// Leaves out the fields that would only be empty, which some servers refuse.
fn without_blanks(mut object: Value) -> Value {
    let is_blank =
        |value: &Value| value.is_null() || *value == "" || value.as_array().is_some_and(Vec::is_empty);
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !is_blank(value)));
    object
}

/// Puts `options` into `body`, keeping the other fields of any object that both have.
fn merge(body: &mut Value, options: &Map<String, Value>) {
    for (key, value) in options {
        match value.as_object().filter(|_| body[key].is_object()) {
            Some(inner) => merge(&mut body[key], inner),
            None => body[key] = value.clone(),
        }
    }
}

/// What the provider has said of an error, in any of their shapes.
fn complaint(text: &str) -> String {
    let parsed: Value = serde_json::from_str(text).unwrap_or_default();
    let error = &parsed.get(0).unwrap_or(&parsed)["error"];
    error["message"].as_str().or(error.as_str()).unwrap_or(text).trim().chars().take(QUOTED_CHARS).collect()
}

/// Adapts the failure `http.<status>` to a model's provider.
fn refusal(status: u16, mut failure: Failure) -> Failure {
    if let Some(data) = &failure.data {
        failure.message = format!("the provider answered {status}: {}", complaint(data.get()));
    }
    // Asking again costs at most money, so a server's error is never a doubt. Providers use 409 for a busy lock.
    if failure.kind == FailureKind::Unknown || status == 409 {
        failure.kind = FailureKind::Transient;
    }
    failure
}

fn malformed(why: impl std::fmt::Display) -> Failure {
    Failure::permanent(
        "model.malformed",
        format!("the answer is not this provider's stream ({why}); check `provider` and `url`"),
    )
}

/// Gives `take` the data of each server-sent event.
fn each_event(mut response: http::Response, mut take: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let (mut line, mut data) = (Vec::new(), Vec::new());
    while let Some(chunk) = response.chunk()? {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            line.extend(piece);
            if !line.ends_with(b"\n") {
                continue;
            } else if let Some(more) = line.strip_prefix(BOM).unwrap_or(&line).strip_prefix(b"data:") {
                data.extend(more);
            } else if line.trim_ascii().is_empty() && !data.is_empty() {
                take(String::from_utf8_lossy(&std::mem::take(&mut data)).trim())?;
            }
            line.clear();
        }
    }
    Ok(())
}

fn ask<D: Dialect>(mut request: Request) -> Result<Response> {
    let model: Model = serde_json::from_str(&std::env::var("LOOM_MODEL")?)?;
    request.max_tokens = request.max_tokens.into_iter().chain(model.max_tokens).min();
    let mut body = D::body(&model, &request);
    merge(&mut body, &model.options);
    let (body, key) = (body.to_string(), std::env::var("LOOM_MODEL_KEY").ok());
    let head = D::head(&model, key.as_deref()).header("content-type", "application/json");
    let bytes_sent = body.len();
    let response = head.body(body).send()?;
    let status = response.status;
    let response = response.success().map_err(|failure| refusal(status, failure))?;
    if let Some(kind) = response.header("content-type").filter(|it| !it.starts_with("text/event-stream")) {
        return Err(malformed(format_args!("it is {kind}")));
    }

    let mut draft = Draft::default();
    let streamed = each_event(response, |text| match serde_json::from_str::<Value>(text) {
        _ if ["", "[DONE]"].contains(&text) => Ok(()),
        Ok(event) if event["error"].is_null() => D::read(&mut draft, &event, text),
        Ok(_) => {
            Err(Failure::transient("model.error", format!("the provider broke off: {}", complaint(text))))
        }
        Err(error) => Err(malformed(error)),
    });
    // An answer that broke off has been paid for too.
    let usage = draft.usage(&model, bytes_sent);
    loom::tool::report_usage(usage.input_tokens.saturating_add(usage.output_tokens), usage.cost_usd);
    streamed.and_then(|()| draft.finish(usage))
}

/// Asks a model through Anthropic's Messages API.
#[loom::tool]
pub fn anthropic(request: Request) -> Result<Response> {
    ask::<messages_api::MessagesApi>(request)
}

/// Asks a model through OpenAI's Chat Completions API.
#[loom::tool]
pub fn openai(request: Request) -> Result<Response> {
    ask::<chat_completions::ChatCompletions>(request)
}

/// Asks a model through the Gemini API.
#[loom::tool]
pub fn gemini(request: Request) -> Result<Response> {
    ask::<generate_content::GenerateContent>(request)
}
