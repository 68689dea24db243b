//! The encryption keys of subjects.
//!
//! No row is ever deleted, and every key is padded to the same length. So SQLite overwrites a key in
//! place, and leaves no copy of the old key.

use super::{db::Db, values::params};
use crate::traits::{KEY_BYTES, Result};

pub(crate) const SCHEMA: &str =
    "CREATE TABLE IF NOT EXISTS keys (id TEXT NOT NULL UNIQUE, key TEXT NOT NULL) STRICT;";

pub(crate) fn get(db: &dyn Db, id: &str) -> Result<Option<String>> {
    db.first("SELECT rtrim(key) FROM keys WHERE id = ?1", params![id], |row| row.get(0))
}

pub(crate) fn ids(db: &dyn Db) -> Result<Vec<String>> {
    db.all("SELECT id FROM keys", &[], |row| row.get(0))
}

pub(crate) fn swap(db: &dyn Db, id: &str, old: Option<&str>, new: &str) -> Result<bool> {
    let padded = format!("{new:KEY_BYTES$}");
    match old {
        None => db.run("INSERT INTO keys VALUES (?1, ?2) ON CONFLICT DO NOTHING", params![id, padded])?,
        Some(old) => {
            db.run("UPDATE keys SET key = ?2 WHERE id = ?1 AND rtrim(key) = ?3", params![id, padded, old])?
        }
    };
    Ok(get(db, id)?.is_some_and(|stored| stored == new))
}
