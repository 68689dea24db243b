//! Adds, drops and lists projections.

use super::totals::KeptTotals;
use crate::{
    sql::{db::Db, deployments, values::params},
    traits::{ChainKey, ProjectionDefinition, ProjectionId, Result, StoredProjection},
};

/// How many rows one transaction sweeps away. Commits may be waiting behind it.
const SWEEP_ROWS: usize = 1000;
/// How many executions one transaction scans.
const SCAN_ROWS: usize = 2048;

pub(crate) fn list(db: &dyn Db) -> Result<Vec<StoredProjection>> {
    let sql = "SELECT id, signature, scanned < scan_end, row_count,
            (SELECT max(chain) FROM projection_marks WHERE projection = projections.id),
            (SELECT id FROM executions WHERE key = fault_chain), fault
        FROM projections WHERE revision >= 0 ORDER BY projections.id";
    db.all(sql, &[], |row| {
        Ok(StoredProjection {
            id: ProjectionId(row.get(0)?),
            signature: row.get(1)?,
            is_scanning: row.get(2)?,
            rows: row.get(3)?,
            last_marked: row.get::<Option<_>>(4)?.map(ChainKey),
            fault: row.get::<Option<_>>(5)?.zip(row.get(6)?),
        })
    })
}

/// The caller must hold the lock on the whole store, so that no commit is under way.
pub(crate) fn define(db: &dyn Db, version: u64, wanted: &[ProjectionDefinition]) -> Result<()> {
    if deployments::exists_after(db, version)? {
        return Ok(());
    }
    let stored = list(db)?;
    for StoredProjection { id, signature, .. } in &stored {
        if signature.as_ref().is_some_and(|signature| wanted.iter().all(|one| one.signature != *signature)) {
            drop_projection(db, *id)?;
        }
    }
    for definition in wanted {
        if stored.iter().all(|one| one.signature.as_ref() != Some(&definition.signature)) {
            add(db, definition)?;
        }
    }
    Ok(())
}

fn add(db: &dyn Db, definition: &ProjectionDefinition) -> Result<()> {
    let sql = "SELECT coalesce(max(id), 0) + 1 FROM projections";
    let id: i64 = db.first(sql, &[], |row| row.get(0))?.unwrap_or(1);
    let sql = "INSERT INTO projections
        VALUES (?1, ?2, ?3, 0, 0, (SELECT coalesce(max(key), 0) FROM executions), NULL, NULL, 0, ?4)";
    let totals = KeptTotals::default().to_json();
    db.run(sql, params![id, definition.signature, definition.events.join("\n"), totals])?;
    // A swept projection stays only to keep its id from being used again, and this id now does that.
    db.run("DELETE FROM projections WHERE revision < 0", &[])?;
    for flow in &definition.flows {
        for event_type in definition.events.iter().map(String::as_str).chain([""]) {
            let sql = "INSERT INTO projection_sources VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
            db.run(sql, params![flow, event_type, id])?;
        }
    }
    Ok(())
}

/// The caller must hold the lock on the whole store, so that no mark arrives after the sweep.
pub(crate) fn drop_projection(db: &dyn Db, id: ProjectionId) -> Result<()> {
    db.run("DELETE FROM projection_sources WHERE projection = ?1", params![id.0])?;
    let sql = "UPDATE projections SET signature = NULL, fault_chain = NULL, fault = NULL, totals = '' WHERE id = ?1";
    db.run(sql, params![id.0])
}

pub(crate) fn sweep(db: &dyn Db, id: ProjectionId) -> Result<()> {
    if !db.exists("SELECT 1 FROM projections WHERE id = ?1 AND signature IS NULL", params![id.0])? {
        return Ok(());
    }
    for (table, key) in [("projection_rows", "key"), ("projection_marks", "chain")] {
        let sql = format!(
            "DELETE FROM {table} WHERE projection = ?1 AND {key} <= (SELECT max({key}) FROM
                (SELECT {key} FROM {table} WHERE projection = ?1 ORDER BY {key} LIMIT {SWEEP_ROWS}) AS oldest)"
        );
        if db.run_and_count(&sql, params![id.0])? > 0 {
            return Ok(());
        }
    }
    db.run("UPDATE projections SET revision = -1 WHERE id = ?1", params![id.0])
}

pub(crate) fn scan(db: &dyn Db, id: ProjectionId) -> Result<()> {
    let sql = format!(
        "SELECT scanned, coalesce((SELECT key FROM executions WHERE key > scanned AND key <= scan_end
            ORDER BY key LIMIT 1 OFFSET {SCAN_ROWS}), scan_end)
        FROM projections WHERE id = ?1 AND signature IS NOT NULL"
    );
    let range = db.first(&sql, params![id.0], |row| Ok((row.get::<i64>(0)?, row.get::<i64>(1)?)))?;
    let Some((scanned, through)) = range else { return Ok(()) };
    let sql = "INSERT INTO projection_marks SELECT ?1, chain, 0 FROM executions WHERE key > ?2 AND key <= ?3
        AND (SELECT count(*) FROM projection_sources
            WHERE flow = executions.flow AND type = '' AND projection = ?1) > 0
        ON CONFLICT DO NOTHING";
    db.run(sql, params![id.0, scanned, through])?;
    db.run("UPDATE projections SET scanned = ?2 WHERE id = ?1", params![id.0, through])
}
