//! Copying, compacting and deleting logs, and what keeps them from that.

use loom_journal::{ExecutionId, Fingerprint, Packed, Sequence};
use rusqlite::{Connection, Row as SqlRow, params};

use super::{
    chunks,
    reads::{ROW, all, one, row},
    writes::{ask, insert_events, run, start},
};
use crate::*;

const KEY: &str = "(SELECT key FROM executions WHERE id = ?1)";

fn packed(row: &SqlRow<'_>) -> rusqlite::Result<Packed> {
    Ok(Packed { through: Sequence(row.get(0)?), bytes: row.get(1)? })
}

pub(super) fn checkpoint(db: &Connection, id: &ExecutionId) -> Result<Option<Packed>> {
    one(db, &format!("SELECT through, bytes FROM checkpoints WHERE execution = {KEY}"), [&id.0], packed)
}

pub(super) fn segment(db: &Connection, id: &ExecutionId, at: Sequence) -> Result<Option<Packed>> {
    let sql = format!(
        "SELECT through, bytes FROM archive WHERE execution = {KEY} AND through >= ?2 ORDER BY through"
    );
    one(db, &sql, params![id.0, at.0], packed)
}

pub(super) fn scan(db: &Connection, after: &str, before: &str, limit: usize) -> Result<Vec<Row>> {
    let sql = format!("SELECT {ROW} FROM executions WHERE id > ?1 AND id < ?2 ORDER BY id LIMIT ?3");
    all(db, &sql, params![after, before, limit], row)
}

pub(super) fn graft(db: &Connection, graft: &Graft) -> Result<bool> {
    let Graft { execution, events, listing, questions, forked_from, is_imported } = graft;
    let Some(key) = start(db, execution, None)? else { return Ok(false) };
    insert_events(db, key, events)?;
    questions.iter().try_for_each(|question| ask(db, key, question))?;
    let sql = "UPDATE executions SET tip = ?2, updated_at = ?3, started_at = ?4, status = ?5, wake_at = ?6,
        forked_from = ?7, forked_at = ?8, imported = ?9, link = ?10 WHERE key = ?1";
    let last = events.last().unwrap_or(&execution.first);
    let (from, at) = forked_from.as_ref().map(|(id, at)| (&id.0, at.0)).unzip();
    let (status, time) = (listing.status.name(), last.timestamp);
    run(
        db,
        sql,
        params![
            key,
            last.sequence.0,
            time,
            time,
            status,
            listing.wake_at,
            from,
            at,
            is_imported,
            last.proof.link().0
        ],
    )?;
    run(db, "UPDATE questions SET started_at = ?2 WHERE execution = ?1", params![key, time])?;
    Ok(true)
}

fn is_held(db: &Connection, id: &ExecutionId) -> Result<bool> {
    let sql = "SELECT 1 FROM executions WHERE id = ?1 AND legal_hold IS NOT NULL";
    Ok(one(db, sql, [id.root().0], |_| Ok(()))?.is_some())
}

pub(super) fn compact(db: &Connection, compaction: &Compaction) -> Result<bool> {
    let Compaction { row, checkpoint, segments, keep, kept_types } = compaction;
    let (after, through) = (row.compacted.0, checkpoint.through.0);
    let sql = "SELECT key FROM executions WHERE id = ?1 AND started_at = ?2 AND compacted = ?3 AND tip >= ?4
        AND NOT shredded AND coalesce(kept_types, '') = ?5";
    let key =
        one(db, sql, params![row.id.0, row.started_at, after, through, row.kept_types.join("\n")], |row| {
            row.get::<_, i64>(0)
        })?;
    let (Some(key), false) = (key, through > after && is_held(db, &row.id)?) else { return Ok(false) };
    for Packed { through, bytes } in segments {
        run(db, "INSERT INTO archive VALUES (?1, ?2, ?3)", params![key, through.0, bytes])?;
    }
    run(
        db,
        "INSERT OR REPLACE INTO checkpoints VALUES (?1, ?2, ?3)",
        params![key, through, checkpoint.bytes],
    )?;
    let mut from = after;
    for until in keep.iter().map(|kept| kept.0).chain([through + 1]) {
        let sql = "DELETE FROM events WHERE key > (?1 << 32) + ?2 AND key < (?1 << 32) + ?3";
        run(db, sql, params![key, std::mem::replace(&mut from, until), until])?;
    }
    run(
        db,
        "UPDATE executions SET compacted = ?2, kept_types = ?3 WHERE key = ?1",
        params![key, through, kept_types.join("\n")],
    )?;
    Ok(true)
}

