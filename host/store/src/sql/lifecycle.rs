//! Copies, compacts and deletes logs, and stores the legal holds and branches that protect logs.

use loom_journal::{ExecutionId, Packed};

use super::{
    attributes, chunks, create,
    db::{Db, prefix_end},
    events, notes, projections, questions,
    values::params,
};
use crate::traits::{BranchMove, Compaction, Deletion, ExecutionWithHistory, Result, Row};

pub(crate) fn create_with_history(db: &dyn Db, new: &ExecutionWithHistory) -> Result<bool> {
    let ExecutionWithHistory { execution, events, listing, questions, forked_from, is_imported } = new;
    if create::is_id_taken(db, execution)? || !create::is_subject_open(db, execution)? {
        return Ok(false);
    }
    let last = events.last().unwrap_or(&execution.first);
    let key = create::insert(db, execution, None, None, last)?;
    events::insert(db, key, events)?;
    let sql = "UPDATE executions SET started_at = updated_at, status = ?2, wake_at = ?3,
        forked_from = ?4, forked_at = ?5, imported = ?6 WHERE key = ?1";
    let (origin, forked_at) = forked_from.clone().unzip();
    db.run(sql, params![key, listing.status.name(), listing.wake_at, origin, forked_at, is_imported])?;
    // The index holds the start time, which has just changed.
    attributes::replace(db, key, &execution.attribute_terms)?;
    for question in questions {
        questions::open(db, key, question)?;
    }
    Ok(true)
}

pub(crate) fn compact(db: &dyn Db, compaction: &Compaction) -> Result<bool> {
    let Compaction { row, checkpoint, segments, keep, kept_types } = compaction;
    let old_end = row.compacted;
    let new_end = checkpoint.through;

    let sql =
        "SELECT key FROM executions WHERE id = ?1 AND started_at + 0 = ?2 AND compacted = ?3 AND tip >= ?4
        AND shredded = 0 AND coalesce(kept_types, '') = ?5";
    let old_kept_types = row.kept_types.join("\n");
    let expected = params![row.id, row.started_at, old_end, new_end, old_kept_types];
    let key = db.first(sql, expected, |row| row.get::<i64>(0))?;
    if new_end > old_end && is_under_legal_hold(db, &row.id)? {
        return Ok(false);
    }
    let Some(key) = key else { return Ok(false) };

    for Packed { through, bytes } in segments {
        db.run("INSERT INTO archive VALUES (?1, ?2, ?3)", params![key, through, bytes])?;
    }
    db.run("DELETE FROM checkpoints WHERE execution = ?1", params![key])?;
    db.run("INSERT INTO checkpoints VALUES (?1, ?2, ?3)", params![key, new_end, checkpoint.bytes])?;

    // Each statement deletes the events that lie strictly between two events that stay.
    let sql = "DELETE FROM events WHERE key > (?1 << 32) + ?2 AND key < (?1 << 32) + ?3";
    let mut previous = old_end;
    for next in keep.iter().copied().chain([new_end.next()]) {
        db.run(sql, params![key, previous, next])?;
        previous = next;
    }
    let sql = "UPDATE executions SET compacted = ?2, kept_types = ?3 WHERE key = ?1";
    db.run(sql, params![key, new_end, kept_types.join("\n")])?;
    Ok(true)
}

pub(crate) fn delete(db: &dyn Db, deletion: &Deletion) -> Result<bool> {
    let Deletion { rows, accounts, scopes } = deletion;
    let mut keys = Vec::new();
    for Row { id, started_at, tip, .. } in rows {
        let sql =
            "SELECT key, started_at = ?2 AND tip = ?3 AND wake_at IS NULL FROM executions WHERE id = ?1";
        let found =
            db.first(sql, params![id, started_at, tip], |row| Ok((row.get::<i64>(0)?, row.get::<bool>(1)?)))?;
        let Some((key, is_unchanged_and_idle)) = found else { continue };
        if !is_unchanged_and_idle {
            return Ok(false);
        }
        keys.push(key);
    }
    let Some(first) = rows.first() else { return Ok(true) };
    if !branches(db, None, Some(&first.id.root()))?.is_empty() || is_under_legal_hold(db, &first.id)? {
        return Ok(false);
    }

    projections::rows::delete_chains(db, &keys)?;
    for key in keys {
        delete_execution(db, key)?;
    }
    // Otherwise a new execution that takes one of these ids would appear to be the origin of the old forks.
    for Row { id, .. } in rows {
        db.run("UPDATE executions SET forked_from = ?1 || '#deleted' WHERE forked_from = ?1", params![id])?;
    }
    for scope in scopes {
        notes::delete_scopes(db, scope)?;
    }
    for prefix in accounts {
        db.run("DELETE FROM accounts WHERE name >= ?1 AND name < ?2", params![prefix, prefix_end(prefix)])?;
    }
    Ok(true)
}

