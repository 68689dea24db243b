//! `loom.sql`: statements that the manifest declares, run as one transaction for each step.
//!
//! A transaction that may write first inserts the step's idempotency key into a table of the same database, and
//! later stores the step's output there. So a second attempt waits for the first attempt's transaction to end. It
//! then either finds the first attempt's output, or knows that the first attempt changed nothing.
//!
//! A step can run only the statements that the manifest declares. This provider never touches Loom's own store.

mod failures;
mod idempotency;
mod param;
mod pool;
mod transaction;

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use loom_egress::secrets;
use loom_engine::{
    attempt::{Report, Runner},
    tools::{AttemptProvider, Provider, ToolDescription},
};
use loom_journal::Json;
use loom_manifest::{Connections, ToolKind, ToolSpec};
use loom_store::DatabaseUrl;
use parking_lot::Mutex;
use pool::Pool;
use serde_json::json;

use crate::input::{any_schema, string_schema};

/// A statement may not start with these. They would end the step's transaction early, or return something other
/// than the rows of a query.
const FORBIDDEN_KEYWORDS: [&str; 11] =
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
    let keyword: String = sql.trim_start().chars().take_while(char::is_ascii_alphabetic).collect();
    if keyword.is_empty() {
        return Err(format!("the statement `{name}` must begin with its keyword, such as SELECT"));
    }
    if FORBIDDEN_KEYWORDS.contains(&&*keyword.to_ascii_lowercase()) {
        return Err(format!(
            "the statement `{name}` may not be a {keyword}, as each step runs its queries and changes in one transaction"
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
        let url = DatabaseUrl::parse(&text)
            .map_err(|why| format!("the secret {name} is not a valid database URL: {why}"))?;
        Ok(pools.entry(text).or_insert(Arc::new(Pool::new(url))).clone())
    }
}

#[async_trait]
impl AttemptProvider for SqlTool {
    async fn prepare(&self, spec: &Arc<ToolSpec>) -> Result<Runner, String> {
        let mut pools = HashMap::new();
        for (name, connection) in connections(spec) {
            pools.insert(name.clone(), self.pool(&connection.secret)?);
        }
        Ok(Box::new(move |call| {
            Box::pin(async move {
                match transaction::run(&pools, &call).await {
                    Ok(output) => Report::Output(output),
                    Err(report) => report,
                }
            })
        }))
    }
}
