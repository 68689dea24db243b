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

use crate::view::describe_views;

pub(crate) struct MenuTool;

#[derive(Serialize)]
struct Menu<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<Value>,
    models: Vec<Value>,
    tools: Vec<Item<'a>>,
    /// This is not among the agent's settings, because the agents of earlier releases refuse an unknown setting.
    #[serde(skip_serializing_if = "Option::is_none")]
    notification: Option<Value>,
    /// The tools that have `links`. No model may be offered them.
    #[serde(rename = "linkTools", skip_serializing_if = "Vec::is_empty")]
    link_tools: Vec<&'a str>,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sensitive_input: Vec<String>,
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
        let agent = flow.and_then(|flow| flow.agent.as_ref());
        let notifier = agent.and_then(|agent| agent.approve.notify.as_ref());
        let mut link_tools = Vec::new();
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
                ToolKind::View => {
                    let mut item = item(step.runtime, name, &tool);
                    item.description =
                        item.description.map(|text| format!("{text}{}", describe_views(&step)).into());
                    tools.push(item);
                }
                _ if tool.spec.links => link_tools.push(name.as_str()),
                _ if notifier == Some(name) => {}
                _ => tools.push(item(step.runtime, name, &tool)),
            }
        }
        let notification = agent.and_then(notification);
        let agent = agent.map(|agent| settings(agent, &tools));
        Ok(InlineOutcome::output_only(Json::of(&Menu { agent, models, tools, notification, link_tools })))
    }
}

/// An agent's settings, in the form of the input of `loom.agent`.
fn settings(agent: &AgentSpec, tools: &[Item<'_>]) -> Value {
    json!({
        "models": agent.models,
        "instructions": agent.instructions,
        "tools": Vec::from_iter(tools.iter().map(|tool| tool.name)),
        "approve": agent.approve.tools,
        "approvalTimeoutMs": agent.approval_timeout.map(|span| span.0),
        "maxTurns": agent.max_turns,
        "maxCostUsd": agent.max_cost_usd,
        "summarizeOver": agent.summarize_over.map(|size| size.0.min(u32::MAX.into())),
        "memory": agent.memory,
    })
}

fn notification(agent: &AgentSpec) -> Option<Value> {
    Some(json!({"tool": agent.approve.notify.as_ref()?, "for": agent.approve.recipient}))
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
        sensitive_input: tool.guards.input.sensitive.clone(),
        listed_by: tool.spec.declared_by(name),
    }
}
