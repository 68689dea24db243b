//! The project in `tests/guests/services`, whose flows take requests and events.

use serde_json::{Value, json};

use super::{
    project::Project,
    repository,
    server::{Client, Reply},
};

impl Project {
    pub fn services() -> Self {
        let project = Self::bare();
        for file in ["flows.ts", "loom.toml"] {
            project
                .write(file, std::fs::read(repository().join("tests/guests/services").join(file)).unwrap());
        }
        project
    }
}

impl Client {
    /// Starts an execution, and does not wait for it.
    #[track_caller]
    pub fn start(&self, flow: &str, id: &str, input: Value) {
        self.post("/v1/executions", json!({"flow": flow, "id": id, "input": input})).ok();
    }

    /// Calls `FLOW/KEY/NAME`, with `body` as the request.
    pub fn entity(&self, path: &str, body: Value) -> Reply {
        self.post(&format!("/v1/entities/{path}"), body)
    }

    /// Returns the output of a request to `FLOW/KEY/NAME`.
    #[track_caller]
    pub fn entity_output(&self, path: &str, payload: Value) -> Value {
        let mut reply = self.entity(path, json!({"payload": payload, "wait": "3m"})).ok();
        assert_eq!(reply["status"], "completed", "{reply}");
        reply["output"].take()
    }

    /// Returns the ids that a list gives for `query`, joined by spaces.
    #[track_caller]
    pub fn ids(&self, query: &[(&str, &str)]) -> String {
        let encode = |value: &str| String::from_iter(value.bytes().map(|byte| format!("%{byte:02X}")));
        let query =
            Vec::from_iter(query.iter().map(|(name, value)| format!("{name}={}", encode(value)))).join("&");
        let page = self.get(&format!("/v1/executions?{query}")).ok();
        let executions = page["executions"].as_array().unwrap();
        Vec::from_iter(executions.iter().map(|it| it["executionId"].as_str().unwrap())).join(" ")
    }

    /// Waits until the execution `id` is suspended for `reason`.
    #[track_caller]
    pub fn await_reason(&self, id: &str, reason: &str) {
        super::until(reason, || {
            let state: Value = serde_json::from_str(&self.get(&format!("/v1/executions/{id}")).text).unwrap();
            state["suspendedOn"]["reason"] == reason
        });
    }
}
