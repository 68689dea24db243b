//! Deployments and modules.

use loom_journal::{Fingerprint, Millis};

use super::{db::Db, values::params};
use crate::traits::{Deployment, ModuleSweep, Result};

/// A module's `kept_at` is updated only if it is more than this many milliseconds old. So a command
/// that changes nothing seldom writes.
const KEPT_AT_PRECISION: i64 = 60_000;

pub(crate) fn deploy(db: &dyn Db, deployment: &Deployment) -> Result<bool> {
    db.run("UPDATE executions SET wake_at = 0 WHERE held IS NOT NULL", &[])?;
    let sql = "INSERT INTO deployments VALUES (?1, ?2) ON CONFLICT DO NOTHING";
    Ok(db.run_and_count(sql, params![deployment.version, deployment.catalog])? == 1)
}

/// Returns the latest deployment whose version lies between `from` and `to`, both included.
pub(crate) fn latest_between(db: &dyn Db, from: u64, to: u64) -> Result<Option<Deployment>> {
    let sql = "SELECT version, catalog FROM deployments WHERE version BETWEEN ?1 AND ?2 ORDER BY version DESC LIMIT 1";
    db.first(sql, params![from, to], |row| {
        Ok(Deployment { version: row.get(0)?, catalog: row.text_or_empty(1)?.unwrap_or_default() })
    })
}

/// Returns true if there is a deployment later than `version`.
pub(super) fn exists_after(db: &dyn Db, version: u64) -> Result<bool> {
    db.exists("SELECT 1 FROM deployments WHERE version > ?1", params![version])
}

pub(crate) fn module(db: &dyn Db, fingerprint: &Fingerprint) -> Result<Option<Vec<u8>>> {
    db.first("SELECT bytes FROM modules WHERE fingerprint = ?1", params![fingerprint], |row| row.get(0))
}

pub(crate) fn put_module(db: &dyn Db, fingerprint: &Fingerprint, bytes: &[u8], now: Millis) -> Result<()> {
    let sql = "SELECT kept_at, bytes = ?2 FROM modules WHERE fingerprint = ?1";
    let stored =
        db.first(sql, params![fingerprint, bytes], |row| Ok((row.get::<i64>(0)?, row.get::<bool>(1)?)))?;
    let Some((kept_at, is_intact)) = stored else {
        return db.run("INSERT INTO modules VALUES (?1, ?2, ?3)", params![fingerprint, now, bytes]);
    };
    if !is_intact {
        let sql = "UPDATE modules SET kept_at = ?2, bytes = ?3 WHERE fingerprint = ?1";
        db.run(sql, params![fingerprint, now, bytes])
    } else if kept_at.saturating_add(KEPT_AT_PRECISION) < now as i64 {
        db.run("UPDATE modules SET kept_at = ?2 WHERE fingerprint = ?1", params![fingerprint, now])
    } else {
        Ok(())
    }
}

pub(crate) fn sweep_modules(db: &dyn Db, sweep: &ModuleSweep) -> Result<Vec<Fingerprint>> {
    let sql = "SELECT fingerprint FROM modules WHERE kept_at < ?1
        AND (SELECT 1 FROM executions WHERE module = fingerprint LIMIT 1) IS NULL
        AND NOT EXISTS (SELECT 1 FROM deployments WHERE version > ?2)";
    let mut unused: Vec<Fingerprint> =
        db.all_undamaged(sql, params![sweep.kept_before, sweep.deployment], |row| row.get(0))?;
    unused.retain(|module| !sweep.deployed.contains(module));
    if !sweep.dry_run {
        for module in &unused {
            db.run("DELETE FROM modules WHERE fingerprint = ?1", params![module])?;
        }
    }
    Ok(unused)
}
