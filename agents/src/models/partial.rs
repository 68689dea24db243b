//! Collects a model's response while its stream arrives.

use loom::Result;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::failures;
use crate::{
    json::to_raw,
    messages::{Call, Message, Response, StopReason, Usage, round_to_billionths},
};

/// Used to estimate tokens when the server does not report them.
const BYTES_PER_TOKEN: usize = 4;

/// A model's prices, in dollars per million tokens.
#[derive(Deserialize)]
pub struct Price {
    input: f64,
    output: f64,
}

/// The part of a response that has arrived so far.
#[derive(Default)]
pub struct PartialResponse {
    text: String,
    pub calls: Vec<PartialCall>,
    pub thinking: Vec<Value>,
    pub stop: Option<StopReason>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

/// The part of a tool call that has arrived so far.
#[derive(Default)]
pub struct PartialCall {
    /// The number by which the provider's later events refer to this call.
    pub index: Option<u64>,
    pub id: String,
    pub name: String,
    pub input: String,
    pub signature: Option<String>,
}

impl PartialResponse {
    /// Appends `text`, and streams it as the step's progress.
    pub fn push_text(&mut self, text: &str) {
        if !text.is_empty() {
            loom::tool::progress(text);
            self.text += text;
        }
    }

    /// Returns the usage so far. A token count that the provider has not reported is estimated from the
    /// bytes.
    pub fn usage(&self, price: Option<&Price>, bytes_sent: usize) -> Usage {
        let bytes_received = self.text.len() + self.calls.iter().map(|call| call.input.len()).sum::<usize>();
        let estimate = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        let input_tokens = self.input_tokens.unwrap_or(estimate(bytes_sent));
        let output_tokens = self.output_tokens.unwrap_or(estimate(bytes_received));
        let cost = match price {
            Some(price) => (input_tokens as f64 * price.input + output_tokens as f64 * price.output) / 1e6,
            None => 0.0,
        };
        Usage { input_tokens, output_tokens, cost_usd: round_to_billionths(cost) }
    }

    /// Builds the response after the stream has ended.
    pub fn finish(self, usage: Usage) -> Result<Response> {
        let stop = match self.stop.ok_or_else(failures::truncated)? {
            StopReason::End | StopReason::ToolCalls if self.calls.is_empty() => StopReason::End,
            StopReason::End => StopReason::ToolCalls,
            stop => stop,
        };
        let idempotency_key = loom::tool::attempt().idempotency_key;
        let mut tool_calls = Vec::new();
        for (position, call) in self.calls.into_iter().enumerate() {
            // Some providers give a call no id.
            let id =
                if call.id.is_empty() { format!("call_{idempotency_key:.12}_{position}") } else { call.id };
            let input = parse_input(&call.input);
            tool_calls.push(Call { id, name: call.name, input, signature: call.signature });
        }
        let message = Message { text: self.text, tool_calls, thinking: self.thinking, ..Message::default() };
        Ok(Response { message, stop, usage })
    }
}

/// Parses the arguments that the model wrote. Blank text means `{}`. Text that is not a JSON object becomes a
/// JSON string.
fn parse_input(written: &str) -> Box<RawValue> {
    let text = if written.trim().is_empty() { "{}" } else { written.trim() };
    match RawValue::from_string(text.into()) {
        Ok(object) if text.starts_with('{') => object,
        _ => to_raw(&written),
    }
}
