//! The notes of `loom.memory`, and their search index.

use super::{
    db::{Db, prefix_end},
    values::params,
};
use crate::traits::{MemoryNote, Result};

/// Notes are numbered from 1 with no gap, so the highest number is the count.
fn count(db: &dyn Db, scope: &str) -> Result<u64> {
    let sql = "SELECT no FROM notes WHERE scope = ?1 ORDER BY no DESC LIMIT 1";
    Ok(db.first(sql, params![scope], |row| row.get(0))?.unwrap_or(0))
}

pub(super) fn add(db: &dyn Db, note: &MemoryNote) -> Result<()> {
    let number = count(db, &note.scope)? + 1;
    db.run("INSERT INTO notes VALUES (?1, ?2, ?3)", params![note.scope, number, note.text])?;
    for term in &note.terms {
        db.run_batched("INSERT INTO note_terms VALUES (?1, ?2, ?3)", params![note.scope, term, number])?;
    }
    Ok(())
}

/// Deletes the notes of every scope that begins with `prefix`.
pub(super) fn delete_scopes(db: &dyn Db, prefix: &str) -> Result<()> {
    for table in ["notes", "note_terms"] {
        let sql = format!("DELETE FROM {table} WHERE scope >= ?1 AND scope < ?2");
        db.run(&sql, params![prefix, prefix_end(prefix)])?;
    }
    Ok(())
}

/// See [`StateStore::note_index`](crate::StateStore::note_index).
pub(crate) fn index(db: &dyn Db, scope: &str, terms: &[i64], limit: usize) -> Result<(u64, Vec<Vec<u64>>)> {
    let total = count(db, scope)?;
    let sql = "SELECT no FROM note_terms WHERE scope = ?1 AND term = ?2 ORDER BY no DESC LIMIT ?3";
    let mut numbers_by_term = Vec::new();
    for term in terms {
        numbers_by_term.push(db.all(sql, params![scope, term, limit], |row| row.get(0))?);
    }
    Ok((total, numbers_by_term))
}

pub(crate) fn texts(db: &dyn Db, scope: &str, numbers: &[u64]) -> Result<Vec<String>> {
    let sql = "SELECT text FROM notes WHERE scope = ?1 AND no = ?2";
    let mut texts = Vec::new();
    for number in numbers {
        if let Some(text) = db.first(sql, params![scope, number], |row| row.get(0))? {
            texts.push(text);
        }
    }
    Ok(texts)
}

pub(crate) fn of_subject(db: &dyn Db, subject: &str) -> Result<Vec<String>> {
    let sql = "SELECT text FROM notes WHERE scope >= ?1 AND scope < ?2 ORDER BY scope, no";
    let prefix = format!("{subject}/");
    db.all(sql, params![prefix, prefix_end(&prefix)], |row| row.get(0))
}
