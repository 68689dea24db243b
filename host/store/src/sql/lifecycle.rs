//! Copying, compacting and deleting logs, and what keeps them from that.

use loom_journal::{ExecutionId, Fingerprint, Packed, Sequence};

use super::{
    Cells, Db,
    births::create,
    chunks, end_of, notes, params,
    reads::KEY,
    rows::{ROW, listed_row},
    writes::{ask, insert_events},
};
use crate::*;

fn packed(row: &dyn Cells) -> Result<Packed> {
    Ok(Packed { through: row.get(0)?, bytes: row.get(1)? })
}

pub(super) fn checkpoint(db: &dyn Db, id: &ExecutionId) -> Result<Option<Packed>> {
    db.one(&format!("SELECT through, bytes FROM checkpoints WHERE execution = {KEY}"), params![id], packed)
}

pub(super) fn segment(db: &dyn Db, id: &ExecutionId, at: Sequence) -> Result<Option<Packed>> {
    let sql = format!(
        "SELECT through, bytes FROM archive WHERE execution = {KEY} AND through >= ?2 ORDER BY through LIMIT 1"
    );
    db.one(&sql, params![id, at], packed)
}

pub(super) fn scan(db: &dyn Db, after: &str, before: &str, limit: usize) -> Result<Vec<Row>> {
    let sql = format!("SELECT {ROW} FROM executions WHERE id > ?1 AND id < ?2 ORDER BY id LIMIT ?3");
    let mut rows = db.all(&sql, params![after, before, limit], listed_row)?;
    // What is left of a damaged id may sort before its bytes do. The next page must not give it again.
    rows.retain(|row| *row.id.0 > *after);
    Ok(rows)
}

pub(super) fn graft(db: &dyn Db, graft: &Graft) -> Result<bool> {
    let Graft { execution, events, listing, questions, forked_from, is_imported } = graft;
    if execution.is_taken(db)? || !execution.is_welcome(db)? {
        return Ok(false);
    }
    let key = create(db, execution, None, None, events.last().unwrap_or(&execution.first))?;
    insert_events(db, key, events)?;
    let sql = "UPDATE executions SET started_at = updated_at, status = ?2, wake_at = ?3,
        forked_from = ?4, forked_at = ?5, imported = ?6 WHERE key = ?1";
    let (from, at) = forked_from.clone().unzip();
    db.run(sql, params![key, listing.status.name(), listing.wake_at, from, at, is_imported])?;
    questions.iter().try_for_each(|question| ask(db, key, question)).map(|()| true)
}

fn is_held(db: &dyn Db, id: &ExecutionId) -> Result<bool> {
    db.exists("SELECT 1 FROM executions WHERE id = ?1 AND legal_hold || '' IS NOT NULL", params![id.root()])
}

pub(super) fn compact(db: &dyn Db, compaction: &Compaction) -> Result<bool> {
    let Compaction { row, checkpoint, segments, keep, kept_types } = compaction;
    let (after, through) = (row.compacted, checkpoint.through);
    let sql =
        "SELECT key FROM executions WHERE id = ?1 AND started_at + 0 = ?2 AND compacted = ?3 AND tip >= ?4
        AND shredded = 0 AND coalesce(kept_types, '') = ?5";
    let key =
        db.one(sql, params![row.id, row.started_at, after, through, row.kept_types.join("\n")], |row| {
            row.get::<i64>(0)
        })?;
    let (Some(key), false) = (key, through > after && is_held(db, &row.id)?) else { return Ok(false) };
    for Packed { through, bytes } in segments {
        db.run("INSERT INTO archive VALUES (?1, ?2, ?3)", params![key, through, bytes])?;
    }
    db.run("DELETE FROM checkpoints WHERE execution = ?1", params![key])?;
    db.run("INSERT INTO checkpoints VALUES (?1, ?2, ?3)", params![key, through, checkpoint.bytes])?;
    let mut from = after;
    for until in keep.iter().copied().chain([through.next()]) {
        let sql = "DELETE FROM events WHERE key > (?1 << 32) + ?2 AND key < (?1 << 32) + ?3";
        db.run(sql, params![key, std::mem::replace(&mut from, until), until])?;
    }
    db.run(
        "UPDATE executions SET compacted = ?2, kept_types = ?3 WHERE key = ?1",
        params![key, through, kept_types.join("\n")],
    )?;
    Ok(true)
}

