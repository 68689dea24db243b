//! Writing out the entries that stand for more: models, agents and MCP servers.
//!
//! What comes out is ordinary flows and tools with ordinary grants, which are checked like any others.

use std::collections::BTreeMap;

use crate::{
    AgentSpec, FlowSpec, MENU, Manifest, RetrySpec, SQL, SecretSpec, Span, ToolEntry, built_in_tools,
    suggest,
    tool::{declaring_entry, grants_sql},
    tool_header,
};

/// The path that stands for the component of agents and models, which the runtime supplies.
pub const AGENTS_MODULE: &str = "loom:agents";
/// The flow that any other may list among its `children`.
pub const AGENT: &str = "loom.agent";

type Checked<T = ()> = Result<T, String>;

impl Manifest {
    /// Writes out models, agents and MCP servers, and adds an empty entry for each built-in tool that a flow lists.
    pub fn expand(mut self) -> Checked<Self> {
        let mut remote = Vec::new();
        for (name, spec) in &mut self.tools {
            if spec.idempotent == Some(false) && spec.idempotent_for.is_some() {
                return Err(format!(
                    "{}: `idempotent-for` makes a tool idempotent; remove it, or `idempotent = false`",
                    tool_header(name)
                ));
            }
            let tools = expand_model(spec).and_then(|()| tools_of_server(name, spec));
            remote.extend(tools.map_err(|why| format!("{}: {why}", tool_header(name)))?);
        }
        for (name, spec) in remote {
            if self.tools.insert(name.clone(), spec).is_some() {
                return Err(format!(
                    "{} has the name of an MCP server's tool; rename one",
                    tool_header(&name)
                ));
            }
        }
        let has_paying_tenant =
            self.tenants.values().any(|it| it.budget.is_some_and(|it| it.cost_usd.is_some()));
        for (name, spec) in &mut self.flows {
            expand_flow(name, spec, &self.tools, has_paying_tenant)
                .map_err(|why| format!("[flows.{name}]: {why}"))?;
        }
        for name in built_in_tools() {
            if self.flows.values().any(|flow| flow.tools.iter().any(|tool| tool == name)) {
                self.tools.entry(name.into()).or_default();
            }
        }
        Ok(self)
    }

    /// The paths of the modules that the expanded manifest needs and that the host has built in.
    pub fn embedded_modules(&self) -> impl Iterator<Item = &'static str> + use<> {
        let is_agent = |flow: &FlowSpec| flow.agent.is_some() || flow.children.iter().any(|it| it == AGENT);
        let has_agents = self.flows.values().any(is_agent);
        let has_models = self.tools.values().any(|tool| tool.model.is_some());
        (has_agents || has_models).then_some(AGENTS_MODULE).into_iter()
    }
}

fn expand_model(spec: &mut ToolEntry) -> Checked {
    let Some(model) = &mut spec.model else { return Ok(()) };
    let has_code = spec.module.is_some() || spec.export.is_some() || spec.url.is_some() || spec.mcp.is_some();
    if has_code
        || spec.egress.len() + spec.dirs.len() + spec.plain_secrets.len() > 0
        || spec.secrets.len() > 1
    {
        return Err(
            "a model reaches only its `model.url`, with at most one of `secrets`; it takes no `module`, \
            `export`, `url`, `mcp`, `egress`, `dirs` or `plain-secrets`"
                .into(),
        );
    }
    let [export, own_url, key] = model.provider.defaults();
    // A key goes to any other server only if the entry says so.
    if model.url.is_none() && spec.secrets.is_empty() {
        spec.secrets.push(SecretSpec::Name(key.into()));
    }
    let url = model.url.as_deref().unwrap_or(own_url).trim_end_matches('/').to_owned();
    let (scheme, rest) =
        url.split_once("://").filter(|_| !url.contains(['?', '#', '*'])).ok_or_else(|| {
            format!("`model.url` must be the start of the API's URLs, such as {own_url}, with no query")
        })?;
    spec.egress.push(format!("{scheme}://{}", rest.split('/').next().unwrap_or_default()));
    (model.url, spec.module, spec.export) = (Some(url), Some(AGENTS_MODULE.into()), Some(export.into()));
    // A second answer costs money and changes nothing, and one that nobody will read need not be finished.
    (spec.idempotent, spec.interruptible) = (spec.idempotent.or(Some(true)), true);
    if spec.retry == RetrySpec::default() {
        spec.retry = RetrySpec { max_attempts: 6, backoff: Span(1000), ..spec.retry };
    }
    Ok(())
}

/// An entry for each tool that the server's entry lists. That entry itself then gives their descriptions.
fn tools_of_server(name: &str, spec: &mut ToolEntry) -> Checked<Vec<(String, ToolEntry)>> {
    let Some(tools) = spec.mcp.clone() else { return Ok(Vec::new()) };
    if spec.url.is_none() || spec.export.is_some() || tools.is_empty() {
        return Err("`mcp` lists one or more tools of the server at `url`, and goes with no `export`".into());
    }
    let entry = |tool: String| (format!("{name}.{tool}"), ToolEntry { export: Some(tool), ..spec.clone() });
    let entries = tools.into_iter().map(entry).collect();
    (spec.idempotent, spec.input_schema, spec.output_schema) = (Some(true), None, None);
    Ok(entries)
}

