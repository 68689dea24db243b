//! One attempt at a `loom.sql` step: it looks up the statements, runs them in a transaction, and commits.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    sync::Arc,
};

use futures_util::TryStreamExt;
use loom_engine::attempt::{Report, ToolCall};
use loom_journal::{Failure, FailureKind, Json, code, excerpt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio_postgres::{Client, Error, error::Severity};

use super::{
    failures::{detect_failover, failed_after_claim, refused, to_failure},
    idempotency::{Transaction, begin},
    param::Param,
    pool::Pool,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input<'a> {
    connection: Option<String>,
    #[serde(borrow)]
    statements: Vec<Statement<'a>>,
}

/// A statement as the step's input names it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Statement<'a> {
    name: String,
    #[serde(borrow, default)]
    params: Vec<&'a RawValue>,
}

/// A statement of the step, with the SQL that the manifest declares under its name.
struct DeclaredStatement<'a> {
    name: String,
    sql: &'a str,
    params: Vec<Param<'a>>,
}

/// Returns the step's output, or the report of how the attempt failed.
pub(super) async fn run(pools: &HashMap<String, Arc<Pool>>, call: &ToolCall) -> Result<Json, Report> {
    let input: Input<'_> = crate::input::parse(&call.input).map_err(Report::Interrupted)?;
    let connections = super::connections(&call.spec);
    let chosen = match &input.connection {
        Some(name) => connections.get_key_value(name),
        None if connections.len() == 1 => connections.first_key_value(),
        None => None,
    };
    let Some((name, settings)) = chosen else {
        let message = format!("`connection` must be one of {:?}", Vec::from_iter(connections.keys()));
        return Err(refused(code::DENIED, message));
    };
    let mut statements = Vec::new();
    for statement in input.statements {
        let Some(sql) = settings.statements.get(&statement.name) else {
            let message = format!(
                "the connection `{name}` has no statement {:?} that this flow may run; in loom.toml, add it to the \
                 connection's `statements` and to the flow's `sql`",
                excerpt(&statement.name)
            );
            return Err(refused(code::DENIED, message));
        };
        let params = statement.params.into_iter().map(Param).collect();
        statements.push(DeclaredStatement { name: statement.name, sql, params });
    }

    let pool = &pools[name];
    let _permit = pool.permits.acquire().await;
    // A connection that is not put back is closed, and the database then rolls back its transaction.
    let connection = pool.take(call).await.map_err(|why| {
        let message = format!("cannot connect to `{name}`: {why}");
        Report::Interrupted(Failure::new(FailureKind::Transient, code::NETWORK, message))
    })?;
    let may_write = !settings.read_only;
    match run_transaction(&connection.client, call, may_write, &statements).await {
        Ok(output) => {
            pool.put_back(connection).await;
            Ok(output)
        }
        Err(mut report) => {
            if detect_failover(&mut report, may_write) {
                pool.retire_all();
            }
            Err(report)
        }
    }
}

async fn run_transaction(
    client: &Client,
    call: &ToolCall,
    may_write: bool,
    statements: &[DeclaredStatement<'_>],
) -> Result<Json, Report> {
    let transaction = begin(client, call, may_write).await?;
    let output = match &transaction {
        Transaction::AlreadyCommitted(output) => output.clone(),
        Transaction::ReadOnly | Transaction::Writing(_) => {
            let mut output = String::from("[");
            for statement in statements {
                run_statement(client, call, statement, &mut output).await?;
            }
            output.trim_end_matches(',').to_owned() + "]"
        }
    };
    let output = Json::parse(&output)
        .map_err(|error| refused(code::INVALID, format!("the step's output is not JSON: {error}")))?;
    // The output is checked here, because it would be too late to refuse it after the commit.
    call.check_output(&output).map_err(Report::Interrupted)?;
    if let Transaction::Writing(key) = transaction {
        key.store_output(client, &call.seal(output.text().into())).await?;
        commit_write(client, call).await?;
    } else {
        client.batch_execute("COMMIT").await.map_err(failed_after_claim)?;
    }
    Ok(output)
}

/// Commits, and notes on the attempt whether the result of the commit is known.
async fn commit_write(client: &Client, call: &ToolCall) -> Result<(), Report> {
    call.wait_for_lease().await;
    call.begin_request();
    let result = client.batch_execute("COMMIT").await;
    let is_result_known = match &result {
        Ok(()) => true,
        // Any other error ends the session, and may have come after the commit.
        Err(error) => {
            error.as_db_error().is_some_and(|error| error.parsed_severity() == Some(Severity::Error))
        }
    };
    if is_result_known {
        call.end_request();
    }
    result.map_err(failed_after_claim)
}

/// Runs one statement, and appends its result and a comma to `output`.
async fn run_statement(
    client: &Client,
    call: &ToolCall,
    statement: &DeclaredStatement<'_>,
    output: &mut String,
) -> Result<(), Report> {
    let DeclaredStatement { name, sql, params } = statement;
    let failed = |error: Error| {
        let failure = to_failure(error);
        Report::Failed(Failure {
            message: format!("the statement `{name}` failed: {}", failure.message),
            ..failure
        })
    };
    let mut prepared = client.prepare(sql).await.map_err(failed)?;
    let expected = prepared.params().len();
    if params.len() != expected {
        let message = format!("the statement `{name}` takes {expected} parameters, not {}", params.len());
        return Err(refused(code::INVALID, message));
    }
    let mut column_names = HashSet::new();
    for column in prepared.columns() {
        if !column_names.insert(column.name()) {
            let message = format!(
                "the statement `{name}` has two columns named {:?}; rename one with AS",
                column.name()
            );
            return Err(refused(code::INVALID, message));
        }
    }
    if !prepared.columns().is_empty() {
        // The database knows how to write each of its types as JSON.
        let inner = sql.trim_end().trim_end_matches(';');
        let outer = format!("WITH loom_rows AS ({inner}\n) SELECT to_json(loom_rows.*)::text FROM loom_rows");
        prepared = client.prepare(&outer).await.map_err(failed)?;
    }
    let mut rows = pin!(client.query_raw(&prepared, params).await.map_err(failed)?);
    output.push_str("{\"rows\":[");
    while let Some(row) = rows.try_next().await.map_err(failed)? {
        output.extend([if row.is_empty() { "{}" } else { row.get(0) }, ","]);
        call.limits
            .check_bytes("the step's output", output.len() as u64)
            .map_err(|why| refused(code::LIMIT, why))?;
    }
    output.truncate(output.trim_end_matches(',').len());
    output.push_str(&format!("],\"count\":{}}},", rows.rows_affected().unwrap_or(0)));
    Ok(())
}
