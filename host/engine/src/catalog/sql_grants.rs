//! The grants of `loom.sql`, which differ from those of every other tool.
//!
//! A flow gets any other tool whole. Of `loom.sql` it gets only the statements that its `sql` list names. A
//! deployment can also remove single statements, and older executions keep those as they keep removed tools.

use std::sync::Arc;

use loom_journal::payload::Start;
use loom_manifest::{
    Connections, FlowSpec, SQL, ToolKind, ToolSpec, add_granted_statements, removed_statements,
};

use super::{
    Entries, Project, Tool,
    project::{ListedTool, RemovedEntry},
};

/// The remedy that an error suggests when an execution may not call the tool.
pub(super) const HOW_TO_GRANT: &str = "name its statements in `sql`";

/// True if the tool `name` is granted by the rules in this module.
pub(super) fn applies_to(name: &str) -> bool {
    name == SQL
}

/// `loom.sql` with only the statements that the execution may run. Returns `None` if it may run none.
pub(super) fn granted_tool(project: &Project, start: &Start) -> Option<Tool> {
    // A test server has handed the tool to its mocks, which have no statements to choose from.
    if let Some(listed) = project.listed_tool(start, SQL)
        && listed.tool.spec.kind.worker().is_some()
    {
        return Some(listed.tool.clone());
    }
    let mut granted = Connections::new();
    // The first text that is added for a statement wins, so the newest texts go first.
    if let Some(ListedTool { tool, sql }) = project.listed_tool(start, SQL)
        && let Some(connections) = tool.spec.kind.connections()
    {
        add_granted_statements(&mut granted, connections, sql);
    }
    for removed in project.removed.statements.iter().rev() {
        if let Some(sql) = removed.grant_for(start) {
            add_granted_statements(&mut granted, &removed.entry, sql);
        }
    }
    if granted.is_empty() {
        return None;
    }
    let tool = project.tool(SQL)?;
    let spec = ToolSpec { kind: ToolKind::Sql(granted), ..ToolSpec::clone(&tool.spec) };
    Some(Tool { spec: Arc::new(spec), ..tool.clone() })
}

/// The statements that `project` loses when the deployment `version` replaces its entries with `new`.
///
/// If `new` has no `loom.sql` at all, this returns `None`, because the project then keeps the whole tool.
pub(super) fn statements_missing_from(
    project: &Project,
    new: &Entries,
    version: u64,
) -> Option<RemovedEntry<Connections>> {
    let missing = removed_statements(connections(&project.entries)?, connections(new)?);
    if missing.is_empty() {
        return None;
    }
    Some(project.record_removal(SQL, missing, version, |spec| &spec.tools))
}

/// Fills in the `sql` list of a flow of format 1. There, a flow that listed `loom.sql` got every connection.
pub(super) fn grant_as_format_1_did(spec: &mut Arc<FlowSpec>, all: &Entries) {
    if spec.tools.iter().any(|tool| tool == SQL)
        && let Some(connections) = connections(all)
    {
        Arc::make_mut(spec).sql = connections.keys().cloned().collect();
    }
}

fn connections(entries: &Entries) -> Option<&Connections> {
    entries.tools.get(SQL)?.spec.kind.connections()
}
