//! Setting executions aside, and finding those whose rows are damaged.
//!
//! An execution that is set aside has no owner, is not due, and is listed as blocked. Its log and
//! its mail stay as they were. New mail, such as a retry, makes it due again.

use loom_journal::{ExecutionId, Millis};

use super::{
    Cells, Db,
    nodes::Nodes,
    params,
    rows::{AFTER_ROW, ROW, listed_row, row},
};
use crate::{BLOCKED, NodeId, Result, Row};

/// How many of the newest rows a search for damage reads.
const SEARCHED: usize = 50_000;

/// A row that cannot be read. Only its key can name it, as the damage may be in its id.
pub(super) struct DamagedRow {
    key: i64,
    why: String,
}

/// See [`Store::set_aside`](crate::Store::set_aside).
pub(super) fn set_aside(
    db: &dyn Db,
    nodes: &Nodes,
    id: &ExecutionId,
    node: NodeId,
    now: Millis,
    why: &str,
) -> Result<()> {
    let sql =
        "SELECT key, owner, coalesce(wake_at <= ?2, false) FROM executions WHERE id = ?1 /*pg FOR UPDATE */";
    let read = |row: &dyn Cells| Ok((row.get(0)?, row.get::<Option<NodeId>>(1)?, row.get::<bool>(2)?));
    let Some((key, owner, is_due)) = db.one(sql, params![id, now], read)? else { return Ok(()) };
    let applies = match owner {
        Some(owner) if owner == node => true,
        Some(owner) => is_due && !nodes.is_alive(db, owner)?,
        None => is_due,
    };
    if applies { block(db, key, why) } else { Ok(()) }
}

fn block(db: &dyn Db, key: i64, why: &str) -> Result<()> {
    // An execution that has ended keeps its status. It is blocked only if it has mail to act on.
    let sql =
        "UPDATE executions SET wake_at = NULL, held = NULL, waiting_on = ?2, reason = 'blocked', fault = ?3,
            status = CASE WHEN status IN ('pending', 'running') THEN 'suspended' ELSE status END
        WHERE key = ?1 AND status <> 'continued'
            AND (wake_at IS NOT NULL OR status NOT IN ('completed', 'failed', 'cancelled'))";
    db.run(sql, params![key, BLOCKED, why])?;
    db.run("UPDATE executions SET owner = NULL, fence = fence + 1 WHERE key = ?1", params![key])
}

/// The rows that are due by `time` and that no node could claim or sweep.
pub(super) fn due_and_damaged(db: &dyn Db, time: Millis) -> Result<Vec<DamagedRow>> {
    let sql =
        format!("SELECT {ROW}, key, tenant FROM executions INDEXED BY executions_due WHERE wake_at <= ?1");
    let mut damaged = Vec::new();
    db.each(&sql, params![time], &mut |cells| {
        if let Err(fault) = row(cells).and_then(|_| cells.get::<String>(AFTER_ROW + 1)) {
            damaged.push(DamagedRow { key: cells.get(AFTER_ROW)?, why: fault.to_string() });
        }
        Ok(true)
    })?;
    Ok(damaged)
}

pub(super) fn set_all_aside(db: &dyn Db, rows: &[DamagedRow]) -> Result<()> {
    rows.iter().try_for_each(|row| block(db, row.key, &row.why))
}

/// See [`Store::faulty`](crate::Store::faulty).
pub(super) fn faulty(db: &dyn Db, limit: usize) -> Result<Vec<Row>> {
    let set_aside = format!(
        "SELECT {ROW} FROM executions INDEXED BY by_reason WHERE reason = 'blocked' AND fault IS NOT NULL LIMIT ?1"
    );
    let mut rows = db.all(&set_aside, params![limit], listed_row)?;
    let newest = format!("SELECT {ROW} FROM executions ORDER BY key DESC LIMIT ?1");
    db.each(&newest, params![SEARCHED], &mut |cells| {
        let row = listed_row(cells)?;
        if rows.len() < limit && row.fault.is_some() && !rows.contains(&row) {
            rows.push(row);
        }
        Ok(rows.len() < limit)
    })?;
    Ok(rows)
}
