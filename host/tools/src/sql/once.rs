//! The table of idempotency keys.

use loom_engine::attempt::{Report, ToolCall};
use loom_journal::{Failure, FailureKind, code};
use tokio_postgres::{Client, error::SqlState};

use super::failures::{Ended, early, late, refused};

const TABLE: &str = "CREATE TABLE IF NOT EXISTS loom_steps (key text PRIMARY KEY, output text, at timestamptz NOT NULL DEFAULT now())";

/// How a transaction has begun.
pub(crate) enum Began {
    Reading,
    Writing(Taken),
    /// An earlier attempt was committed, with this output.
    Repeat(String),
}

/// Where a key was put, and by whom. The step's statements may change the search path and the role.
pub(crate) struct Taken {
    table: String,
    role: String,
}

/// So that a stalled node does not hold a key for long. The clock runs while `bytes` are being sent.
fn patience(bytes: usize) -> String {
    format!("SET LOCAL idle_in_transaction_session_timeout = {}", 10_000 + bytes / 100)
}

/// Begins the transaction, and takes `key` if there is one.
pub(crate) async fn begin(client: &Client, call: &ToolCall, key: Option<&String>) -> Ended<Began> {
    let limit = call.spec.policy.timeout.unwrap_or(call.limits.attempt).0.clamp(1, i32::MAX as u64);
    let (mode, patience) = (if key.is_some() { "" } else { "READ ONLY" }, patience(call.input.text().len()));
    let begin = format!("BEGIN {mode}; SET LOCAL statement_timeout = {limit}; {patience}");
    client.batch_execute(&begin).await.map_err(early)?;
    let Some(key) = key else { return Ok(Began::Reading) };
    let sql = "INSERT INTO loom_steps (key) VALUES ($1) ON CONFLICT DO NOTHING RETURNING current_setting('role'),
        (SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = 'loom_steps'::regclass)";
    let taken = match client.query_opt(sql, &[key]).await {
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
            let create =
                format!("ROLLBACK; BEGIN; SELECT pg_advisory_xact_lock(7700, 1); {TABLE}; COMMIT; {begin}");
            client.batch_execute(&create).await.map_err(early)?;
            client.query_opt(sql, &[key]).await
        }
        taken => taken,
    };
    if let Some(row) = taken.map_err(early)? {
        return Ok(Began::Writing(Taken { role: row.get(0), table: row.get(1) }));
    }
    let row =
        client.query_one("SELECT output FROM loom_steps WHERE key = $1", &[key]).await.map_err(early)?;
    let output = row.try_get::<_, String>(0).ok().and_then(|output| call.open(output));
    let lost = "an earlier attempt was committed, and its row of `loom_steps` is damaged";
    output
        .map(Began::Repeat)
        .ok_or_else(|| Report::Unusable(Failure::new(FailureKind::Unknown, code::INVALID, lost)))
}

impl Taken {
    pub(crate) async fn record(self, client: &Client, key: &str, output: &str) -> Ended<()> {
        client.batch_execute(&patience(output.len())).await.map_err(late)?;
        let sql = "SELECT current_setting('role'), set_config('role', $1, true)";
        let theirs: String = client.query_one(sql, &[&self.role]).await.map_err(late)?.get(0);
        let update = format!("UPDATE {} SET output = $2 WHERE key = $1", self.table);
        if client.execute(&update, &[&key, &output]).await.map_err(late)? != 1 {
            return Err(refused(
                code::INVALID,
                "a statement has removed the step's own row of `loom_steps`".into(),
            ));
        }
        // For any trigger that is deferred to the commit.
        if theirs != self.role {
            client.execute(sql, &[&theirs]).await.map_err(late)?;
        }
        Ok(())
    }
}
