//! Subjects, and the end of their logs.

use loom_journal::{ExecutionId, Record};
use rusqlite::{Connection, params};

use super::{
    chunks,
    reads::{all, one},
    writes::{insert_events, run},
};
use crate::*;

pub(super) fn find(db: &Connection, tag: Option<&str>) -> Result<Vec<Subject>> {
    let which = if tag.is_some() { "tag = ?1" } else { "stage = 1 AND ?1 IS NULL" };
    all(db, &format!("SELECT id, tag, stage FROM subjects WHERE {which} ORDER BY stage"), [tag], |row| {
        let stage = [Stage::Open, Stage::Closing, Stage::Erased][row.get::<_, usize>(2)?.min(2)];
        Ok(Subject { id: row.get(0)?, tag: row.get(1)?, stage })
    })
}

pub(super) fn put(db: &Connection, Subject { id, tag, stage }: &Subject) -> Result<()> {
    let sql = "INSERT INTO subjects VALUES (?1, ?2, ?3)
        ON CONFLICT (id) DO UPDATE SET stage = max(stage, ?3) ON CONFLICT DO NOTHING";
    run(db, sql, params![id, tag, *stage as u8]).map(drop)
}

/// Whether an execution under this subject may begin, or begin again.
pub(super) fn is_open(db: &Connection, id: Option<&str>) -> Result<bool> {
    let sql = "SELECT 1 FROM subjects WHERE id = ?1 AND stage = 0";
    id.map_or(Ok(true), |id| Ok(one(db, sql, [id], |_| Ok(()))?.is_some()))
}

pub(super) fn shred(db: &Connection, id: &ExecutionId, tombstone: &Record) -> Result<bool> {
    let sql = "UPDATE executions SET shredded = 1, tip = ?2, link = ?3, fence = fence + 1, owner = NULL,
            wake_at = NULL, held = NULL, waiting_on = NULL, reason = NULL,
            status = iif(status IN ('pending', 'running', 'suspended'), 'cancelled', status)
        WHERE id = ?1 AND tip + 1 = ?2 AND NOT shredded RETURNING key";
    let params = params![id.0, tombstone.sequence.0, tombstone.proof.link().0];
    let Some(key) = all(db, sql, params, |row| row.get::<_, i64>(0))?.pop() else { return Ok(false) };
    insert_events(db, key, std::slice::from_ref(tombstone))?;
    for rows in [
        "checkpoints WHERE execution",
        "questions WHERE execution",
        "mail WHERE chain",
        "message_ids WHERE chain",
    ] {
        run(db, &format!("DELETE FROM {rows} = ?1"), [key])?;
    }
    chunks::release(db, key).map(|()| true)
}
