//! One attempt.

use std::{collections::HashMap, pin::pin, sync::Arc};

use futures_util::TryStreamExt;
use loom_engine::{Report, ToolCall};
use loom_journal::{Failure, FailureKind, Json, code, excerpt};
use loom_store::Fault;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio_postgres::{
    Client, Error,
    error::{Severity, SqlState},
};

use crate::{Pool, param::Param};

const TABLE: &str = "CREATE TABLE IF NOT EXISTS loom_steps (key text PRIMARY KEY, output text, at timestamptz NOT NULL DEFAULT now())";
/// The SQLSTATEs that may pass: a lost connection, a conflict, a want of resources, a shutdown, a lock
/// that is taken, and a session that was idle for too long.
const TRANSIENT: [&str; 6] = ["08", "40", "53", "57", "55P03", "25P03"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input<'a> {
    connection: Option<String>,
    #[serde(borrow)]
    statements: Vec<Statement<'a>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Statement<'a> {
    name: String,
    #[serde(borrow, default)]
    params: Vec<&'a RawValue>,
}

type Ended<T> = Result<T, Report>;

fn refused(code: &str, message: String) -> Report {
    Report::BrokeOff(Failure::permanent(code, message))
}

fn failure(error: Error) -> Failure {
    let state = error.code().map(|state| state.code().to_owned());
    let may_pass = state
        .as_ref()
        .map_or(error.is_closed() || is_io(&error), |state| TRANSIENT.iter().any(|it| state.starts_with(it)));
    let code = state
        .map_or(if may_pass { code::NETWORK } else { code::INVALID }.into(), |state| format!("sql.{state}"));
    Failure::new(
        if may_pass { FailureKind::Transient } else { FailureKind::Permanent },
        &code,
        Fault::from(error).0,
    )
}

fn is_io(error: &Error) -> bool {
    std::error::Error::source(error).is_some_and(|cause| cause.is::<std::io::Error>())
}

/// Before the key is taken, a failure says nothing of earlier attempts.
fn early(error: Error) -> Report {
    Report::BrokeOff(failure(error))
}

fn late(error: Error) -> Report {
    Report::Failed(failure(error))
}

pub(crate) async fn run(pools: &HashMap<String, Arc<Pool>>, call: &ToolCall) -> Ended<Report> {
    let Input { connection, statements } = serde_json::from_str(call.input.text())
        .map_err(|error| refused(code::INVALID, format!("the step's input is not right: {error}")))?;
    let all = &call.spec.connections;
    let found =
        connection.map_or(all.first_key_value().filter(|_| all.len() == 1), |name| all.get_key_value(&name));
    let choose = || format!("`connection` must be one of {:?}", Vec::from_iter(all.keys()));
    let (name, spec) = found.ok_or_else(|| refused(code::DENIED, choose()))?;
    let declared = |it: &Statement<'_>| {
        let undeclared = || {
            format!(
                "the connection `{name}` has no statement {:?}; add it to its `statements` in loom.toml",
                excerpt(&it.name)
            )
        };
        spec.statements.get(&it.name).ok_or_else(|| refused(code::DENIED, undeclared()))
    };
    let texts = statements.iter().map(declared).collect::<Ended<Vec<_>>>()?;

    let pool = &pools[name];
    let _room = pool.room.acquire().await;
    let idle = std::iter::from_fn(|| pool.idle.lock().pop()).find(|client| !client.is_closed());
    let unreached = |Fault(why)| {
        Report::BrokeOff(Failure::new(
            FailureKind::Transient,
            code::NETWORK,
            format!("cannot connect to `{name}`: {why}"),
        ))
    };
    // Unless it is put back, it is closed, which rolls back.
    let client = match idle {
        Some(client) => client,
        None => pool.url.connect().await.map_err(unreached)?,
    };
    let (key, is_writing) = (call.idempotency_key.to_string(), !spec.read_only);
    let output = match begin(&client, call, is_writing.then_some(&key)).await? {
        Some(earlier) => earlier,
        None => {
            let mut output = String::from("[");
            for (statement, sql) in statements.iter().zip(texts) {
                perform(&client, call, sql, statement, &mut output).await?;
            }
            output.trim_end_matches(',').to_owned() + "]"
        }
    };
    let output = Json::parse(&output)
        .map_err(|error| refused(code::INVALID, format!("the step's output is not JSON: {error}")))?;
    // Now, as it must not be refused after the commit.
    call.check_output(&output).map_err(Report::BrokeOff)?;
    if is_writing {
        let sql = "UPDATE loom_steps SET output = $2 WHERE key = $1 AND output IS NULL";
        client.execute(sql, &[&key, &call.seal(output.text().into())]).await.map_err(late)?;
        call.cleared().await;
        call.asking();
    }
    let committed = client.batch_execute("COMMIT").await;
    // An error that ends the session may have come after the commit.
    let is_refusal =
        |error: &Error| error.as_db_error().is_some_and(|it| it.parsed_severity() == Some(Severity::Error));
    if is_writing && committed.as_ref().err().is_none_or(is_refusal) {
        call.answered();
    }
    committed.map_err(late)?;
    pool.idle.lock().push(client);
    Ok(Report::Output(output))
}

