//! `loom.menu`: what an execution may call, described for a model.

use std::sync::Arc;

use loom_journal::{Json, State};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    catalog::{Catalog, Code, Tool},
    manifest::{AgentSpec, ToolSpec},
};

#[derive(Serialize)]
struct Menu<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<Value>,
    models: Vec<Value>,
    tools: Vec<Item<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Item<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    input_schema: Option<Arc<serde_json::value::RawValue>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sensitive: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    listed_by: Option<&'a str>,
}

impl Catalog {
    pub(crate) fn menu(&self, state: &State) -> Json {
        let (spec, mut models, mut tools) = (self.spec(&state.start), Vec::new(), Vec::new());
        for name in spec.iter().flat_map(|spec| &spec.tools) {
            let Ok(tool) = self.tool(&state.start, None, name) else { continue };
            let is_server = tool.spec.mcp.is_some() && tool.spec.export.is_none();
            if let Some(model) = &tool.spec.model {
                models.push(json!({"name": name, "hasPrice": model.price.is_some()}));
            } else if !is_server && tool.code != Code::Menu {
                tools.push(item(name, &tool));
            }
        }
        let agent = spec.and_then(|spec| spec.agent.as_ref()).map(|agent| settings(agent, &tools));
        Json::of(&Menu { agent, models, tools })
    }
}

/// As the input of `loom.agent` has them.
fn settings(agent: &AgentSpec, tools: &[Item<'_>]) -> Value {
    json!({
        "models": agent.models,
        "instructions": agent.instructions,
        "tools": Vec::from_iter(tools.iter().map(|tool| tool.name)),
        "approve": agent.approve,
        "approvalTimeoutMs": agent.approval_timeout.map(|span| span.0),
        "maxTurns": agent.max_turns,
        "maxCostUsd": agent.max_cost_usd,
        "summarizeOver": agent.summarize_over.map(|size| size.0.min(u32::MAX.into())),
        "memory": agent.memory,
    })
}

fn item<'a>(name: &'a str, tool: &Tool) -> Item<'a> {
    let (description, schema) = built_in(&tool.code, &tool.spec).unzip();
    let own_schema = tool.guards[0].schema.as_ref().map(|schema| schema.text().raw());
    Item {
        name,
        description: tool.description.clone().or(description.map(Arc::from)),
        input_schema: own_schema.or(schema.map(|schema| Json::of(&schema).raw())),
        sensitive: tool.guards[1].sensitive.clone(),
        listed_by: tool.spec.server(name),
    }
}

/// A built-in tool's description, and the schema of its input.
fn built_in(code: &Code, spec: &ToolSpec) -> Option<(String, Value)> {
    let object = |required: &[&str], fields: Value| json!({"type": "object", "required": required, "properties": fields});
    let (text, any) = (json!({"type": "string"}), json!({"description": "any JSON value"}));
    let (description, schema) = match code {
        Code::Module(_) | Code::Url | Code::Menu => return None,
        Code::Sandbox => (
            "Runs JavaScript, with no network, files or modules. `script` is the body of an async function that \
             sees `input`, and what it returns is the result.",
            object(&["script"], json!({"script": text, "input": any})),
        ),
        Code::Memory => (
            "Keeps notes for later. `append` stores `content`, `recall` gives the latest notes, and `search` gives \
             those that share words with `query`.",
            object(
                &["op", "scope"],
                json!({"op": {"enum": ["append", "recall", "search"]}, "scope": text, "content": text, "query": text}),
            ),
        ),
        Code::Send => (
            "Puts a message in the inbox of the execution `to`.",
            object(&["to", "topic"], json!({"to": text, "topic": text, "payload": any})),
        ),
        Code::State => (
            "Gets, sets or deletes the value of a key.",
            object(
                &["op", "key"],
                json!({"op": {"enum": ["get", "set", "delete"]}, "key": text, "value": any}),
            ),
        ),
        Code::Budget => {
            ("Says how much time, bytes, tokens and money are left to spend.", object(&[], json!({})))
        }
        Code::Sql => {
            let statement =
                object(&["name"], json!({"name": text, "params": {"type": "array", "items": any}}));
            let statements =
                Json::of(&Vec::from_iter(spec.connections.iter().map(|(name, it)| (name, &it.statements))));
            return Some((
                format!(
                    "Runs statements by name, in one transaction. Each connection has only these: {}",
                    statements.text()
                ),
                object(
                    &["statements"],
                    json!({"connection": text, "statements": {"type": "array", "items": statement}}),
                ),
            ));
        }
    };
    Some((description.into(), schema))
}
