//! The connections of `loom.sql`, and which of their statements a flow is granted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The databases that `loom.sql` reaches, by name.
pub type Connections = BTreeMap<String, ConnectionSpec>;

/// `[tools."loom.sql".connections.NAME]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ConnectionSpec {
    /// The secret that holds the database's URL.
    pub secret: String,
    /// True if its transactions may only read, and so need no table of idempotency keys.
    #[serde(default)]
    pub read_only: bool,
    /// All the SQL that may run on this connection, by name.
    pub statements: BTreeMap<String, String>,
}

impl ConnectionSpec {
    /// The line about the connection `name` that `loom check` prints.
    pub(super) fn summary(&self, name: &str) -> String {
        let mode = if self.read_only { ", read-only" } else { "" };
        let statements = Vec::from_iter(self.statements.keys().map(String::as_str));
        format!("database {name} at the secret {}{mode}: {}", self.secret, statements.join(", "))
    }
}

/// True if `granted`, an item of a flow's `sql`, covers a statement of a connection.
pub(crate) fn grants_sql(granted: &str, connection: &str, statement: &str) -> bool {
    let Some(rest) = granted.strip_prefix(connection) else { return false };
    rest.is_empty() || rest.strip_prefix('.') == Some(statement)
}

/// Adds to `granted` the statements of `declared` that a flow's `sql` names. A statement that is there already stays.
pub fn add_granted_statements(granted: &mut Connections, declared: &Connections, sql: &[String]) {
    for (name, connection) in declared {
        for (statement, text) in &connection.statements {
            if sql.iter().any(|item| grants_sql(item, name, statement)) {
                let empty = || ConnectionSpec { statements: BTreeMap::new(), ..connection.clone() };
                let statements = &mut granted.entry(name.clone()).or_insert_with(empty).statements;
                statements.entry(statement.clone()).or_insert_with(|| text.clone());
            }
        }
    }
}

/// The connections of `old`, with only the statements that `new` lacks.
pub fn removed_statements(old: &Connections, new: &Connections) -> Connections {
    let mut removed = old.clone();
    removed.retain(|name, connection| {
        if let Some(current) = new.get(name) {
            connection.statements.retain(|statement, _| !current.statements.contains_key(statement));
        }
        !connection.statements.is_empty()
    });
    removed
}