/// Begins the transaction and takes `key`. Returns the output of the attempt that has it, if one does.
async fn begin(client: &Client, call: &ToolCall, key: Option<&String>) -> Ended<Option<String>> {
    // So that the database does not hold the key for a node that has given up, or stalled.
    let limit = call.spec.timeout.unwrap_or(call.limits.attempt).0.clamp(1, i32::MAX as u64);
    let begin = format!(
        "BEGIN {}; SET LOCAL statement_timeout = {limit}; SET LOCAL idle_in_transaction_session_timeout = '10s'",
        if key.is_some() { "" } else { "READ ONLY" }
    );
    client.batch_execute(&begin).await.map_err(early)?;
    let Some(key) = key else { return Ok(None) };
    let take = async || {
        client.execute("INSERT INTO loom_steps (key) VALUES ($1) ON CONFLICT DO NOTHING", &[key]).await
    };
    let taken = match take().await {
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
            let create =
                format!("ROLLBACK; BEGIN; SELECT pg_advisory_xact_lock(7700, 1); {TABLE}; COMMIT; {begin}");
            client.batch_execute(&create).await.map_err(early)?;
            take().await
        }
        taken => taken,
    };
    if taken.map_err(early)? == 1 {
        return Ok(None);
    }
    let row =
        client.query_one("SELECT output FROM loom_steps WHERE key = $1", &[key]).await.map_err(early)?;
    let output = row.try_get::<_, String>(0).ok().and_then(|output| call.open(output));
    let lost = || {
        Failure::new(
            FailureKind::Unknown,
            code::INVALID,
            "an earlier attempt was committed, and its row of `loom_steps` is damaged",
        )
    };
    output.map(Some).ok_or_else(|| Report::Unusable(lost()))
}

/// Runs one statement, and adds its result and a comma to `output`.
async fn perform(
    client: &Client,
    call: &ToolCall,
    sql: &str,
    statement: &Statement<'_>,
    output: &mut String,
) -> Ended<()> {
    let named = |error| {
        let failure = failure(error);
        Report::Failed(Failure {
            message: format!("the statement `{}` failed: {}", statement.name, failure.message),
            ..failure
        })
    };
    let mut prepared = client.prepare(sql).await.map_err(named)?;
    if let (wanted, given) = (prepared.params().len(), statement.params.len())
        && wanted != given
    {
        return Err(refused(
            code::INVALID,
            format!("the statement `{}` takes {wanted} parameters, not {given}", statement.name),
        ));
    }
    if !prepared.columns().is_empty() {
        // The database knows how to write each of its types as JSON.
        let inner = sql.trim_end().trim_end_matches(';');
        let outer = format!("WITH loom_rows AS ({inner}\n) SELECT to_json(loom_rows.*)::text FROM loom_rows");
        prepared = client.prepare(&outer).await.map_err(named)?;
    }
    let params = Vec::from_iter(statement.params.iter().map(|value| Param(value)));
    let mut rows = pin!(client.query_raw(&prepared, params).await.map_err(named)?);
    output.push_str("{\"rows\":[");
    while let Some(row) = rows.try_next().await.map_err(named)? {
        output.extend([row.try_get(0).map_err(named)?, ","]);
        call.limits
            .check_bytes("the step's output", output.len() as u64)
            .map_err(|why| refused(code::LIMIT, why))?;
    }
    output.truncate(output.trim_end_matches(',').len());
    output.push_str(&format!("],\"count\":{}}},", rows.rows_affected().unwrap_or(0)));
    Ok(())
}
