//! The queries for [`EarlyMail`].

use loom_journal::Millis;

use super::{Db, params};
use crate::{EarlyMail, Recipient, Result, RipeMail};

/// A body may be as large as a webhook's request, so a page has few.
const PAGE: usize = 32;

pub(super) fn keep(db: &dyn Db, mail: &EarlyMail) -> Result<()> {
    let (tenant, alias, execution) = match &mail.recipient {
        Recipient::Gate { tenant, correlation_key } => (tenant.as_deref(), Some(&**correlation_key), None),
        Recipient::Execution(id) => (id.tenant(), None, Some(&*id.0)),
    };
    db.run(
        "INSERT INTO early_mail VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO NOTHING",
        params![mail.id, tenant.unwrap_or_default(), alias, execution, mail.at, mail.expires_at, mail.body],
    )
}

pub(super) fn ripe(db: &dyn Db, now: Millis, skip: usize) -> Result<Vec<RipeMail>> {
    let sql = "SELECT id, body, expires_at FROM early_mail AS early
        WHERE expires_at <= ?1
            OR EXISTS (SELECT 1 FROM executions WHERE executions.id = early.execution)
            OR EXISTS (SELECT 1 FROM questions CROSS JOIN executions WHERE key = questions.execution
                AND questions.alias = early.alias AND executions.tenant = early.tenant AND reply IS NULL)
        ORDER BY at, id LIMIT ?2 OFFSET ?3";
    db.all(sql, params![now, PAGE, skip], |row| {
        let has_expired = row.get::<Millis>(2)? <= now;
        // A damaged body is dropped like one that has expired, and hides no other row.
        Ok(RipeMail { id: row.get(0)?, body: row.get(1).ok().filter(|_| !has_expired) })
    })
}

pub(super) fn drop_one(db: &dyn Db, id: &str) -> Result<()> {
    db.run("DELETE FROM early_mail WHERE id = ?1", params![id])
}
