//! Expanding a flow that has an `agent` into a flow of the embedded component.

use super::Tools;
use crate::{AGENT, AGENTS_MODULE, AgentSpec, FlowSpec, suggest, tool::check_recipient};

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
    check_notification(agent, flow, tools, implied)?;
    check_no_links(flow, tools)?;

    implied.extend(agent.models.iter().chain(&agent.approve.notify).cloned());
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
    if let Some(name) = agent.approve.tools.iter().find(|name| !granted.contains(name)) {
        let hint = suggest(name, granted);
        return Err(format!("`agent.approve` has `{name}`, which is not in its `tools`; {hint}"));
    }
    Ok(())
}

fn check_notification(
    agent: &AgentSpec,
    flow: &FlowSpec,
    tools: &Tools,
    implied: &[String],
) -> Result<(), String> {
    let Some(name) = &agent.approve.notify else {
        if agent.approve.recipient.is_some() {
            return Err("`agent.approve` has `for`, so it needs `notify`".into());
        }
        return Ok(());
    };
    let notifiers: Vec<_> =
        tools.iter().filter(|(_, tool)| tool.model.is_none()).map(|(name, _)| name).collect();
    if !notifiers.contains(&name) {
        let hint = suggest(name, notifiers);
        return Err(format!(
            "`agent.approve.notify` is `{name}`, which is no tool that could notify; {hint}"
        ));
    }
    if flow.lists_tool(name) || implied.contains(name) {
        return Err(format!(
            "`agent.approve.notify` is `{name}`, so the model must not be offered it; remove it from `tools`"
        ));
    }
    if let Some(recipient) = &agent.approve.recipient {
        check_recipient(recipient).map_err(|why| format!("in `agent.approve`, {why}"))?;
    }
    Ok(())
}

/// A model that could have a link sent anywhere could approve its own calls.
fn check_no_links(flow: &FlowSpec, tools: &Tools) -> Result<(), String> {
    match flow.tools.iter().find(|name| tools.get(*name).is_some_and(|tool| tool.links)) {
        Some(name) => Err(format!(
            "`{name}` has `links`, so no model may be offered it; name it in `agent.approve.notify`, and not in `tools`"
        )),
        None => Ok(()),
    }
}
