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

use loom_engine::{Runner, manifest::ToolSpec};
use loom_store::Url;
use parking_lot::Mutex;
use pool::Pool;

/// These would end the step's transaction early, or give what is not rows of a query.
const FORBIDDEN: [&str; 11] =
    ["abort", "begin", "commit", "copy", "end", "explain", "fetch", "prepare", "rollback", "show", "start"];

/// A node's connections, by URL.
#[derive(Default)]
pub struct Databases(Mutex<HashMap<String, Arc<Pool>>>);

/// Checks the connections of a tool's entry.
pub fn check(spec: &ToolSpec) -> Result<(), String> {
    for (name, sql) in spec.connections.values().flat_map(|connection| &connection.statements) {
        let word: String = sql.trim_start().chars().take_while(char::is_ascii_alphabetic).collect();
        if word.is_empty() {
            return Err(format!("the statement `{name}` must begin with its keyword, such as SELECT"));
        } else if FORBIDDEN.contains(&&*word.to_ascii_lowercase()) {
            return Err(format!(
                "the statement `{name}` may not be a {word}, as each step is one transaction of queries and changes"
            ));
        }
    }
    Ok(())
}

impl Databases {
    /// Readies the tool. `secret` gives a secret's value, and an error says what this host lacks.
    pub fn runner(
        &self,
        spec: &ToolSpec,
        secret: impl Fn(&str) -> Result<String, String>,
    ) -> Result<Runner, String> {
        let mut pools = HashMap::new();
        for (name, connection) in &spec.connections {
            let (text, mut all) = (secret(&connection.secret)?, self.0.lock());
            if !all.contains_key(&text) {
                let url = Url::parse(&text)
                    .map_err(|why| format!("the secret {} is of no use: {why}", connection.secret))?;
                all.insert(text.clone(), Arc::new(Pool::new(url)));
            }
            pools.insert(name.clone(), all[&text].clone());
        }
        Ok(Box::new(move |call| {
            Box::pin(async move { transaction::run(&pools, &call).await.unwrap_or_else(|report| report) })
        }))
    }
}
