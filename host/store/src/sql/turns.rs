//! The count of each throttled tool's recent and running attempts.

use loom_journal::Millis;

use super::{Db, nodes::Nodes, params};
use crate::{Result, TurnId, TurnRequest, Turned};

pub(super) fn take(db: &dyn Db, nodes: &Nodes, request: &TurnRequest) -> Result<Turned> {
    let TurnRequest { id, tool, node, now, rate, concurrency } = request;
    if db.exists("SELECT 1 FROM turns WHERE id = ?1", params![id.0])? {
        return Ok(Turned::Granted);
    }
    let sql = "SELECT coalesce(max(no), 0) + 1 FROM turns WHERE tool = ?1";
    let no: i64 = db.one(sql, params![tool], |row| row.get(0))?.unwrap_or(1);
    let (count, per) = rate.unwrap_or((1, 0));
    let oldest = no - i64::from(count);
    // A damaged turn is not counted, or it would hold up every attempt at its tool.
    let sql = "SELECT at FROM turns WHERE tool = ?1 AND no = ?2";
    let began = db.all_sound(sql, params![tool, oldest], |row| row.get::<Millis>(0))?.pop();
    if let Some(until) = began.filter(|_| rate.is_some()).map(|at| at + per).filter(|until| until > now) {
        return Ok(Turned::TooSoon(until));
    }
    if let Some(most) = concurrency {
        let sql = "SELECT count(*) FROM turns INDEXED BY turns_running WHERE tool = ?1 AND node IS NOT NULL";
        let is_full =
            || db.one(sql, params![tool], |row| row.get::<u64>(0)).map(|count| count >= Some((*most).into()));
        if is_full()? {
            let sql = "UPDATE turns INDEXED BY turns_running SET node = NULL
                WHERE tool = ?1 AND node IS NOT NULL AND ?2 NOT LIKE '%,' || node || ',%'";
            db.run(sql, params![tool, nodes.alive(db)?])?;
            if is_full()? {
                return Ok(Turned::TooMany);
            }
        }
    }
    db.run(
        "INSERT INTO turns VALUES (?1, ?2, ?3, ?4, ?5)",
        params![id.0, tool, no, now, concurrency.map(|_| node)],
    )?;
    db.run("DELETE FROM turns WHERE tool = ?1 AND no <= ?2 AND node IS NULL", params![tool, oldest])?;
    Ok(Turned::Granted)
}

pub(super) fn end(db: &dyn Db, id: TurnId) -> Result<()> {
    db.run("UPDATE turns SET node = NULL WHERE id = ?1", params![id.0])
}
