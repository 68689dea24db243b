//! Counts the recent and the running attempts at each throttled tool.
//!
//! Each permit is a row of the table `turns`. A tool's permits are numbered in the order of their grants.

use loom_journal::Millis;

use super::{db::Db, nodes::Liveness, values::params};
use crate::traits::{PermitId, PermitOutcome, PermitRequest, Result};

pub(crate) fn acquire(db: &dyn Db, liveness: &Liveness, request: &PermitRequest) -> Result<PermitOutcome> {
    let PermitRequest { id, tool, node, now, rate, concurrency } = request;
    if db.exists("SELECT 1 FROM turns WHERE id = ?1", params![id.0])? {
        return Ok(PermitOutcome::Granted);
    }
    let sql = "SELECT coalesce(max(no), 0) + 1 FROM turns WHERE tool = ?1";
    let number: i64 = db.first(sql, params![tool], |row| row.get(0))?.unwrap_or(1);

    // The rate allows this attempt once a whole period has passed since the grant `count` permits earlier.
    let (count, period) = rate.unwrap_or((1, 0));
    let oldest = number - i64::from(count);
    // A damaged permit is ignored, or it would block every attempt at its tool.
    let sql = "SELECT at FROM turns WHERE tool = ?1 AND no = ?2";
    let oldest_granted_at = db.all_undamaged(sql, params![tool, oldest], |row| row.get::<Millis>(0))?.pop();
    if let Some(granted_at) = oldest_granted_at
        && rate.is_some()
        && granted_at + period > *now
    {
        return Ok(PermitOutcome::TooSoon(granted_at + period));
    }

    if let Some(limit) = *concurrency
        && is_at_limit(db, tool, limit)?
    {
        release_permits_of_dead_nodes(db, liveness, tool)?;
        if is_at_limit(db, tool, limit)? {
            return Ok(PermitOutcome::TooMany);
        }
    }

    let running_on = concurrency.map(|_| node);
    db.run("INSERT INTO turns VALUES (?1, ?2, ?3, ?4, ?5)", params![id.0, tool, number, now, running_on])?;
    db.run("DELETE FROM turns WHERE tool = ?1 AND no <= ?2 AND node IS NULL", params![tool, oldest])?;
    Ok(PermitOutcome::Granted)
}

/// Returns true if at least `limit` attempts at `tool` are running.
fn is_at_limit(db: &dyn Db, tool: &str, limit: u32) -> Result<bool> {
    let sql = "SELECT count(*) FROM turns INDEXED BY turns_running WHERE tool = ?1 AND node IS NOT NULL";
    let running = db.first(sql, params![tool], |row| row.get::<u64>(0))?;
    Ok(running.is_some_and(|running| running >= u64::from(limit)))
}

fn release_permits_of_dead_nodes(db: &dyn Db, liveness: &Liveness, tool: &str) -> Result<()> {
    let sql = "UPDATE turns INDEXED BY turns_running SET node = NULL
        WHERE tool = ?1 AND node IS NOT NULL AND ?2 NOT LIKE '%,' || node || ',%'";
    db.run(sql, params![tool, liveness.live_nodes(db)?])
}

pub(crate) fn release(db: &dyn Db, id: PermitId) -> Result<()> {
    db.run("UPDATE turns SET node = NULL WHERE id = ?1", params![id.0])
}
