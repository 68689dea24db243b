//! A scripted model. The mock server gives its answers, in OpenAI's streaming format.

use serde_json::{Value, json};

use super::{mock::Answer, project::Project};

/// The mock's name for a request to the model.
pub const PATH: &str = "/v1/chat/completions";

/// Encodes each value as a server-sent event.
pub fn events(all: &[Value]) -> String {
    all.iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// Returns an answer that streams `delta` and finishes for `reason`. The answer reports 100 input
/// tokens and 10 output tokens, which cost $0.0002 at the tests' price.
pub fn ending(delta: Value, reason: &str) -> Answer {
    let body = events(&[
        json!({"choices": [{"delta": delta}]}),
        json!({"choices": [{"delta": {}, "finish_reason": reason}]}),
        json!({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}),
    ]);
    Answer::Http(200, "content-type: text/event-stream\r\n", body + "data: [DONE]\n\n")
}

pub fn says(text: &str) -> Answer {
    ending(json!({"content": text}), "stop")
}

/// Returns an answer that calls each tool with its arguments. Arguments that are a string are sent
/// without being encoded as JSON.
pub fn calls(all: &[(&str, Value)]) -> Answer {
    let call = |(at, (name, input)): (usize, &(&str, Value))| {
        let arguments = input.as_str().map_or_else(|| input.to_string(), String::from);
        json!({"index": at, "id": format!("c{at}"), "function": {"name": name, "arguments": arguments}})
    };
    ending(json!({"tool_calls": Vec::from_iter(all.iter().enumerate().map(call))}), "tool_calls")
}

impl Project {
    /// Like [`Project::new`], but adds the models `small` and `large`, and the manifest lines in `more`.
    /// `MOCK` in those lines stands for the mock's URL.
    pub fn with_models(more: &str) -> Self {
        let project = Self::new();
        let model = |name| {
            let url = &project.mock.url;
            format!(
                "[tools.{name}]\nmodel = {{ provider = 'openai', name = '{name}', url = '{url}/v1', price = {{ input = 1, output = 10 }} }}\n\
                 retry = {{ max-attempts = 2, backoff = '1ms' }}\n"
            )
        };
        project.append(&[model("small"), model("large"), more.replace("MOCK", &project.mock.url)].concat());
        project
    }

    /// Adds lines to the end of the manifest.
    pub fn append(&self, lines: &str) {
        self.write("loom.toml", format!("{}\n{lines}\n", self.read("loom.toml")));
    }

    pub fn script_model(&self, answers: impl IntoIterator<Item = Answer>) {
        self.mock.answer(PATH, answers);
    }

    /// Returns the body of each request that was sent to a model.
    pub fn model_requests(&self) -> Vec<Value> {
        self.mock.requests().into_iter().filter(|it| it.name == PATH).map(|it| it.body()).collect()
    }

    /// Returns `role: text` for each agent message that the execution has published.
    pub fn transcript(&self, id: &str) -> Vec<String> {
        let line = |event: Value| {
            format!(
                "{}: {}",
                event["payload"]["role"].as_str().unwrap(),
                event["payload"]["text"].as_str().unwrap()
            )
        };
        self.events_of(id, "AGENT_MESSAGE").into_iter().map(line).collect()
    }
}
