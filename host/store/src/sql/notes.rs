//! The notes of `loom.memory`, and their index.

use super::{Db, end_of, params};
use crate::{Note, Result};

fn count(db: &dyn Db, scope: &str) -> Result<u64> {
    let sql = "SELECT no FROM notes WHERE scope = ?1 ORDER BY no DESC LIMIT 1";
    Ok(db.one(sql, params![scope], |row| row.get(0))?.unwrap_or(0))
}

pub(super) fn add(db: &dyn Db, Note { scope, text, terms }: &Note) -> Result<()> {
    let no = count(db, scope)? + 1;
    db.run("INSERT INTO notes VALUES (?1, ?2, ?3)", params![scope, no, text])?;
    terms.iter().try_for_each(|term| {
        db.gather("INSERT INTO note_terms VALUES (?1, ?2, ?3)", params![scope, term, no])
    })
}

/// Deletes the scopes that begin with `prefix`.
pub(super) fn forget(db: &dyn Db, prefix: &str) -> Result<()> {
    ["notes", "note_terms"].into_iter().try_for_each(|table| {
        db.run(
            &format!("DELETE FROM {table} WHERE scope >= ?1 AND scope < ?2"),
            params![prefix, end_of(prefix)],
        )
    })
}

pub(super) fn index(db: &dyn Db, scope: &str, terms: &[i64], most: usize) -> Result<(u64, Vec<Vec<u64>>)> {
    let sql = "SELECT no FROM note_terms WHERE scope = ?1 AND term = ?2 ORDER BY no DESC LIMIT ?3";
    let lists = terms.iter().map(|term| db.all(sql, params![scope, term, most], |row| row.get(0)));
    Ok((count(db, scope)?, lists.collect::<Result<_>>()?))
}

pub(super) fn texts(db: &dyn Db, scope: &str, numbers: &[u64]) -> Result<Vec<String>> {
    let sql = "SELECT text FROM notes WHERE scope = ?1 AND no = ?2";
    numbers.iter().filter_map(|no| db.one(sql, params![scope, no], |row| row.get(0)).transpose()).collect()
}

pub(super) fn of_subject(db: &dyn Db, subject: &str) -> Result<Vec<String>> {
    let (sql, prefix) =
        ("SELECT text FROM notes WHERE scope >= ?1 AND scope < ?2 ORDER BY scope, no", format!("{subject}/"));
    db.all(sql, params![prefix, end_of(&prefix)], |row| row.get(0))
}
