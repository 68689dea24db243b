//! Subjects' keys, in a database of their own.
//!
//! No copy of a key may outlive it. So there is no WAL, and no connection stays open with pages
//! in its cache; and as rows are only appended and all have one size, each stays where it was
//! first written, and is overwritten there.

use std::{
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use rusqlite::{Connection, params};

use super::{
    reads::{all, one},
    writer::wait_for_lock,
    writes::run,
};
use crate::{Fault, KEY_BYTES, Result};

pub(super) const FILE: &str = "keys.db";
const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS keys (id TEXT NOT NULL UNIQUE, key TEXT NOT NULL) STRICT";

pub(super) enum Keys {
    Disk(PathBuf),
    Memory(Mutex<Connection>),
}

impl Keys {
    pub(super) fn in_memory() -> rusqlite::Result<Self> {
        let db = Connection::open_in_memory()?;
        db.execute_batch(SCHEMA).map(|()| Self::Memory(db.into()))
    }

    /// The file is made only if `work` writes, so that a lost one is not replaced by a read.
    pub(super) async fn with<T: Default + Send + 'static>(
        &self,
        writes: bool,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = match self {
            Self::Memory(db) => return work(&db.lock()),
            Self::Disk(path) => path.clone(),
        };
        let open =
            move || if writes || path.try_exists()? { work(&connect(&path)?) } else { Ok(T::default()) };
        tokio::task::spawn_blocking(open).await.map_err(|error| Fault(error.to_string()))?
    }
}

fn connect(path: &Path) -> Result<Connection> {
    // Never opened if it is there: closing any handle would drop this process's locks on it.
    static CREATING: Mutex<()> = Mutex::new(());
    let creating = CREATING.lock();
    drop(File::options().write(true).create_new(true).mode(0o600).open(path));
    drop(creating);
    let mut db = Connection::open(path)?;
    db.busy_handler(Some(wait_for_lock))?;
    db.execute_batch(&format!(
        "PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; {SCHEMA}"
    ))?;
    Ok(db)
}

pub(super) fn get(db: &Connection, id: &str) -> Result<Option<String>> {
    one(db, "SELECT rtrim(key) FROM keys WHERE id = ?1", [id], |row| row.get(0))
}

pub(super) fn ids(db: &Connection) -> Result<Vec<String>> {
    all(db, "SELECT id FROM keys", [], |row| row.get(0))
}

pub(super) fn swap(db: &Connection, id: &str, old: Option<&str>, new: &str) -> Result<bool> {
    let padded = format!("{new:KEY_BYTES$}");
    match old {
        None => run(db, "INSERT OR IGNORE INTO keys VALUES (?1, ?2)", params![id, padded])?,
        Some(old) => {
            run(db, "UPDATE keys SET key = ?2 WHERE id = ?1 AND rtrim(key) = ?3", params![id, padded, old])?
        }
    };
    Ok(get(db, id)?.is_some_and(|now| now == new))
}