pub(super) fn delete(db: &Connection, Deletion { rows, accounts }: &Deletion) -> Result<bool> {
    let mut keys = Vec::new();
    for Row { id, started_at, tip, .. } in rows {
        let sql =
            "SELECT key, started_at = ?2 AND tip = ?3 AND wake_at IS NULL FROM executions WHERE id = ?1";
        match one(db, sql, params![id.0, started_at, tip.0], |row| Ok((row.get::<_, i64>(0)?, row.get(1)?)))?
        {
            Some((key, true)) => keys.push(key),
            Some((_, false)) => return Ok(false),
            None => {}
        }
    }
    let Some(first) = rows.first() else { return Ok(true) };
    let named = one(db, "SELECT 1 FROM branches WHERE execution = ?1", [first.id.root().0], |_| Ok(()))?;
    if named.is_some() || is_held(db, &first.id)? {
        return Ok(false);
    }
    for key in keys {
        chunks::release(db, key)?;
        for rows in [
            "events WHERE key >= ?1 << 32 AND key < (?1 + 1) << 32",
            "checkpoints WHERE execution = ?1",
            "archive WHERE execution = ?1",
            "questions WHERE execution = ?1",
            "answer_ids WHERE execution = ?1",
            "mail WHERE chain = ?1",
            "message_ids WHERE chain = ?1",
            "executions WHERE key = ?1",
        ] {
            run(db, &format!("DELETE FROM {rows}"), [key])?;
        }
    }
    // Or an execution that takes the id would pass for their origin.
    for Row { id, .. } in rows {
        run(db, "UPDATE executions SET forked_from = ?1 || '#deleted' WHERE forked_from = ?1", [&id.0])?;
    }
    for prefix in accounts {
        run(db, "DELETE FROM accounts WHERE name >= ?1 AND name < ?1 || char(0x10ffff)", [prefix])?;
    }
    Ok(true)
}

pub(super) fn set_hold(db: &Connection, id: &ExecutionId, hold: Option<&str>) -> Result<bool> {
    Ok(run(db, "UPDATE executions SET legal_hold = ?2 WHERE id = ?1", params![id.0, hold])? == 1)
}

pub(super) fn branches(
    db: &Connection,
    name: Option<&str>,
    of: Option<&str>,
) -> Result<Vec<(String, ExecutionId)>> {
    let name_is = if name.is_some() { "name = ?1" } else { "?1 IS NULL" };
    let execution_is = if of.is_some() { "execution = ?2" } else { "?2 IS NULL" };
    let sql =
        format!("SELECT name, execution FROM branches WHERE {name_is} AND {execution_is} ORDER BY name");
    all(db, &sql, [name, of], |row| Ok((row.get(0)?, ExecutionId(row.get(1)?))))
}

pub(super) fn move_branch(db: &Connection, BranchMove { name, from, to }: &BranchMove) -> Result<bool> {
    let now = branches(db, Some(name), None)?.pop().map(|(_, id)| id);
    Ok(match to {
        _ if now != *from => now == *to,
        Some(to) => {
            let sql = "INSERT OR REPLACE INTO branches SELECT ?1, id FROM executions WHERE id = ?2";
            run(db, sql, params![name, to.0])? == 1
        }
        None => run(db, "DELETE FROM branches WHERE name = ?1", [name]).map(|_| true)?,
    })
}

pub(super) fn sweep_modules(db: &Connection, sweep: &ModuleSweep) -> Result<Vec<Fingerprint>> {
    let sql = "SELECT fingerprint FROM modules WHERE kept_at < ?1
        AND NOT EXISTS (SELECT 1 FROM executions WHERE module = fingerprint)
        AND NOT EXISTS (SELECT 1 FROM deployments WHERE version > ?2)";
    let mut unused =
        all(db, sql, params![sweep.kept_before, sweep.deployment], |row| row.get(0).map(Fingerprint))?;
    unused.retain(|module| !sweep.deployed.contains(module));
    for module in unused.iter().filter(|_| !sweep.dry_run) {
        run(db, "DELETE FROM modules WHERE fingerprint = ?1", [&module.0])?;
    }
    Ok(unused)
}

/// Gives some free pages back to the file system, and returns their size.
pub(super) fn shrink(db: &Connection) -> Result<u64> {
    let size = || {
        db.query_row("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", [], |it| {
            it.get(0)
        })
    };
    let before: u64 = size()?;
    // Few enough that other writers hardly wait.
    all(db, "PRAGMA incremental_vacuum(2048)", [], |_| Ok(()))?;
    Ok(before - size()?)
}
