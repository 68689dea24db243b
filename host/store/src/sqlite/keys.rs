//! The separate database that holds the subjects' encryption keys.
//!
//! No copy of a key may outlive the key. So this database has no WAL, and no connection stays open with
//! pages in its cache. Rows are never deleted and all have the same size, so each key stays where it was
//! first written, and is overwritten there.

use std::{
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use rusqlite::Connection;

use super::{connection::wait_for_lock, folder::KEYS_FILE};
use crate::{
    sql::encryption_keys::SCHEMA,
    traits::{Fault, Result},
};

pub(crate) enum KeyDatabase {
    Disk(PathBuf),
    Memory(Mutex<Connection>),
}

impl KeyDatabase {
    pub(crate) fn in_folder(folder: &Path) -> Self {
        Self::Disk(folder.join(KEYS_FILE))
    }

    pub(crate) fn in_memory() -> rusqlite::Result<Self> {
        let db = Connection::open_in_memory()?;
        db.execute_batch(SCHEMA)?;
        Ok(Self::Memory(db.into()))
    }

    /// Runs `work`, or returns the default value if the file does not exist. A read never creates the
    /// file, so a lost file is not replaced with an empty one.
    pub(crate) async fn read<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(false, work).await
    }

    /// Runs `work`, and creates the file first if it does not exist.
    pub(crate) async fn write<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(true, work).await
    }

    async fn run<T: Default + Send + 'static>(
        &self,
        may_create: bool,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = match self {
            Self::Memory(db) => return work(&db.lock()),
            Self::Disk(path) => path.clone(),
        };
        let run = move || {
            if may_create || path.try_exists()? { work(&connect(&path)?) } else { Ok(T::default()) }
        };
        tokio::task::spawn_blocking(run).await.map_err(Fault::passing)?
    }
}

fn connect(path: &Path) -> Result<Connection> {
    // This creates the file so that only its owner can read it. It must not open a file that exists,
    // because closing any handle on a file drops all of this process's locks on that file.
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
