//! Which tools an execution may call, and which flows it may spawn. It finds both only in its own project.
//!
//! A flow's entry lists its tools and its children. A parent can restrict a child further by giving it
//! `grants`, which names the only tools that the child and its descendants may call.

use loom_journal::{Failure, Millis, State, code, payload::Start};
use loom_manifest::{AGENT, MENU, ToolSpec, suggest};

use super::{Catalog, Flow, Project, Tool, sql_grants};
use crate::{
    clock::after,
    guest::{LoadedModule, Role},
};

impl Catalog {
    /// The deadline of an execution that is revived or forked at `now`: the flow's `deadline`, counted from then.
    /// An execution that started with no deadline does not get one.
    pub fn renewed_deadline(&self, start: &Start, now: Millis) -> Option<Millis> {
        start.deadline?;
        Some(after(now, self.spec(start)?.deadline?.0))
    }

    /// The tool `name`, if the execution may call it.
    ///
    /// An execution of a bare file has no entry, and may call the tools that its module exports. Pass that
    /// module as `own_module`. For any other execution, pass `None`.
    pub fn tool(
        &self,
        start: &Start,
        own_module: Option<&LoadedModule>,
        name: &str,
    ) -> Result<Tool, Failure> {
        let project = self.project(start);
        if let Some(grants) = &start.grants
            && !grants_allow_call(project, grants, name)
        {
            return Err(denied(format!(
                "the tool `{name}` is not in the `grants` that this child was given"
            )));
        }
        if let Some(module) = own_module {
            return tool_of_bare_file(module, name);
        }
        if let Some(tool) = project.and_then(|project| granted_tool(project, start, name)) {
            return Ok(tool);
        }
        let entry = start.entry.as_deref().unwrap_or_default();
        let remedy =
            if sql_grants::applies_to(name) { sql_grants::HOW_TO_GRANT } else { "add it to `tools`" };
        Err(denied(format!("the tool `{name}` is not allowed; {remedy} under [flows.{entry}] in loom.toml")))
    }

    /// The `grants` of a new child: the tools that were `requested` for it, and that its parent has too.
    /// `None` means no restriction, both in `requested` and in the result.
    pub(crate) fn narrow_grants(&self, parent: &Start, requested: Option<&[String]>) -> Option<Vec<String>> {
        let Some(inherited) = &parent.grants else { return requested.map(Vec::from) };
        let Some(requested) = requested else { return Some(inherited.clone()) };
        let project = self.project(parent);
        let mut grants = Vec::new();
        for tool in inherited {
            if grants_cover(project, requested, tool) {
                grants.push(tool.clone());
            }
        }
        for tool in requested {
            if !inherited.contains(tool) && grants_cover(project, inherited, tool) {
                grants.push(tool.clone());
            }
        }
        Some(grants)
    }

    /// The flow `name`, if the execution `parent` may spawn it. `own_module` is the module that `parent` runs.
    ///
    /// A parent may spawn the flows that its entry lists in `children`, and any flow of its own component.
    pub(crate) fn child(
        &self,
        parent: &State,
        own_module: &LoadedModule,
        name: &str,
    ) -> Result<Flow, Failure> {
        let start = &parent.start;
        let project = self.project(start);
        let parent_flow = self.governing_flow(start);
        let is_listed = project.is_some_and(|project| project.lists_child(start, name));

        if name == AGENT
            && is_listed
            && let Some(agent) = project.and_then(|project| project.entries.agent.as_ref())
        {
            return Ok(Flow { entry: parent_flow.and_then(|flow| flow.entry.clone()), ..agent.clone() });
        }

        let mut sibling = None;
        if let Some(declared) = project.and_then(|project| project.flow_visible_to(start, name)) {
            // Either flow's `siblings` is enough, because the list of a removed flow is no longer updated.
            let is_sibling = parent_flow.is_some_and(|flow| has_sibling(flow, name))
                || start.entry.as_deref().is_some_and(|entry| has_sibling(declared, entry));
            if is_sibling {
                sibling = Some(declared);
            } else if is_listed {
                return Ok(declared.clone());
            }
        }

        // The child comes from the parent's component. Unless it has an entry, it runs under the parent's.
        let export_name = sibling.map_or(name, |flow| &flow.export);
        let Some(export) = own_module.export(Role::Flow, export_name) else {
            let remedy = match &start.entry {
                Some(entry) => format!("add it to `children` under [flows.{entry}] in loom.toml"),
                None => suggest(name, own_module.names(Role::Flow)),
            };
            return Err(denied(format!("the flow `{name}` is not in this component; {remedy}")));
        };
        Ok(Flow {
            module: self.next_module(parent),
            export: export_name.into(),
            description: None,
            input_schema: export.input_schema.clone(),
            output_schema: export.output_schema.clone(),
            interface: export.interface.clone(),
            siblings: Vec::new(),
            entry: sibling.or(parent_flow).and_then(|flow| flow.entry.clone()),
        })
    }
}

/// The tool `name`, if the execution's entry grants it.
fn granted_tool(project: &Project, start: &Start, name: &str) -> Option<Tool> {
    if sql_grants::applies_to(name) {
        return sql_grants::granted_tool(project, start);
    }
    Some(project.listed_tool(start, name)?.tool.clone())
}

fn tool_of_bare_file(module: &LoadedModule, name: &str) -> Result<Tool, Failure> {
    match module.export(Role::Tool, name) {
        Some(export) => Ok(Tool::new(ToolSpec::without_entry(name), Some((&module.fingerprint, export)))),
        None => Err(denied(format!(
            "a file run with no manifest may call only the tools that it exports, and it does not export \
             `{name}`; {}",
            suggest(name, module.names(Role::Tool))
        ))),
    }
}

/// True if a child that has `grants` may call the tool `name`.
fn grants_allow_call(project: Option<&Project>, grants: &[String], name: &str) -> bool {
    // Two calls are harmless without a grant of their own. The menu lists only the tools that are granted,
    // and calling the entry that declared a granted tool only describes that entry's tools.
    name == MENU
        || grants_cover(project, grants, name)
        || grants.iter().any(|granted| declaring_entry(project, granted) == Some(name))
}

/// True if `grants` names `tool`, or the entry that declared `tool`.
fn grants_cover(project: Option<&Project>, grants: &[String], tool: &str) -> bool {
    let declaring_entry = declaring_entry(project, tool);
    grants.iter().any(|granted| granted == tool || declaring_entry == Some(granted))
}

/// The name of the entry that declared `tool`, if that is not the tool's own entry.
fn declaring_entry<'a>(project: Option<&Project>, tool: &'a str) -> Option<&'a str> {
    project?.tool(tool)?.spec.declared_by(tool)
}

fn has_sibling(flow: &Flow, name: &str) -> bool {
    flow.siblings.iter().any(|sibling| sibling == name)
}

fn denied(message: String) -> Failure {
    Failure::permanent(code::DENIED, message)
}
