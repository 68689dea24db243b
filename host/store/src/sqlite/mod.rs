//! SQLite: a data folder that the processes of one machine can share, each with one [`Writer`] and
//! a pool of readers.

mod access;
mod changes;
mod files;
mod formats;
mod groups;
mod keys;
mod locks;
mod writer;

use std::{
    fs::{self, DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use changes::Changes;
pub(crate) use files::{Handover, copy, publish, stage};
use formats::open_current;
pub(crate) use keys::Keys;
pub(crate) use locks::Locks;
use loom_journal::Millis;
use parking_lot::Mutex;
use rusqlite::{Connection, config::DbConfig, functions::FunctionFlags};
use tokio::sync::Semaphore;
use writer::{Writer, begin, complete, impatiently, wait_for_lock};

use crate::{Fault, Mark, OpenError, Result, sql::Db};

pub(crate) const FILE: &str = "loom.db";
const MAX_READERS: usize = 4;
/// Readers that always overlap keep SQLite from starting the WAL again by itself.
const LARGE_WAL: u64 = 16 << 20;
/// Not sooner, as a commit that makes the WAL longer takes nearly twice the time.
const IDLE: Duration = Duration::from_secs(5);
/// With less room than this a disk counts as full, although a small commit may still fit into the WAL.
const LEAST_ROOM: u64 = 1 << 20;

pub(crate) enum Database {
    /// The writer closes last, and so folds the WAL back into the database file.
    Disk {
        readers: Arc<Readers>,
        writer: Writer,
    },
    Memory(Mutex<Connection>),
}

pub(crate) struct Readers {
    path: PathBuf,
    idle: Mutex<Vec<Connection>>,
    room: Semaphore,
}

impl Database {
    pub(crate) fn open(folder: &Path) -> std::result::Result<Self, OpenError> {
        // Journals hold every input and output.
        DirBuilder::new().mode(0o700).recursive(true).create(folder)?;
        // SQLite does not wait its turn to switch a new database to WAL.
        let opening = File::create(folder.join("open.lock"))?;
        opening.lock()?;

        if folder.join(files::RETIRED).exists() {
            return Err(OpenError::Refused(
                "it has been copied to PostgreSQL; give --database-url, or remove the file `copied` from it to run its executions here as well",
            ));
        }
        let path = folder.join(FILE);
        let connection = open_current(&path)?;
        let readers = Readers { path, idle: Mutex::default(), room: Semaphore::new(MAX_READERS) };
        Ok(Self::Disk { readers: Arc::new(readers), writer: Writer::start(connection)? })
    }

    pub(crate) fn in_memory(
        now: impl Fn() -> Millis + Send + 'static,
    ) -> std::result::Result<Self, OpenError> {
        let connection = open_current(Path::new(":memory:"))?;
        connection.create_scalar_function("now", 0, FunctionFlags::SQLITE_UTF8, move |_| Ok(now()))?;
        Ok(Self::Memory(Mutex::new(connection)))
    }

    /// Runs `work` in a transaction, and answers once that is on disk.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match self {
            Self::Memory(connection) => transaction(&connection.lock(), work),
            Self::Disk { writer, .. } => writer.write(work).await,
        }
    }

    pub(crate) async fn changed(&self, mark: Mark, locks: &Locks) -> Mark {
        match self {
            Self::Memory(_) => mark,
            Self::Disk { writer, .. } => writer.changes().after(mark, locks).await,
        }
    }

    /// Runs `work` with no transaction on the caller's thread, if that needs no wait and meets no fault.
    pub(crate) fn peek<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Option<T> {
        let Self::Disk { readers, .. } = self else { return None };
        let connection = readers.idle.lock().pop()?;
        let result = impatiently(|| work(&connection));
        readers.idle.lock().push(connection);
        result.ok()
    }

    /// Runs `work` on one snapshot.
    pub(crate) async fn read<T: Send + 'static>(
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
        tokio::task::spawn_blocking(read).await.map_err(Fault::passing)?
    }
}

impl Database {
    fn path(&self) -> Option<PathBuf> {
        if let Self::Disk { readers, .. } = self { Some(readers.path.clone()) } else { None }
    }

    pub(crate) fn check_space(&self) -> Result<()> {
        self.path().map_or(Ok(()), |path| check_space(&path))
    }

    /// Runs `work` on a connection of its own, outside any transaction.
    async fn apart(
        path: PathBuf,
        work: impl FnOnce(&Connection) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        tokio::task::spawn_blocking(move || work(&connect(&path)?)).await.map_err(Fault::passing)?
    }

    pub(crate) async fn copy_to(&self, target: &Path) -> Result<()> {
        let (path, target) =
            (self.path().ok_or(Fault::permanent("it holds nothing yet"))?, target.to_owned());
        Self::apart(path, move |db| copy(db, &target)).await
    }

    /// Gives free pages back to the file system, and says how many bytes.
    pub(crate) async fn shrink(&self) -> Result<u64> {
        let some = |db: &Connection| {
            let size = || {
                db.query_row(
                    "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
                    [],
                    |it| it.get(0),
                )
            };
            let before: u64 = size()?;
            // Few enough that other writers hardly wait.
            db.each("PRAGMA incremental_vacuum(2048)", &[], &mut |_| Ok(true))?;
            Ok(before - size()?)
        };
        let mut total = 0;
        while let bytes @ 1.. = self.write(some).await? {
            total += bytes;
        }
        self.shrink_wal(total > 0).await.map(|_| total)
    }

    /// True if it was empty already.
    pub(crate) async fn shrink_wal(&self, at_once: bool) -> Result<bool> {
        let Some(path) = self.path() else { return Ok(true) };
        let wal = fs::metadata(path.with_extension("db-wal"))?;
        let can_wait = wal.len() < LARGE_WAL && wal.modified()?.elapsed().is_ok_and(|age| age < IDLE);
        if wal.len() == 0 || (can_wait && !at_once) {
            return Ok(wal.len() == 0);
        }
        Self::apart(path, |db| {
            // Writers wait meanwhile, so it gives up soon on a long reader, such as a backup.
            db.busy_timeout(Duration::from_millis(100))?;
            Ok(db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
        })
        .await?;
        Ok(false)
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open(path)?;
    connection.busy_handler(Some(wait_for_lock))?;
    // Or a statement would be compiled again whenever its parameters change.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

/// Fails if the file system that holds `path` says that it is full.
pub(crate) fn check_space(path: &Path) -> Result<()> {
    match rustix::fs::statvfs(path) {
        // Some network file systems give no sizes at all.
        Ok(disk) if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_ROOM => {
            Err(Fault::passing("the disk is full"))
        }
        _ => Ok(()),
    }
}

pub(crate) fn transaction<T>(db: &Connection, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
    begin(db, "BEGIN").and_then(|()| complete(db, work))
}
