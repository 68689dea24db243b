//! The separate database that holds the subjects' encryption keys.
//!
//! No copy of a key may outlive the key. So this database has no WAL, and no connection keeps its
//! pages between calls. Rows are never deleted and all have the same size, so each key stays where it was
//! first written, and is overwritten there.

use std::{
    fs::{self, File},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use rusqlite::Connection;

use super::{
    connection::{wait_for_lock, without_waiting},
    folder::KEYS_FILE,
};
use crate::{
    sql::encryption_keys::SCHEMA,
    traits::{Fault, Result},
};

/// Opening another connection takes about this long.
const MAX_WAIT_FOR_IDLE: Duration = Duration::from_micros(200);

pub(crate) enum KeyDatabase {
    Disk(Arc<KeyFile>),
    Memory(Mutex<Connection>),
}

pub(crate) struct KeyFile {
    path: PathBuf,
    /// Opening the file takes ten times as long as reading a key, so one connection stays open.
    idle: Mutex<Option<OpenFile>>,
}

struct OpenFile {
    db: Connection,
    /// The file may be replaced by a backup, or be lost, while the connection is open.
    inode: u64,
}

impl KeyFile {
    /// Runs `work` on the idle connection. Returns `None` if that is missing or busy, or if its file is no longer at
    /// the path.
    fn on_idle<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Option<Result<T>> {
        let inode = fs::metadata(&self.path).ok().map(|metadata| metadata.ino());
        let mut idle = self.idle.try_lock_for(MAX_WAIT_FOR_IDLE)?;
        idle.take_if(|file| Some(file.inode) != inode);
        Some(idle.as_ref()?.run(work))
    }

    fn on_new<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        create_if_missing(&self.path);
        // If the file is replaced between these two lines, the next call only opens it again.
        let inode = fs::metadata(&self.path)?.ino();
        let file = OpenFile { db: connect(&self.path)?, inode };
        let value = file.run(work)?;
        *self.idle.lock() = Some(file);
        Ok(value)
    }
}

impl OpenFile {
    fn run<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let result = work(&self.db);
        self.db.release_memory()?;
        result
    }
}

impl KeyDatabase {
    pub(crate) fn in_folder(folder: &Path) -> Self {
        Self::Disk(Arc::new(KeyFile { path: folder.join(KEYS_FILE), idle: Mutex::default() }))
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

    /// Runs a short read on the caller's thread. Returns `None` if that would have to wait, or if it fails.
    pub(crate) fn try_read_inline<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Option<T> {
        let Self::Disk(file) = self else { return None };
        without_waiting(|| file.on_idle(work))?.ok()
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
        let file = match self {
            Self::Memory(db) => return work(&db.lock()),
            Self::Disk(file) => file.clone(),
        };
        let run = move || {
            if may_create || file.path.try_exists()? { file.on_new(work) } else { Ok(T::default()) }
        };
        tokio::task::spawn_blocking(run).await.map_err(Fault::passing)?
    }
}

/// Creates the file so that only its owner can read it. This must not open a file that exists, because closing any
/// handle on a file drops all of this process's locks on that file.
fn create_if_missing(path: &Path) {
    static CREATING: Mutex<()> = Mutex::new(());
    let _creating = CREATING.lock();
    drop(File::options().write(true).create_new(true).mode(0o600).open(path));
}

fn connect(path: &Path) -> Result<Connection> {
    let mut db = Connection::open(path)?;
    db.busy_handler(Some(wait_for_lock))?;
    db.execute_batch(&format!(
        "PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; {SCHEMA}"
    ))?;
    Ok(db)
}
