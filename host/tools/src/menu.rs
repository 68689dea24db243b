//! `loom.menu`: what an execution may call, described for a model.

use std::sync::Arc;

use async_trait::async_trait;
use loom_engine::{
    Runtime,
    catalog::Tool,
    tools::{Denial, InlineOutcome, InlineProvider, InlineStep, Provider},
};
use loom_journal::Json;
use loom_manifest::{AgentSpec, ToolKind};
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) struct MenuTool;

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

impl Provider for MenuTool {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::Menu)
    }
}

#[async_trait]
impl InlineProvider for MenuTool {
    async fn run(&self, step: InlineStep<'_>) -> Result<InlineOutcome, Denial> {
        let start = &step.state.start;
        let flow = step.catalog.spec(start);
        let mut models = Vec::new();
        let mut tools = Vec::new();
        for name in flow.iter().flat_map(|flow| &flow.tools) {
            let Ok(tool) = step.catalog.tool(start, None, name) else { continue };
            match &tool.spec.kind {
                ToolKind::Model(model) => {
                    models.push(json!({"name": name, "hasPrice": model.price.is_some()}))
                }
                // These only describe other tools, so a model has no use for them.
                ToolKind::McpList(..) | ToolKind::Menu => {}
                _ => tools.push(item(step.runtime, name, &tool)),
            }
        }
        let agent = flow.and_then(|flow| flow.agent.as_ref()).map(|agent| settings(agent, &tools));
        Ok(InlineOutcome::output_only(Json::of(&Menu { agent, models, tools })))
    }
}

/// An agent's settings, in the form of the input of `loom.agent`.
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

/// What the manifest or the component says about a tool comes before what its provider says.
fn item<'a>(runtime: &Runtime, name: &'a str, tool: &Tool) -> Item<'a> {
    let default = runtime.describe(&tool.spec);
    let own_schema = tool.guards.input.schema.as_ref().map(|schema| schema.text().raw());
    Item {
        name,
        description: tool.description.clone().or_else(|| Some(default.as_ref()?.text.as_str().into())),
        input_schema: own_schema.or_else(|| Some(Json::of(&default?.input_schema).raw())),
        sensitive: tool.guards.output.sensitive.clone(),
        listed_by: tool.spec.declared_by(name),
    }
}
