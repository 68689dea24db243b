//! `loom.sql`: statements that the manifest declares, run as one transaction for each step.
//!
//! A transaction that may write begins by inserting the step's idempotency key in a table of that
//! same database, and stores its output there. So a repeated attempt waits for the earlier one, and
//! then either finds its output or knows that it did nothing.

mod failures;
mod once;
mod param;
mod pool;
mod transaction;

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use loom_egress::secrets;
use loom_engine::{
    attempt::Runner,
    tools::{Provider, ToolDescription, ToolProvider},
};
use loom_journal::Json;
use loom_manifest::{Connections, ToolKind, ToolSpec};
use loom_store::DatabaseUrl;
use parking_lot::Mutex;
use pool::Pool;
use serde_json::json;

use crate::input::{any_schema, string_schema};

/// These would end the step's transaction early, or give what is not rows of a query.
const FORBIDDEN: [&str; 11] =
    ["abort", "begin", "commit", "copy", "end", "explain", "fetch", "prepare", "rollback", "show", "start"];

#[derive(Default)]
pub(crate) struct SqlTool {
    /// The node's connections, by URL.
    pools: Mutex<HashMap<String, Arc<Pool>>>,
}

fn connections(spec: &ToolSpec) -> &Connections {
    spec.kind.connections().expect("this provider handles only `loom.sql`")
}

fn check_statement(name: &str, sql: &str) -> Result<(), String> {
    let word: String = sql.trim_start().chars().take_while(char::is_ascii_alphabetic).collect();
    if word.is_empty() {
        return Err(format!("the statement `{name}` must begin with its keyword, such as SELECT"));
    }
    if FORBIDDEN.contains(&&*word.to_ascii_lowercase()) {
        return Err(format!(
            "the statement `{name}` may not be a {word}, as each step is one transaction of queries and changes"
        ));
    }
    Ok(())
}

impl Provider for SqlTool {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::Sql(_))
    }

    fn check(&self, spec: &ToolSpec) -> Result<(), String> {
        for (name, sql) in connections(spec).values().flat_map(|connection| &connection.statements) {
            check_statement(name, sql)?;
        }
        connections(spec).values().try_for_each(|connection| secrets::check_name(&connection.secret))
    }

    fn describe(&self, spec: &ToolSpec) -> Option<ToolDescription> {
        let statements = connections(spec).iter().map(|(name, connection)| (name, &connection.statements));
        let text = format!(
            "Runs statements by name, in one transaction. Each connection has only these: {}",
            Json::of(&Vec::from_iter(statements)).text()
        );
        let statement = json!({
            "type": "object",
            "required": ["name"],
            "properties": {"name": string_schema(), "params": {"type": "array", "items": any_schema()}},
        });
        let properties =
            json!({"connection": string_schema(), "statements": {"type": "array", "items": statement}});
        Some(ToolDescription::new(text, &["statements"], properties))
    }
}

impl SqlTool {
    /// The pool for the database whose URL is in the secret `name`.
    fn pool(&self, name: &str) -> Result<Arc<Pool>, String> {
        let text = secrets::read(name)?;
        let mut pools = self.pools.lock();
        if let Some(pool) = pools.get(&text) {
            return Ok(pool.clone());
        }
        let url =
            DatabaseUrl::parse(&text).map_err(|why| format!("the secret {name} is of no use: {why}"))?;
        Ok(pools.entry(text).or_insert(Arc::new(Pool::new(url))).clone())
    }
}

#[async_trait]
impl ToolProvider for SqlTool {
    async fn prepare(&self, spec: &Arc<ToolSpec>) -> Result<Runner, String> {
        let mut pools = HashMap::new();
        for (name, connection) in connections(spec) {
            pools.insert(name.clone(), self.pool(&connection.secret)?);
        }
        Ok(Box::new(move |call| {
            Box::pin(async move { transaction::run(&pools, &call).await.unwrap_or_else(|report| report) })
        }))
    }
}
