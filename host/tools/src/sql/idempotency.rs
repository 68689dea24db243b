//! The table `loom_steps`, which holds the idempotency key and the output of each step that has written.

use loom_engine::attempt::{Report, ToolCall};
use loom_journal::{Failure, FailureKind, code};
use tokio_postgres::{Client, error::SqlState};

use super::failures::{failed_after_claim, failed_before_claim, refused};

const CREATE_TABLE: &str = "CREATE TABLE IF NOT EXISTS loom_steps (key text PRIMARY KEY, output text, at timestamptz NOT NULL DEFAULT now())";
/// Returns the current role and the table's qualified name, or no row if the key is there already.
const CLAIM_KEY: &str = "INSERT INTO loom_steps (key) VALUES ($1) ON CONFLICT DO NOTHING RETURNING current_setting('role'),
        (SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = 'loom_steps'::regclass)";
/// Returns the role from before the switch.
const SWITCH_ROLE: &str = "SELECT current_setting('role'), set_config('role', $1, true)";

/// A transaction that has just begun.
pub(super) enum Transaction {
    ReadOnly,
    Writing(ClaimedKey),
    /// An earlier attempt was committed, with this output.
    AlreadyCommitted(String),
}

/// A key that this transaction has inserted. The table and the role are remembered, because the step's own
/// statements may change the search path and the role.
pub(super) struct ClaimedKey {
    key: String,
    table: String,
    role: String,
}

/// The statement that keeps a stalled node from holding a key for long. The timeout also runs while data is on its
/// way to the database, so it grows with the number of `bytes`.
fn set_idle_timeout(bytes: usize) -> String {
    format!("SET LOCAL idle_in_transaction_session_timeout = {}", 10_000 + bytes / 100)
}

/// Begins the step's transaction. If the step `may_write`, this also claims its idempotency key.
pub(super) async fn begin(client: &Client, call: &ToolCall, may_write: bool) -> Result<Transaction, Report> {
    let timeout_ms = call.spec.policy.timeout.unwrap_or(call.limits.attempt).0.clamp(1, i32::MAX as u64);
    let mode = if may_write { "" } else { "READ ONLY" };
    let idle_timeout = set_idle_timeout(call.input.text().len());
    let begin = format!("BEGIN {mode}; SET LOCAL statement_timeout = {timeout_ms}; {idle_timeout}");
    client.batch_execute(&begin).await.map_err(failed_before_claim)?;
    if !may_write {
        return Ok(Transaction::ReadOnly);
    }

    let key = call.idempotency_key.to_string();
    let inserted = match client.query_opt(CLAIM_KEY, &[&key]).await {
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
            let create = format!(
                "ROLLBACK; BEGIN; SELECT pg_advisory_xact_lock(7700, 1); {CREATE_TABLE}; COMMIT; {begin}"
            );
            client.batch_execute(&create).await.map_err(failed_before_claim)?;
            client.query_opt(CLAIM_KEY, &[&key]).await
        }
        inserted => inserted,
    };
    match inserted.map_err(failed_before_claim)? {
        Some(row) => Ok(Transaction::Writing(ClaimedKey { key, role: row.get(0), table: row.get(1) })),
        None => earlier_output(client, call, &key).await.map(Transaction::AlreadyCommitted),
    }
}

async fn earlier_output(client: &Client, call: &ToolCall, key: &str) -> Result<String, Report> {
    let select = "SELECT output FROM loom_steps WHERE key = $1";
    let row = client.query_one(select, &[&key]).await.map_err(failed_before_claim)?;
    if let Ok(stored) = row.try_get(0)
        && let Some(output) = call.open(stored)
    {
        return Ok(output);
    }
    let message = "an earlier attempt was committed, and its row of `loom_steps` is damaged";
    Err(Report::Unusable(Failure::new(FailureKind::Unknown, code::INVALID, message)))
}

impl ClaimedKey {
    /// Stores the step's output in the key's row.
    pub(super) async fn store_output(self, client: &Client, output: &str) -> Result<(), Report> {
        client.batch_execute(&set_idle_timeout(output.len())).await.map_err(failed_after_claim)?;
        let steps_role: String =
            client.query_one(SWITCH_ROLE, &[&self.role]).await.map_err(failed_after_claim)?.get(0);
        let update = format!("UPDATE {} SET output = $2 WHERE key = $1", self.table);
        if client.execute(&update, &[&self.key, &output]).await.map_err(failed_after_claim)? != 1 {
            return Err(refused(
                code::INVALID,
                "a statement has removed the step's own row of `loom_steps`".into(),
            ));
        }
        // A trigger that is deferred to the commit must run in the role that the step's statements chose.
        if steps_role != self.role {
            client.execute(SWITCH_ROLE, &[&steps_role]).await.map_err(failed_after_claim)?;
        }
        Ok(())
    }
}
