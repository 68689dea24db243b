//! Checking a flow's `sql` against the statements that `loom.sql` declares.

use super::Tools;
use crate::{FlowSpec, SQL, suggest, tool::grants_sql};

/// The name of a declared statement.
struct StatementName<'a> {
    connection: &'a str,
    statement: &'a str,
}

impl StatementName<'_> {
    /// The name as a flow's `sql` writes it.
    fn qualified(&self) -> String {
        format!("{}.{}", self.connection, self.statement)
    }
}

/// A flow may run only the statements that its `sql` names. So a flow that lists `loom.sql` must have an `sql`,
/// and each item of that must cover some statement.
pub(super) fn check_grants(flow: &FlowSpec, tools: &Tools) -> Result<(), String> {
    let declared = declared_statements(tools);
    if flow.sql.is_empty()
        && flow.lists_tool(SQL)
        && let Some(example) = declared.first()
    {
        return Err(format!(
            "the flow lists `loom.sql`, so say what it may run, as in `sql = [{:?}]`, or `sql = [{:?}]` for a \
             whole connection",
            example.qualified(),
            example.connection
        ));
    }
    for granted in &flow.sql {
        if !declared.iter().any(|name| grants_sql(granted, name.connection, name.statement)) {
            let hint = suggest(granted, declared.iter().map(StatementName::qualified));
            return Err(format!(
                "`sql` has `{granted}`, which is not a connection or a statement of `loom.sql`; {hint}"
            ));
        }
    }
    Ok(())
}

fn declared_statements(tools: &Tools) -> Vec<StatementName<'_>> {
    let Some(entry) = tools.get(SQL) else { return Vec::new() };
    let mut names = Vec::new();
    for (connection, spec) in &entry.connections {
        for statement in spec.statements.keys() {
            names.push(StatementName { connection, statement });
        }
    }
    names
}