/// Deletes what may hold an execution's values outside its events. Deletion and erasure both need this.
pub(super) fn delete_values_beside_log(db: &dyn Db, key: i64) -> Result<()> {
    for rows in [
        "checkpoints WHERE execution = ?1",
        "questions WHERE execution = ?1",
        "attributes WHERE execution = ?1",
        "tasks WHERE key >= (?1 << 32) AND key < ((?1 + 1) << 32)",
        "calls WHERE key >= (?1 << 32) AND key < ((?1 + 1) << 32)",
        "mail WHERE chain = ?1",
        "message_ids WHERE chain = ?1",
        "requests WHERE chain = ?1",
        "posted_requests WHERE chain = ?1",
    ] {
        db.run(&format!("DELETE FROM {rows}"), params![key])?;
    }
    chunks::release(db, key)
}

/// Deletes an execution's row, and every row that refers to its key.
fn delete_execution(db: &dyn Db, key: i64) -> Result<()> {
    delete_values_beside_log(db, key)?;
    for rows in [
        "events WHERE key >= (?1 << 32) AND key < ((?1 + 1) << 32)",
        "archive WHERE execution = ?1",
        "answer_ids WHERE execution = ?1",
        "closed_keys WHERE execution = ?1",
        "executions WHERE key = ?1",
    ] {
        db.run(&format!("DELETE FROM {rows}"), params![key])?;
    }
    Ok(())
}

/// Returns true if the root of `id` has a legal hold.
fn is_under_legal_hold(db: &dyn Db, id: &ExecutionId) -> Result<bool> {
    db.exists("SELECT 1 FROM executions WHERE id = ?1 AND legal_hold || '' IS NOT NULL", params![id.root()])
}

pub(crate) fn set_legal_hold(db: &dyn Db, id: &ExecutionId, hold: Option<&str>) -> Result<bool> {
    Ok(db.run_and_count("UPDATE executions SET legal_hold = ?2 WHERE id = ?1", params![id, hold])? == 1)
}

pub(crate) fn branches(
    db: &dyn Db,
    name: Option<&str>,
    chain: Option<&ExecutionId>,
) -> Result<Vec<(String, ExecutionId)>> {
    let name_matches = if name.is_some() { "name = ?1" } else { "?1 IS NULL" };
    let chain_matches = if chain.is_some() { "execution = ?2" } else { "?2 IS NULL" };
    let sql = format!(
        "SELECT name, execution FROM branches WHERE {name_matches} AND {chain_matches} ORDER BY name"
    );
    db.all(&sql, params![name, chain], |row| Ok((row.get(0)?, row.get(1)?)))
}

pub(crate) fn move_branch(db: &dyn Db, change: &BranchMove) -> Result<bool> {
    let BranchMove { name, from, to } = change;
    let current = branches(db, Some(name), None)?.pop().map(|(_, id)| id);
    if current != *from {
        // This call may repeat a move that took effect.
        return Ok(current == *to);
    }
    match to {
        Some(to) => {
            let sql = "INSERT INTO branches SELECT ?1, id FROM executions WHERE id = ?2
                ON CONFLICT (name) DO UPDATE SET execution = ?2";
            Ok(db.run_and_count(sql, params![name, to])? == 1)
        }
        None => {
            db.run("DELETE FROM branches WHERE name = ?1", params![name])?;
            Ok(true)
        }
    }
}
