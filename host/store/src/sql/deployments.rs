//! Deployments.

use super::{db::Db, values::params};
use crate::traits::{Deployment, Result};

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
