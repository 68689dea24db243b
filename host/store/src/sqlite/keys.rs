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
use rusqlite::Connection;

use super::writer::wait_for_lock;
use crate::{Fault, Result, sql::keys::SCHEMA};

pub(super) const FILE: &str = "keys.db";

pub(crate) enum Keys {
    Disk(PathBuf),
    Memory(Mutex<Connection>),
}

impl Keys {
    pub(crate) fn of(folder: &Path) -> Self {
        Self::Disk(folder.join(FILE))
    }

    pub(crate) fn in_memory() -> rusqlite::Result<Self> {
        let db = Connection::open_in_memory()?;
        db.execute_batch(SCHEMA).map(|()| Self::Memory(db.into()))
    }

    /// The file is made only if `work` writes, so that a lost one is not replaced by a read.
    pub(crate) async fn with<T: Default + Send + 'static>(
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
        tokio::task::spawn_blocking(open).await.map_err(Fault::passing)?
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
