//! The count of each throttled tool's recent and running attempts.

use loom_journal::Millis;
use rusqlite::{Connection, params};

use super::{nodes::Nodes, reads::one, writes::run};
use crate::{Result, TurnId, TurnRequest, Turned};

pub(super) fn take(db: &Connection, nodes: &Nodes, request: &TurnRequest) -> Result<Turned> {
    let TurnRequest { id, tool, node, now, rate, concurrency } = request;
    if one(db, "SELECT 1 FROM turns WHERE id = ?1", [id.0], |_| Ok(()))?.is_some() {
        return Ok(Turned::Granted);
    }
    let sql = "SELECT coalesce(max(no), 0) + 1 FROM turns WHERE tool = ?1";
    let no: i64 = one(db, sql, [tool], |row| row.get(0))?.unwrap_or(1);
    let (count, per) = rate.unwrap_or((1, 0));
    let oldest = no - i64::from(count);
    let began = one(db, "SELECT at FROM turns WHERE tool = ?1 AND no = ?2", params![tool, oldest], |row| {
        row.get::<_, Millis>(0)
    })?;
    if let Some(until) = began.filter(|_| rate.is_some()).map(|at| at + per).filter(|until| until > now) {
        return Ok(Turned::TooSoon(until));
    }
    if let Some(most) = concurrency {
        let sql = "SELECT count(*) FROM turns INDEXED BY turns_running WHERE tool = ?1 AND node IS NOT NULL";
        let is_full =
            || Ok::<_, crate::Fault>(one(db, sql, [tool], |row| row.get::<_, u32>(0))? >= Some(*most));
        if is_full()? {
            let sql = "UPDATE turns INDEXED BY turns_running SET node = NULL
                WHERE tool = ?1 AND node IS NOT NULL AND node NOT IN (SELECT value FROM json_each(?2))";
            run(db, sql, params![tool, format!("{:?}", nodes.alive()?)])?;
            if is_full()? {
                return Ok(Turned::TooMany);
            }
        }
    }
    let running = concurrency.map(|_| node.0);
    run(db, "INSERT INTO turns VALUES (?1, ?2, ?3, ?4, ?5)", params![id.0, tool, no, now, running])?;
    run(db, "DELETE FROM turns WHERE tool = ?1 AND no <= ?2 AND node IS NULL", params![tool, oldest])?;
    Ok(Turned::Granted)
}

pub(super) fn end(db: &Connection, id: TurnId) -> Result<()> {
    run(db, "UPDATE turns SET node = NULL WHERE id = ?1", [id.0]).map(drop)
}
