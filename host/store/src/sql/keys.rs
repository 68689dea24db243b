//! Subjects' keys. Rows are only appended and all have one size, so SQLite overwrites each in place.

use super::{Db, params};
use crate::{KEY_BYTES, Result};

pub(crate) const SCHEMA: &str =
    "CREATE TABLE IF NOT EXISTS keys (id TEXT NOT NULL UNIQUE, key TEXT NOT NULL) STRICT;";

pub(super) fn get(db: &dyn Db, id: &str) -> Result<Option<String>> {
    db.one("SELECT rtrim(key) FROM keys WHERE id = ?1", params![id], |row| row.get(0))
}

pub(super) fn ids(db: &dyn Db) -> Result<Vec<String>> {
    db.all("SELECT id FROM keys", &[], |row| row.get(0))
}

pub(super) fn swap(db: &dyn Db, id: &str, old: Option<&str>, new: &str) -> Result<bool> {
    let padded = format!("{new:KEY_BYTES$}");
    match old {
        None => db.run("INSERT INTO keys VALUES (?1, ?2) ON CONFLICT DO NOTHING", params![id, padded])?,
        Some(old) => {
            db.run("UPDATE keys SET key = ?2 WHERE id = ?1 AND rtrim(key) = ?3", params![id, padded, old])?
        }
    };
    Ok(get(db, id)?.is_some_and(|now| now == new))
}
