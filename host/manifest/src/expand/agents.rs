//! Expanding a flow that has an `agent` into a flow of the embedded component.

use super::Tools;
use crate::{AGENT, AGENTS_MODULE, AgentSpec, FlowSpec, suggest};

/// True if `flow` is an agent, or may spawn [`AGENT`].
pub(super) fn is_or_spawns_agent(flow: &FlowSpec) -> bool {
    flow.agent.is_some() || flow.children.iter().any(|child| child == AGENT)
}

/// If `flow` is an agent, checks it and fills in its component. The agent's models are added to `implied`, which
/// holds the tools that the flow is granted without listing them.
pub(super) fn expand(flow: &mut FlowSpec, tools: &Tools, implied: &mut Vec<String>) -> Result<(), String> {
    let Some(agent) = &flow.agent else { return Ok(()) };
    check_flow_keys(agent, flow)?;
    check_models(agent, tools)?;
    check_approvals(agent, flow, implied)?;

    implied.extend(agent.models.iter().cloned());
    let export = if agent.conversation { "loom.conversation" } else { "loom.declared-agent" };
    flow.module = AGENTS_MODULE.into();
    flow.export = Some(export.into());
    Ok(())
}

fn check_flow_keys(agent: &AgentSpec, flow: &FlowSpec) -> Result<(), String> {
    if !flow.module.is_empty() || flow.export.is_some() || !flow.children.is_empty() {
        return Err("an agent takes no `module`, `export` or `children`".into());
    }
    if agent.conversation && flow.mcp {
        return Err("a conversation has no result to give an MCP client; \
            declare a second agent without `conversation`"
            .into());
    }
    Ok(())
}

fn check_models(agent: &AgentSpec, tools: &Tools) -> Result<(), String> {
    if agent.models.is_empty() {
        return Err("`agent.models` is empty; name a tool that has a `model`".into());
    }
    let models: Vec<_> =
        tools.iter().filter(|(_, tool)| tool.model.is_some()).map(|(name, _)| name).collect();
    if let Some(name) = agent.models.iter().find(|name| !models.contains(name)) {
        let hint = suggest(name, models);
        return Err(format!("`agent.models` has `{name}`, which is no tool with a `model`; {hint}"));
    }
    Ok(())
}

fn check_approvals(agent: &AgentSpec, flow: &FlowSpec, implied: &[String]) -> Result<(), String> {
    let granted: Vec<_> = flow.tools.iter().chain(implied).collect();
    if let Some(name) = agent.approve.iter().find(|name| !granted.contains(name)) {
        let hint = suggest(name, granted);
        return Err(format!("`agent.approve` has `{name}`, which is not in its `tools`; {hint}"));
    }
    Ok(())
}
