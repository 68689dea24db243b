//! The index of executions by their attributes. [`lists`](super::lists) reads it.

use loom_journal::Digest;

use super::{db::Db, values::params};
use crate::traits::Result;

/// Indexes the execution `key` under `terms`. It must have no terms yet.
pub(super) fn add(db: &dyn Db, key: i64, terms: &[Digest]) -> Result<()> {
    let sql = "INSERT INTO attributes SELECT ?2, started_at, key FROM executions WHERE key = ?1";
    terms.iter().try_for_each(|term| db.run(sql, params![key, term.to_string()]))
}

pub(super) fn replace(db: &dyn Db, key: i64, terms: &[Digest]) -> Result<()> {
    db.run("DELETE FROM attributes WHERE execution = ?1", params![key])?;
    add(db, key, terms)
}

/// Indexes the execution `to` under the terms of its predecessor `from`.
pub(super) fn pass_on(db: &dyn Db, from: i64, to: i64) -> Result<()> {
    let sql =
        "INSERT INTO attributes SELECT term, executions.started_at, key FROM attributes CROSS JOIN executions
        WHERE execution = ?1 AND key = ?2";
    db.run(sql, params![from, to])
}
