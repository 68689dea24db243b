//! The key-value pairs of `loom.state` and of the host, in the table `keyed`.

use super::{
    db::{Db, prefix_end},
    values::params,
};
use crate::traits::{Result, VersionedValue};

/// The key that [`probe`] writes and deletes.
pub(crate) const PROBE_KEY: &str = "#probe";

pub(crate) fn get(db: &dyn Db, key: &str) -> Result<VersionedValue> {
    let sql = "SELECT revision, value FROM keyed WHERE key = ?1";
    let found = db.first(sql, params![key], |row| {
        Ok(VersionedValue { revision: row.get(0)?, value: row.text_or_empty(1)? })
    })?;
    Ok(found.unwrap_or_default())
}

pub(crate) fn list(db: &dyn Db, prefix: &str) -> Result<Vec<(String, VersionedValue)>> {
    let sql = "SELECT key, revision, value FROM keyed WHERE key >= ?1 AND key < ?2 AND value IS NOT NULL ORDER BY key";
    db.all_undamaged(sql, params![prefix, prefix_end(prefix)], |row| {
        Ok((row.get(0)?, VersionedValue { revision: row.get(1)?, value: row.text_or_empty(2)? }))
    })
}

pub(super) fn put(db: &dyn Db, key: &str, new: &VersionedValue) -> Result<()> {
    let sql =
        "INSERT INTO keyed VALUES (?1, ?2, ?3) ON CONFLICT (key) DO UPDATE SET revision = ?2, value = ?3";
    db.run(sql, params![key, new.revision, new.value])
}

pub(crate) fn swap(db: &dyn Db, key: &str, new: &VersionedValue) -> Result<bool> {
    let old = get(db, key)?;
    if old.revision + 1 != new.revision {
        return Ok(old == *new);
    }
    put(db, key, new)?;
    Ok(true)
}

/// Writes `filler` and deletes it again, to check that the database accepts writes.
pub(crate) fn probe(db: &dyn Db, filler: &str) -> Result<()> {
    db.run("INSERT INTO keyed (key, revision, value) VALUES (?1, 0, ?2)", params![PROBE_KEY, filler])?;
    db.run("DELETE FROM keyed WHERE key = ?1", params![PROBE_KEY])
}
