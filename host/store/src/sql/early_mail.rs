//! Keeps [`EarlyMail`] until its recipient exists.

use loom_journal::{FrameNo, Millis};

use super::{db::Db, values::params};
use crate::traits::{DueEarlyMail, EarlyMail, Recipient, Result};

/// A page has few rows, because each body may be as large as a webhook's request.
const PAGE_ROWS: usize = 32;

/// Records the correlation key of a question that is about to be closed, if the question has one.
pub(super) fn record_closed_key(db: &dyn Db, execution: i64, frame: FrameNo) -> Result<()> {
    let sql = "INSERT INTO closed_keys SELECT alias, tenant, key FROM questions CROSS JOIN executions
        WHERE execution = ?1 AND frame = ?2 AND alias IS NOT NULL AND key = execution ON CONFLICT DO NOTHING";
    db.run(sql, params![execution, frame])
}

pub(crate) fn keep(db: &dyn Db, mail: &EarlyMail) -> Result<bool> {
    let (tenant, correlation_key, execution) = match &mail.recipient {
        Recipient::Gate { tenant, correlation_key } => (tenant.as_deref(), Some(correlation_key), None),
        Recipient::Execution(id) => (id.tenant(), None, Some(id)),
    };
    let tenant = tenant.unwrap_or_default();
    let sql = "SELECT 1 FROM closed_keys WHERE alias = ?1 AND tenant = ?2";
    if db.exists(sql, params![correlation_key, tenant])? {
        return Ok(false);
    }
    let sql = "INSERT INTO early_mail VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO NOTHING";
    db.run(sql, params![mail.id, tenant, correlation_key, execution, mail.at, mail.expires_at, mail.body])?;
    Ok(true)
}

/// Of several answers to one correlation key, only the oldest is due. That answer closes the gate, and
/// the others are then too late.
pub(crate) fn list_due(db: &dyn Db, now: Millis, skip: usize) -> Result<Vec<DueEarlyMail>> {
    const IS_TOO_LATE: &str = "(expires_at <= ?1 OR EXISTS (SELECT 1 FROM closed_keys
        WHERE closed_keys.alias = early.alias AND closed_keys.tenant = early.tenant))";
    const HAS_EXECUTION: &str = "EXISTS (SELECT 1 FROM executions WHERE executions.id = early.execution)";
    const HAS_GATE: &str =
        "EXISTS (SELECT 1 FROM questions CROSS JOIN executions WHERE key = questions.execution
        AND questions.alias = early.alias AND executions.tenant = early.tenant AND reply IS NULL)";
    const HAS_OLDER: &str = "EXISTS (SELECT 1 FROM early_mail AS older WHERE older.alias = early.alias
        AND older.tenant = early.tenant AND (older.at, older.id) < (early.at, early.id))";

    let sql = format!(
        "SELECT id, body, {IS_TOO_LATE} FROM early_mail AS early
         WHERE {IS_TOO_LATE} OR {HAS_EXECUTION} OR ({HAS_GATE} AND NOT {HAS_OLDER})
         ORDER BY at, id LIMIT ?2 OFFSET ?3"
    );
    db.all_undamaged(&sql, params![now, PAGE_ROWS, skip], |row| {
        let is_too_late: bool = row.get(2)?;
        // Mail with a damaged body is dropped like expired mail, so it hides no other row.
        let body = if is_too_late { None } else { row.get(1).ok() };
        Ok(DueEarlyMail { id: row.get(0)?, body })
    })
}

pub(crate) fn delete(db: &dyn Db, id: &str) -> Result<()> {
    db.run("DELETE FROM early_mail WHERE id = ?1", params![id])
}
