//! Expanding a manifest's shorthand: models, MCP servers, agents and SQL grants.
//!
//! Expansion gives ordinary flows and tools with ordinary grants, which are then checked like any others.
//! It reads only the manifest, and never a component. This file sets the order of the steps, and each other file
//! handles one kind of shorthand.

mod agents;
mod mcp;
mod models;
mod sql;

use std::collections::BTreeMap;

use crate::{AGENTS_MODULE, FlowSpec, MENU, Manifest, SQL, ToolEntry, built_in_tools, tool_header};

/// A manifest's tools, by name.
type Tools = BTreeMap<String, ToolEntry>;

impl Manifest {
    /// Turns models, MCP servers and agents into ordinary tools and flows, and grants each flow the tools that its
    /// entry implies. Each built-in tool that a flow lists gets an empty entry, unless it has an entry already.
    pub fn expand(mut self) -> Result<Self, String> {
        expand_tools(&mut self.tools)?;
        let mut tenant_budgets = self.tenants.values().filter_map(|tenant| tenant.budget);
        let has_tenant_cost_limit = tenant_budgets.any(|budget| budget.cost_usd.is_some());
        for (name, flow) in &mut self.flows {
            expand_flow(name, flow, &self.tools, has_tenant_cost_limit)
                .map_err(|why| format!("[flows.{name}]: {why}"))?;
        }
        for name in built_in_tools() {
            if self.flows.values().any(|flow| flow.lists_tool(name)) {
                self.tools.entry(name.into()).or_default();
            }
        }
        Ok(self)
    }

    /// The paths of the modules that the expanded manifest needs and that the host has built in.
    pub fn embedded_modules(&self) -> impl Iterator<Item = &'static str> + use<> {
        let has_agents = self.flows.values().any(agents::is_or_spawns_agent);
        let has_models = self.tools.values().any(|tool| tool.model.is_some());
        (has_agents || has_models).then_some(AGENTS_MODULE).into_iter()
    }
}

fn expand_tools(tools: &mut Tools) -> Result<(), String> {
    let mut server_tools = Vec::new();
    for (name, entry) in tools.iter_mut() {
        let with_header = |why: String| format!("{}: {why}", tool_header(name));
        check_idempotency(entry).map_err(with_header)?;
        models::expand(entry).map_err(with_header)?;
        server_tools.extend(mcp::expand_server(name, entry).map_err(with_header)?);
    }
    for (name, entry) in server_tools {
        if tools.contains_key(&name) {
            let header = tool_header(&name);
            return Err(format!("{header} has the same name as a tool of an MCP server; rename one of them"));
        }
        tools.insert(name, entry);
    }
    Ok(())
}

fn check_idempotency(entry: &ToolEntry) -> Result<(), String> {
    if entry.idempotent == Some(false) && entry.idempotent_for.is_some() {
        return Err(
            "`idempotent-for` makes a tool idempotent; remove either that key or `idempotent = false`".into(),
        );
    }
    Ok(())
}

fn expand_flow(
    name: &str,
    flow: &mut FlowSpec,
    tools: &Tools,
    has_tenant_cost_limit: bool,
) -> Result<(), String> {
    if name.starts_with("loom.") {
        return Err("names that start with `loom.` are reserved".into());
    }
    if flow.mcp {
        mcp::check_tool_name(name)?;
    }

    // The flow is granted these tools without listing them.
    let mut implied = mcp::implied_tools(flow, tools);
    agents::expand(flow, tools, &mut implied)?;
    if agents::is_or_spawns_agent(flow) {
        implied.push(MENU.into());
    }
    sql::check_grants(flow, tools)?;
    if !flow.sql.is_empty() {
        implied.push(SQL.into());
    }
    for tool in implied {
        if !flow.lists_tool(&tool) {
            flow.tools.push(tool);
        }
    }

    if has_tenant_cost_limit || has_cost_limit(flow) {
        models::require_prices(flow, tools)?;
    }
    Ok(())
}

fn has_cost_limit(flow: &FlowSpec) -> bool {
    let mut budgets = flow.budget.iter().chain(&flow.total_budget);
    budgets.any(|budget| budget.cost_usd.is_some())
        || flow.agent.as_ref().is_some_and(|agent| agent.max_cost_usd.is_some())
}