pub(super) fn delete(db: &dyn Db, Deletion { rows, accounts, scopes }: &Deletion) -> Result<bool> {
    let mut keys = Vec::new();
    for Row { id, started_at, tip, .. } in rows {
        let sql =
            "SELECT key, started_at = ?2 AND tip = ?3 AND wake_at IS NULL FROM executions WHERE id = ?1";
        match db.one(sql, params![id, started_at, tip], |row| Ok((row.get::<i64>(0)?, row.get(1)?)))? {
            Some((key, true)) => keys.push(key),
            Some((_, false)) => return Ok(false),
            None => {}
        }
    }
    let Some(first) = rows.first() else { return Ok(true) };
    if !branches(db, None, Some(&first.id.root()))?.is_empty() || is_held(db, &first.id)? {
        return Ok(false);
    }
    for key in keys {
        chunks::release(db, key)?;
        for rows in [
            "events WHERE key >= (?1 << 32) AND key < ((?1 + 1) << 32)",
            "checkpoints WHERE execution = ?1",
            "archive WHERE execution = ?1",
            "questions WHERE execution = ?1",
            "answer_ids WHERE execution = ?1",
            "closed_keys WHERE execution = ?1",
            "mail WHERE chain = ?1",
            "message_ids WHERE chain = ?1",
            "executions WHERE key = ?1",
        ] {
            db.run(&format!("DELETE FROM {rows}"), params![key])?;
        }
    }
    // Or an execution that takes the id would pass for their origin.
    for Row { id, .. } in rows {
        db.run("UPDATE executions SET forked_from = ?1 || '#deleted' WHERE forked_from = ?1", params![id])?;
    }
    scopes.iter().try_for_each(|scope| notes::forget(db, scope))?;
    for prefix in accounts {
        db.run("DELETE FROM accounts WHERE name >= ?1 AND name < ?2", params![prefix, end_of(prefix)])?;
    }
    Ok(true)
}

pub(super) fn set_hold(db: &dyn Db, id: &ExecutionId, hold: Option<&str>) -> Result<bool> {
    Ok(db.count("UPDATE executions SET legal_hold = ?2 WHERE id = ?1", params![id, hold])? == 1)
}

pub(super) fn branches(
    db: &dyn Db,
    name: Option<&str>,
    of: Option<&ExecutionId>,
) -> Result<Vec<(String, ExecutionId)>> {
    let name_is = if name.is_some() { "name = ?1" } else { "?1 IS NULL" };
    let execution_is = if of.is_some() { "execution = ?2" } else { "?2 IS NULL" };
    let sql =
        format!("SELECT name, execution FROM branches WHERE {name_is} AND {execution_is} ORDER BY name");
    db.all(&sql, params![name, of], |row| Ok((row.get(0)?, row.get(1)?)))
}

pub(super) fn move_branch(db: &dyn Db, BranchMove { name, from, to }: &BranchMove) -> Result<bool> {
    let now = branches(db, Some(name), None)?.pop().map(|(_, id)| id);
    Ok(match to {
        _ if now != *from => now == *to,
        Some(to) => {
            let sql = "INSERT INTO branches SELECT ?1, id FROM executions WHERE id = ?2
                ON CONFLICT (name) DO UPDATE SET execution = ?2";
            db.count(sql, params![name, to])? == 1
        }
        None => db.run("DELETE FROM branches WHERE name = ?1", params![name]).map(|()| true)?,
    })
}

pub(super) fn sweep_modules(db: &dyn Db, sweep: &ModuleSweep) -> Result<Vec<Fingerprint>> {
    let sql = "SELECT fingerprint FROM modules WHERE kept_at < ?1
        AND (SELECT 1 FROM executions WHERE module = fingerprint LIMIT 1) IS NULL
        AND NOT EXISTS (SELECT 1 FROM deployments WHERE version > ?2)";
    let mut unused: Vec<Fingerprint> =
        db.all_sound(sql, params![sweep.kept_before, sweep.deployment], |row| row.get(0))?;
    unused.retain(|module| !sweep.deployed.contains(module));
    for module in unused.iter().filter(|_| !sweep.dry_run) {
        db.run("DELETE FROM modules WHERE fingerprint = ?1", params![module])?;
    }
    Ok(unused)
}

pub(super) fn put_module(db: &dyn Db, fingerprint: &Fingerprint, bytes: &[u8], now: u64) -> Result<()> {
    let sql = "SELECT kept_at, bytes = ?2 FROM modules WHERE fingerprint = ?1";
    let kept =
        db.one(sql, params![fingerprint, bytes], |row| Ok((row.get::<i64>(0)?, row.get::<bool>(1)?)))?;
    match kept {
        None => db.run("INSERT INTO modules VALUES (?1, ?2, ?3)", params![fingerprint, now, bytes]),
        Some((_, false)) => {
            let sql = "UPDATE modules SET kept_at = ?2, bytes = ?3 WHERE fingerprint = ?1";
            db.run(sql, params![fingerprint, now, bytes])
        }
        // To the minute, so that a command that changes nothing seldom writes.
        Some((kept_at, true)) if kept_at.saturating_add(60_000) >= now as i64 => Ok(()),
        Some(_) => {
            db.run("UPDATE modules SET kept_at = ?2 WHERE fingerprint = ?1", params![fingerprint, now])
        }
    }
}