/// If the tool `name` is a tool of an MCP server, returns the name of that server's entry.
fn server_of<'a>(name: &'a str, tool: &ToolEntry) -> Option<&'a str> {
    tool.mcp.as_ref()?;
    declaring_entry(name, tool.export.as_deref()?)
}

fn expand_flow(
    name: &str,
    spec: &mut FlowSpec,
    tools: &BTreeMap<String, ToolEntry>,
    has_paying_tenant: bool,
) -> Checked {
    let fits = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    if name.starts_with("loom.") {
        return Err("names that start with `loom.` are reserved".into());
    } else if spec.mcp && (name.len() > 128 || !name.chars().all(fits)) {
        return Err("the name of an MCP tool is up to 128 letters, digits, `_`, `-` and `.`".into());
    }
    // To list a server is to list its tools, and whoever may call one may ask for its description.
    let mut implied = Vec::new();
    for (tool, server) in tools.iter().filter_map(|(name, tool)| Some((name, server_of(name, tool)?))) {
        let lists = |name: &str| spec.tools.iter().any(|listed| listed == name);
        implied.extend(
            lists(server).then(|| tool.clone()).into_iter().chain(lists(tool).then(|| server.into())),
        );
    }
    if let Some(agent) = &spec.agent {
        check_agent(agent, spec, &implied, tools)?;
        let export = if agent.conversation { "loom.conversation" } else { "loom.declared-agent" };
        implied.extend(agent.models.iter().cloned());
        (spec.module, spec.export) = (AGENTS_MODULE.into(), Some(export.into()));
    }
    implied.extend((spec.agent.is_some() || spec.children.iter().any(|it| it == AGENT)).then(|| MENU.into()));
    check_sql(spec, tools)?;
    implied.extend((!spec.sql.is_empty()).then(|| SQL.into()));
    for tool in implied {
        spec.tools.extend((!spec.tools.contains(&tool)).then_some(tool));
    }

    let limits = [spec.budget, spec.total_budget].into_iter().flatten().map(|budget| budget.cost_usd);
    let limits_cost =
        limits.chain(spec.agent.as_ref().map(|agent| agent.max_cost_usd)).any(|most| most.is_some());
    let is_free = |name: &&String| {
        tools.get(*name).and_then(|it| it.model.as_ref()).is_some_and(|it| it.price.is_none())
    };
    match spec.tools.iter().find(is_free).filter(|_| limits_cost || has_paying_tenant) {
        Some(name) => Err(format!(
            "no limit on cost could stop `{name}`; give its `model` a price for a million tokens, as in \
             `price = {{ input = 3, output = 15 }}`"
        )),
        None => Ok(()),
    }
}

/// A flow gets only the statements that its `sql` names.
fn check_sql(flow: &FlowSpec, tools: &BTreeMap<String, ToolEntry>) -> Checked {
    let connections = tools.get(SQL).into_iter().flat_map(|tool| &tool.connections);
    let statements: Vec<_> = connections
        .flat_map(|(name, it)| it.statements.keys().map(move |statement| (name, statement)))
        .collect();
    let names: Vec<_> = statements.iter().map(|(name, statement)| format!("{name}.{statement}")).collect();
    if flow.sql.is_empty() && !names.is_empty() && flow.tools.iter().any(|tool| tool == SQL) {
        return Err(format!(
            "it lists `loom.sql`, so say what it may run, as in `sql = [{:?}]`, or `sql = [{:?}]` for a whole \
             connection",
            names[0], statements[0].0
        ));
    }
    let is_unknown =
        |granted: &&String| !statements.iter().any(|(name, statement)| grants_sql(granted, name, statement));
    match flow.sql.iter().find(is_unknown) {
        Some(granted) => Err(format!(
            "`sql` has `{granted}`, which is no connection or statement of `loom.sql`; {}",
            suggest(granted, names)
        )),
        None => Ok(()),
    }
}

fn check_agent(
    agent: &AgentSpec,
    flow: &FlowSpec,
    implied: &[String],
    tools: &BTreeMap<String, ToolEntry>,
) -> Checked {
    let models = || tools.iter().filter(|(_, tool)| tool.model.is_some()).map(|(name, _)| name);
    let granted = || flow.tools.iter().chain(implied);
    if !flow.module.is_empty() || flow.export.is_some() || !flow.children.is_empty() {
        Err("an agent takes no `module`, `export` or `children`".into())
    } else if agent.conversation && flow.mcp {
        Err("a conversation has no result to give an MCP client; declare a second agent without `conversation`".into())
    } else if agent.models.is_empty() {
        Err("`agent.models` is empty; name a tool that has a `model`".into())
    } else if let Some(name) = agent.models.iter().find(|name| !models().any(|it| it == *name)) {
        Err(format!(
            "`agent.models` has `{name}`, which is no tool with a `model`; {}",
            suggest(name, models())
        ))
    } else if let Some(name) = agent.approve.iter().find(|name| !granted().any(|it| it == *name)) {
        Err(format!(
            "`agent.approve` has `{name}`, which is not in its `tools`; {}",
            suggest(name, granted())
        ))
    } else {
        Ok(())
    }
}
