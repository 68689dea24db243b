//! Subjects, and the end of their logs.

use loom_journal::{ExecutionId, Record};

use super::{Cells, Db, chunks, notes, params, writes::insert_events};
use crate::*;

fn subject(row: &dyn Cells) -> Result<Subject> {
    let stage = [Stage::Open, Stage::Closing, Stage::Erased][row.get::<u64>(2)?.min(2) as usize];
    Ok(Subject { id: row.get(0)?, tag: row.get(1)?, stage })
}

pub(super) fn find(db: &dyn Db, tag: Option<&str>) -> Result<Vec<Subject>> {
    let which = if tag.is_some() { "tag = ?1" } else { "stage = 1 AND ?1 IS NULL" };
    db.all(
        &format!("SELECT id, tag, stage FROM subjects WHERE {which} ORDER BY stage"),
        params![tag],
        subject,
    )
}

pub(super) fn unerased(db: &dyn Db) -> Result<Vec<Subject>> {
    db.all_sound("SELECT id, tag, stage FROM subjects WHERE stage < 2", &[], subject)
}

pub(super) fn put(db: &dyn Db, Subject { id, tag, stage }: &Subject) -> Result<()> {
    db.run(
        "INSERT INTO subjects VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING",
        params![id, tag, *stage as u8],
    )?;
    if *stage == Stage::Erased {
        notes::forget(db, &format!("{id}/"))?;
    }
    db.run("UPDATE subjects SET stage = ?2 WHERE id = ?1 AND stage < ?2", params![id, *stage as u8])
}

/// Whether an execution under this subject may begin, or begin again.
pub(super) fn is_open(db: &dyn Db, id: Option<&str>) -> Result<bool> {
    id.map_or(Ok(true), |id| db.exists("SELECT 1 FROM subjects WHERE id = ?1 AND stage = 0", params![id]))
}

pub(super) fn shred(db: &dyn Db, id: &ExecutionId, tombstone: &Record) -> Result<bool> {
    let sql = "UPDATE executions SET shredded = 1, tip = ?2, link = ?3, fence = fence + 1, owner = NULL,
            wake_at = NULL, held = NULL, waiting_on = NULL, reason = NULL, fault = NULL,
            status = CASE WHEN status IN ('pending', 'running', 'suspended') THEN 'cancelled' ELSE status END
        WHERE id = ?1 AND tip + 1 = ?2 AND shredded = 0 RETURNING key";
    let key =
        db.one(sql, params![id, tombstone.sequence, tombstone.proof.link().0], |row| row.get::<i64>(0))?;
    let Some(key) = key else { return Ok(false) };
    insert_events(db, key, std::slice::from_ref(tombstone))?;
    for rows in [
        "checkpoints WHERE execution",
        "questions WHERE execution",
        "mail WHERE chain",
        "message_ids WHERE chain",
    ] {
        db.run(&format!("DELETE FROM {rows} = ?1"), params![key])?;
    }
    chunks::release(db, key).map(|()| true)
}
