//! One attempt.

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
    failures::{Ended, failure, late, note_failover, refused},
    once::{Began, begin},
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Statement<'a> {
    name: String,
    #[serde(borrow, default)]
    params: Vec<&'a RawValue>,
}

pub(crate) async fn run(pools: &HashMap<String, Arc<Pool>>, call: &ToolCall) -> Ended<Report> {
    let Input { connection, statements } = crate::input::parse(&call.input).map_err(Report::Interrupted)?;
    let all = super::connections(&call.spec);
    let found =
        connection.map_or(all.first_key_value().filter(|_| all.len() == 1), |name| all.get_key_value(&name));
    let choose = || format!("`connection` must be one of {:?}", Vec::from_iter(all.keys()));
    let (name, spec) = found.ok_or_else(|| refused(code::DENIED, choose()))?;
    let declared = |it: &Statement<'_>| {
        let undeclared = || {
            format!(
                "the connection `{name}` has no statement {:?} that this flow may run; in loom.toml, add it to the \
                 connection's `statements` and to the flow's `sql`",
                excerpt(&it.name)
            )
        };
        spec.statements.get(&it.name).ok_or_else(|| refused(code::DENIED, undeclared()))
    };
    let texts = statements.iter().map(declared).collect::<Ended<Vec<_>>>()?;

    let pool = &pools[name];
    let _room = pool.room.acquire().await;
    // Unless it is put back, it is closed, which rolls back.
    let lent = pool.take(call).await.map_err(|why| {
        let message = format!("cannot connect to `{name}`: {why}");
        Report::Interrupted(Failure::new(FailureKind::Transient, code::NETWORK, message))
    })?;
    let may_write = !spec.read_only;
    match transact(&lent.client, call, may_write, statements.iter().zip(texts).collect()).await {
        Ok(output) => {
            pool.put_back(lent).await;
            Ok(Report::Output(output))
        }
        Err(mut report) => {
            if note_failover(&mut report, may_write) {
                pool.retire_all();
            }
            Err(report)
        }
    }
}

/// Runs `statements`, each with its text, as one transaction.
async fn transact(
    client: &Client,
    call: &ToolCall,
    may_write: bool,
    statements: Vec<(&Statement<'_>, &String)>,
) -> Ended<Json> {
    let key = call.idempotency_key.to_string();
    let began = begin(client, call, may_write.then_some(&key)).await?;
    let output = match &began {
        Began::Repeat(output) => output.clone(),
        _ => {
            let mut output = String::from("[");
            for (statement, sql) in statements {
                perform(client, call, sql, statement, &mut output).await?;
            }
            output.trim_end_matches(',').to_owned() + "]"
        }
    };
    let output = Json::parse(&output)
        .map_err(|error| refused(code::INVALID, format!("the step's output is not JSON: {error}")))?;
    // Now, as it must not be refused after the commit.
    call.check_output(&output).map_err(Report::Interrupted)?;
    let is_writing = matches!(began, Began::Writing(_));
    if let Began::Writing(taken) = began {
        taken.record(client, &key, &call.seal(output.text().into())).await?;
        call.wait_for_lease().await;
        call.begin_request();
    }
    let committed = client.batch_execute("COMMIT").await;
    // An error that ends the session may have come after the commit.
    let is_refusal =
        |error: &Error| error.as_db_error().is_some_and(|it| it.parsed_severity() == Some(Severity::Error));
    if is_writing && committed.as_ref().err().is_none_or(is_refusal) {
        call.end_request();
    }
    committed.map_err(late)?;
    Ok(output)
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
    let mut names = HashSet::new();
    if let Some(twice) =
        prepared.columns().iter().map(|column| column.name()).find(|name| !names.insert(*name))
    {
        return Err(refused(
            code::INVALID,
            format!("the statement `{}` has two columns named {twice:?}; rename one with AS", statement.name),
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
        output.extend([if row.is_empty() { "{}" } else { row.get(0) }, ","]);
        call.limits
            .check_bytes("the step's output", output.len() as u64)
            .map_err(|why| refused(code::LIMIT, why))?;
    }
    output.truncate(output.trim_end_matches(',').len());
    output.push_str(&format!("],\"count\":{}}},", rows.rows_affected().unwrap_or(0)));
    Ok(())
}
