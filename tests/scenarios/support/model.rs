//! A scripted model, as the mock's answers in OpenAI's format.

use serde_json::{Value, json};

use super::{mock::Answer, project::Project};

pub const PATH: &str = "/v1/chat/completions";

pub fn events(all: &[Value]) -> String {
    all.iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// It counts 100 tokens in and 10 out, which at the tests' price is $0.0002.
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

/// Each tool with its arguments, which are sent as they are if they are a string.
pub fn calls(all: &[(&str, Value)]) -> Answer {
    let call = |(at, (name, input)): (usize, &(&str, Value))| {
        let arguments = input.as_str().map_or_else(|| input.to_string(), String::from);
        json!({"index": at, "id": format!("c{at}"), "function": {"name": name, "arguments": arguments}})
    };
    ending(json!({"tool_calls": Vec::from_iter(all.iter().enumerate().map(call))}), "tool_calls")
}

impl Project {
    /// The usual project, with the models `small` and `large`, and with these further lines.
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

    pub fn append(&self, lines: &str) {
        self.write("loom.toml", format!("{}\n{lines}\n", self.read("loom.toml")));
    }

    pub fn script_model(&self, answers: impl IntoIterator<Item = Answer>) {
        self.mock.answer(PATH, answers);
    }

    /// The body of each request that a model has had.
    pub fn asked(&self) -> Vec<Value> {
        self.mock.requests().into_iter().filter(|it| it.name == PATH).map(|it| it.body()).collect()
    }

    /// The role and the text of each message that the execution has published.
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
