//! Opening the database, and its connections: one [`Writer`] and a pool of readers.

use std::{
    fs::{self, DirBuilder, File},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Semaphore;

use super::{
    keys,
    writer::{Writer, begin, complete, wait_for_lock},
};
use crate::{Fault, Result};

pub(super) const FILE: &str = "loom.db";
const FORMAT_VERSION: i64 = 1;
const MAX_READERS: usize = 4;
/// Readers that always overlap keep SQLite from starting the WAL again by itself.
const LARGE_WAL: u64 = 16 << 20;
const IDLE: Duration = Duration::from_secs(2);

/// A data folder cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The folder is out of reach.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The database is out of reach or damaged.
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    /// A backup cannot be restored.
    #[error("{0}")]
    Unrestorable(&'static str),
    /// A later Loom wrote it.
    #[error("it has format version {0}, and this loom reads version {FORMAT_VERSION}; upgrade loom")]
    Newer(i64),
}

pub(super) enum Database {
    /// The writer closes last, and so folds the WAL back into the database file.
    Disk {
        readers: Arc<Readers>,
        writer: Writer,
    },
    Memory(Mutex<Connection>),
}

pub(super) struct Readers {
    path: PathBuf,
    idle: Mutex<Vec<Connection>>,
    room: Semaphore,
}

impl Database {
    pub(super) fn open(folder: &Path) -> std::result::Result<Self, OpenError> {
        // Journals hold every input and output.
        DirBuilder::new().mode(0o700).recursive(true).create(folder)?;
        // SQLite does not wait its turn to switch a new database to WAL.
        let opening = File::create(folder.join("open.lock"))?;
        opening.lock()?;

        let path = folder.join(FILE);
        let connection = connect(&path)?;
        prepare(&connection)?;
        let readers = Readers { path, idle: Mutex::default(), room: Semaphore::new(MAX_READERS) };
        Ok(Self::Disk { readers: Arc::new(readers), writer: Writer::start(connection)? })
    }

    pub(super) fn in_memory() -> std::result::Result<Self, OpenError> {
        let connection = connect(Path::new(":memory:"))?;
        prepare(&connection)?;
        Ok(Self::Memory(Mutex::new(connection)))
    }

    /// Runs `work` in a transaction, and answers once that is on disk. An error fails the whole
    /// group, so `work` reports a refusal as a value, before it writes anything.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match self {
            Self::Memory(connection) => transaction(&connection.lock(), work),
            Self::Disk { writer, .. } => writer.write(work).await,
        }
    }

    /// Runs `work` on one snapshot.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let readers = match self {
            Self::Memory(connection) => return work(&connection.lock()),
            Self::Disk { readers, .. } => readers,
        };
        let _room = readers.room.acquire().await;
        let readers = readers.clone();
        let read = move || {
            let idle = readers.idle.lock().pop();
            let connection = idle.map_or_else(|| connect(&readers.path), Ok)?;
            let result = transaction(&connection, work);
            readers.idle.lock().push(connection);
            result
        };
        tokio::task::spawn_blocking(read).await.map_err(|error| Fault(error.to_string()))?
    }
}

impl Database {
    fn path(&self) -> Option<PathBuf> {
        if let Self::Disk { readers, .. } = self { Some(readers.path.clone()) } else { None }
    }

    /// Runs `work` on a connection of its own, outside any transaction.
    async fn apart(
        path: PathBuf,
        work: impl FnOnce(&Connection) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        tokio::task::spawn_blocking(move || work(&connect(&path)?))
            .await
            .map_err(|error| Fault(error.to_string()))?
    }

    pub(super) async fn copy_to(&self, target: &Path) -> Result<()> {
        let (path, target) = (self.path().ok_or(Fault("it holds nothing yet".into()))?, target.to_owned());
        Self::apart(path, move |db| copy(db, &target).map_err(|error| Fault(error.to_string()))).await
    }

    pub(super) async fn shrink_wal(&self, at_once: bool) -> Result<()> {
        let Some(path) = self.path() else { return Ok(()) };
        let wal = fs::metadata(path.with_extension("db-wal"))?;
        let can_wait = wal.len() < LARGE_WAL && wal.modified()?.elapsed().is_ok_and(|age| age < IDLE);
        if wal.len() == 0 || (can_wait && !at_once) {
            return Ok(());
        }
        Self::apart(path, |db| {
            // Writers wait meanwhile, so it gives up soon on a long reader, such as a backup.
            db.busy_timeout(Duration::from_millis(100))?;
            Ok(db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
        })
        .await
    }
}

pub(super) fn copy(db: &Connection, target: &Path) -> std::result::Result<(), OpenError> {
    // Absolute, so that it cannot be taken for a URI.
    db.execute("VACUUM INTO ?1", [std::path::absolute(target)?.to_string_lossy()])?;
    Ok(File::open(target)?.sync_all()?)
}

/// Checks a backup and its keys, and copies them to a scratch folder inside `folder`.
pub(super) fn stage(
    backup: &Path,
    keys: Option<&Path>,
    folder: &Path,
) -> std::result::Result<tempfile::TempDir, OpenError> {
    if [FILE, keys::FILE].iter().any(|file| folder.join(file).exists()) {
        return Err(OpenError::Unrestorable(
            "the data folder has a database already; give an empty one with --data",
        ));
    }
    let check = |path: &Path, table: &str, why| {
        let db = Connection::open_with_flags(
            std::path::absolute(path)?,
            rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY,
        )?;
        let sql =
            "SELECT quick_check = 'ok' AND ?1 IN (SELECT name FROM sqlite_schema) FROM pragma_quick_check";
        if db.query_row(sql, [table], |row| row.get(0))? { Ok(db) } else { Err(OpenError::Unrestorable(why)) }
    };
    let db = check(backup, "executions", "it is damaged, or not a file that `loom backup` wrote")?;
    let keys = keys
        .map(|keys| check(keys, "keys", "its keys are damaged, or not a file that `loom backup` wrote"))
        .transpose()?;
    DirBuilder::new().mode(0o700).recursive(true).create(folder)?;
    let scratch = tempfile::tempdir_in(folder)?;
    copy(&db, &scratch.path().join(FILE))?;
    keys.iter().try_for_each(|db| copy(db, &scratch.path().join(keys::FILE)))?;
    Ok(scratch)
}

/// Makes the database in `scratch` that of `folder`, unless one has appeared there.
pub(super) fn publish(scratch: &Path, folder: &Path) -> std::result::Result<(), OpenError> {
    let staged = scratch.join(FILE);
    connect(&staged)?.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
    let keys = scratch.join(keys::FILE);
    if keys.exists() {
        fs::set_permissions(&keys, fs::Permissions::from_mode(0o600))?;
        fs::hard_link(keys, folder.join(keys::FILE))?;
    }
    fs::hard_link(staged, folder.join(FILE))?;
    Ok(File::open(folder)?.sync_all()?)
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open(path)?;
    connection.busy_handler(Some(wait_for_lock))?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

fn prepare(connection: &Connection) -> std::result::Result<(), OpenError> {
    let version: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version > FORMAT_VERSION {
        return Err(OpenError::Newer(version));
    }
    if version == 0 {
        // It can be chosen only before the first page is written.
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
    }
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA journal_size_limit = 67108864;",
    )?;
    if version == 0 {
        let schema = include_str!("schema.sql");
        connection
            .execute_batch(&format!("BEGIN; {schema} PRAGMA user_version = {FORMAT_VERSION}; COMMIT"))?;
    }
    Ok(())
}

fn transaction<T>(db: &Connection, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
    begin(db, "BEGIN").and_then(|()| complete(db, work))
}
