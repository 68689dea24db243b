//! The tools that call a model. Each call is one HTTP request, whose response is a stream of server-sent
//! events.
//!
//! This file has the procedure that all providers share. Each provider's file only implements
//! [`ProviderApi`]. The tools never see the real API key, and leave retries to the host. This folder knows
//! nothing about agents.

mod chat_completions;
mod failures;
mod generate_content;
mod messages_api;
mod partial;
mod provider;
mod sse;

use loom::{Result, http};
use partial::PartialResponse;
use provider::{Model, ProviderApi};
use serde_json::{Map, Value};

use crate::messages::{Request, Response};

/// Asks a model through Anthropic's Messages API.
#[loom::tool]
pub fn anthropic(request: Request) -> Result<Response> {
    call_model::<messages_api::MessagesApi>(request)
}

/// Asks a model through OpenAI's Chat Completions API.
#[loom::tool]
pub fn openai(request: Request) -> Result<Response> {
    call_model::<chat_completions::ChatCompletions>(request)
}

/// Asks a model through the Gemini API.
#[loom::tool]
pub fn gemini(request: Request) -> Result<Response> {
    call_model::<generate_content::GenerateContent>(request)
}

fn call_model<P: ProviderApi>(mut request: Request) -> Result<Response> {
    let model: Model = serde_json::from_str(&std::env::var("LOOM_MODEL")?)?;
    // The request may lower the model's limit, but may not raise it.
    if let Some(limit) = model.max_tokens {
        request.max_tokens = Some(request.max_tokens.unwrap_or(limit).min(limit));
    }
    let mut body = P::request_body(&model, &request);
    merge_options(&mut body, &model.options);
    let body = body.to_string();
    let bytes_sent = body.len();
    let response = send::<P>(&model, body)?;

    let mut partial = PartialResponse::default();
    let streamed = sse::for_each_event(response, |data| read_event::<P>(&mut partial, data));
    // The usage is reported even if the stream failed, because the provider charges for a partial response
    // too.
    let usage = partial.usage(model.price.as_ref(), bytes_sent);
    loom::tool::report_usage(usage.input_tokens.saturating_add(usage.output_tokens), usage.cost_usd);
    streamed?;
    partial.finish(usage)
}

/// Copies `options` into `body`. Where both have an object under the same key, the two objects are merged.
fn merge_options(body: &mut Value, options: &Map<String, Value>) {
    for (key, value) in options {
        match value {
            Value::Object(inner) if body[key].is_object() => merge_options(&mut body[key], inner),
            _ => body[key] = value.clone(),
        }
    }
}

/// Sends the request, and checks that the response is a stream of events.
fn send<P: ProviderApi>(model: &Model, body: String) -> Result<http::Response> {
    let key = std::env::var("LOOM_MODEL_KEY").ok();
    let request = P::http_request(model, key.as_deref()).header("content-type", "application/json");
    let response = request.body(body).send()?;
    let status = response.status;
    let response = response.success().map_err(|failure| failures::from_status(status, failure))?;
    if let Some(content_type) = response.header("content-type")
        && !content_type.starts_with("text/event-stream")
    {
        return Err(failures::malformed(format_args!("it is {content_type}")));
    }
    Ok(response)
}

fn read_event<P: ProviderApi>(partial: &mut PartialResponse, data: &str) -> Result<()> {
    if data.is_empty() || data == "[DONE]" {
        return Ok(());
    }
    let event: Value = serde_json::from_str(data).map_err(failures::malformed)?;
    if !event["error"].is_null() {
        return Err(failures::stream_error(&failures::error_message(data)));
    }
    P::read_event(partial, &event, data)
}
