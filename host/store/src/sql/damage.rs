//! Sets executions aside, and finds the executions whose rows are damaged.
//!
//! An execution that is set aside has no owner, is not due, and is listed as blocked. Its log and
//! its mail stay as they were. New mail, such as a retry, makes it due again.

use loom_journal::{ExecutionId, Millis};

use super::{
    db::Db,
    nodes::Liveness,
    queues::{self, HAS_NEWS, Withdraw},
    rows::{AFTER_ROW, ROW, read_listed_row, read_row},
    values::{Cells, params},
};
use crate::traits::{BLOCKED, NodeId, Result, Row};

/// [`list_faulty`] checks this many of the newest rows for damage.
const NEWEST_ROWS_CHECKED: usize = 50_000;

/// A row that cannot be read. Its key identifies it, because the damage may be in its id.
pub(crate) struct DamagedRow {
    key: i64,
    why: String,
}

/// See [`Scheduling::set_aside`](crate::Scheduling::set_aside).
pub(crate) fn set_aside(
    db: &dyn Db,
    liveness: &Liveness,
    id: &ExecutionId,
    node: NodeId,
    now: Millis,
    why: &str,
) -> Result<()> {
    let sql = format!(
        "SELECT key, owner, coalesce(wake_at <= ?2, false) OR {HAS_NEWS} FROM executions WHERE id = ?1 /*pg FOR UPDATE */"
    );
    let read = |row: &dyn Cells| Ok((row.get(0)?, row.get::<Option<NodeId>>(1)?, row.get::<bool>(2)?));
    let Some((key, owner, is_due)) = db.first(&sql, params![id, now], read)? else { return Ok(()) };
    let owns_or_could_claim = match owner {
        Some(owner) if owner == node => true,
        Some(owner) => is_due && !liveness.is_alive(db, owner)?,
        None => is_due,
    };
    if owns_or_could_claim { set_aside_by_key(db, key, why) } else { Ok(()) }
}

fn set_aside_by_key(db: &dyn Db, key: i64, why: &str) -> Result<()> {
    // An execution that has ended keeps its status. It is listed as blocked only if it has mail to act on.
    let sql =
        "UPDATE executions SET wake_at = NULL, held = NULL, waiting_on = ?2, reason = 'blocked', fault = ?3,
            status = CASE WHEN status IN ('pending', 'running') THEN 'suspended' ELSE status END
        WHERE key = ?1 AND status <> 'continued'
            AND (wake_at IS NOT NULL OR status NOT IN ('completed', 'failed', 'cancelled'))";
    db.run(sql, params![key, BLOCKED, why])?;
    queues::withdraw(db, key, Withdraw::AllButAdmission)?;
    db.run("UPDATE executions SET owner = NULL, fence = fence + 1 WHERE key = ?1", params![key])
}

/// Returns the rows that are due by `time`, but are too damaged for any node to find or claim.
pub(crate) fn find_due_and_damaged(db: &dyn Db, time: Millis) -> Result<Vec<DamagedRow>> {
    let sql = format!(
        "SELECT {ROW}, key, tenant FROM executions INDEXED BY executions_due WHERE wake_at <= ?1
         UNION ALL SELECT {ROW}, key, tenant FROM executions
         WHERE key IN (SELECT key >> 32 FROM tickets INDEXED BY tickets_with_news WHERE stage + 0 IN (1, 4))"
    );
    let mut damaged = Vec::new();
    db.for_each_row(&sql, params![time], &mut |cells| {
        if let Err(fault) = read_row(cells).and_then(|_| cells.get::<String>(AFTER_ROW + 1)) {
            damaged.push(DamagedRow { key: cells.get(AFTER_ROW)?, why: fault.to_string() });
        }
        Ok(true)
    })?;
    Ok(damaged)
}

pub(crate) fn set_all_aside(db: &dyn Db, rows: &[DamagedRow]) -> Result<()> {
    rows.iter().try_for_each(|row| set_aside_by_key(db, row.key, &row.why))
}

/// See [`Maintenance::list_faulty`](crate::Maintenance::list_faulty).
pub(crate) fn list_faulty(db: &dyn Db, limit: usize) -> Result<Vec<Row>> {
    let set_aside = format!(
        "SELECT {ROW} FROM executions INDEXED BY by_reason WHERE reason = 'blocked' AND fault IS NOT NULL LIMIT ?1"
    );
    let mut rows = db.all(&set_aside, params![limit], read_listed_row)?;
    let newest = format!("SELECT {ROW} FROM executions ORDER BY key DESC LIMIT ?1");
    db.for_each_row(&newest, params![NEWEST_ROWS_CHECKED], &mut |cells| {
        let row = read_listed_row(cells)?;
        if rows.len() < limit && row.fault.is_some() && !rows.contains(&row) {
            rows.push(row);
        }
        Ok(rows.len() < limit)
    })?;
    Ok(rows)
}
