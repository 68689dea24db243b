//! Data subjects, and the erasure of their logs.

use loom_journal::{ExecutionId, Record};

use super::{
    db::Db,
    events, lifecycle, notes, projections,
    queues::{self, Withdraw},
    values::{Cells, params},
};
use crate::traits::{Result, Subject, SubjectStage};

fn read_subject(row: &dyn Cells) -> Result<Subject> {
    let stage = match row.get::<u64>(2)? {
        0 => SubjectStage::Open,
        1 => SubjectStage::Closing,
        _ => SubjectStage::Erased,
    };
    Ok(Subject { id: row.get(0)?, tag: row.get(1)?, stage })
}

/// See [`DataProtection::subjects`](crate::DataProtection::subjects).
pub(crate) fn find(db: &dyn Db, tag: Option<&str>) -> Result<Vec<Subject>> {
    let condition = if tag.is_some() { "tag = ?1" } else { "stage = 1 AND ?1 IS NULL" };
    let sql = format!("SELECT id, tag, stage FROM subjects WHERE {condition} ORDER BY stage");
    db.all(&sql, params![tag], read_subject)
}

pub(crate) fn list_not_erased(db: &dyn Db) -> Result<Vec<Subject>> {
    db.all_undamaged("SELECT id, tag, stage FROM subjects WHERE stage < 2", &[], read_subject)
}

pub(crate) fn put(db: &dyn Db, subject: &Subject) -> Result<()> {
    let Subject { id, tag, stage } = subject;
    db.run(
        "INSERT INTO subjects VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING",
        params![id, tag, *stage as u8],
    )?;
    if *stage != SubjectStage::Open {
        db.run("DELETE FROM schedules WHERE subject = ?1", params![id])?;
    }
    if *stage == SubjectStage::Erased {
        notes::delete_scopes(db, &format!("{id}/"))?;
    }
    db.run("UPDATE subjects SET stage = ?2 WHERE id = ?1 AND stage < ?2", params![id, *stage as u8])
}

/// Returns true if an execution of the subject `id` may start or be reopened. An execution with no
/// subject always may.
pub(super) fn is_open(db: &dyn Db, id: Option<&str>) -> Result<bool> {
    match id {
        Some(id) => db.exists("SELECT 1 FROM subjects WHERE id = ?1 AND stage = 0", params![id]),
        None => Ok(true),
    }
}

/// See [`DataProtection::shred`](crate::DataProtection::shred).
pub(crate) fn shred(db: &dyn Db, id: &ExecutionId, tombstone: &Record) -> Result<bool> {
    let sql = "UPDATE executions SET shredded = 1, tip = ?2, link = ?3, fence = fence + 1, owner = NULL,
            wake_at = NULL, held = NULL, waiting_on = NULL, reason = NULL, fault = NULL,
            status = CASE WHEN status IN ('pending', 'running', 'suspended') THEN 'cancelled' ELSE status END
        WHERE id = ?1 AND tip + 1 = ?2 AND shredded = 0 RETURNING key";
    let tip_hash = tombstone.proof.link().0;
    let key = db.first(sql, params![id, tombstone.sequence, tip_hash], |row| row.get::<i64>(0))?;
    let Some(key) = key else { return Ok(false) };
    events::insert(db, key, std::slice::from_ref(tombstone))?;
    lifecycle::delete_values_beside_log(db, key)?;
    projections::rows::delete_chains(db, &[key])?;
    queues::withdraw(db, key, Withdraw::All)?;
    Ok(true)
}
