//! The queries for [`EarlyMail`].

use loom_journal::{FrameNo, Millis};

use super::{Db, params};
use crate::{EarlyMail, Recipient, Result, RipeMail};

/// A body may be as large as a webhook's request, so a page has few.
const PAGE: usize = 32;

/// Remembers the correlation key of a question that is about to be closed, if it has one.
pub(super) fn note_closed_key(db: &dyn Db, execution: i64, frame: FrameNo) -> Result<()> {
    let sql = "INSERT INTO closed_keys SELECT alias, tenant, key FROM questions CROSS JOIN executions
        WHERE execution = ?1 AND frame = ?2 AND alias IS NOT NULL AND key = execution ON CONFLICT DO NOTHING";
    db.run(sql, params![execution, frame])
}

pub(super) fn keep(db: &dyn Db, mail: &EarlyMail) -> Result<bool> {
    let (tenant, alias, execution) = match &mail.recipient {
        Recipient::Gate { tenant, correlation_key } => (tenant.as_deref(), Some(&**correlation_key), None),
        Recipient::Execution(id) => (id.tenant(), None, Some(&*id.0)),
    };
    let tenant = tenant.unwrap_or_default();
    if db.exists("SELECT 1 FROM closed_keys WHERE alias = ?1 AND tenant = ?2", params![alias, tenant])? {
        return Ok(false);
    }
    let sql = "INSERT INTO early_mail VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO NOTHING";
    db.run(sql, params![mail.id, tenant, alias, execution, mail.at, mail.expires_at, mail.body])?;
    Ok(true)
}

/// Of the answers to one key only the oldest is ripe, as the gate that it closes makes the others late.
pub(super) fn ripe(db: &dyn Db, now: Millis, skip: usize) -> Result<Vec<RipeMail>> {
    const IS_VOID: &str = "(expires_at <= ?1 OR EXISTS (SELECT 1 FROM closed_keys
        WHERE closed_keys.alias = early.alias AND closed_keys.tenant = early.tenant))";
    const HAS_EXECUTION: &str = "EXISTS (SELECT 1 FROM executions WHERE executions.id = early.execution)";
    const HAS_GATE: &str =
        "EXISTS (SELECT 1 FROM questions CROSS JOIN executions WHERE key = questions.execution
        AND questions.alias = early.alias AND executions.tenant = early.tenant AND reply IS NULL)";
    const HAS_OLDER: &str = "EXISTS (SELECT 1 FROM early_mail AS older WHERE older.alias = early.alias
        AND older.tenant = early.tenant AND (older.at, older.id) < (early.at, early.id))";

    let sql = format!(
        "SELECT id, body, {IS_VOID} FROM early_mail AS early
         WHERE {IS_VOID} OR {HAS_EXECUTION} OR ({HAS_GATE} AND NOT {HAS_OLDER})
         ORDER BY at, id LIMIT ?2 OFFSET ?3"
    );
    db.all_sound(&sql, params![now, PAGE, skip], |row| {
        let is_void: bool = row.get(2)?;
        // A damaged body is dropped like one that has expired, and hides no other row.
        Ok(RipeMail { id: row.get(0)?, body: row.get(1).ok().filter(|_| !is_void) })
    })
}

pub(super) fn drop_one(db: &dyn Db, id: &str) -> Result<()> {
    db.run("DELETE FROM early_mail WHERE id = ?1", params![id])
}
