//! The main database of a data folder, or a database in memory.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use loom_journal::Millis;
use parking_lot::Mutex;
use rusqlite::{Connection, functions::FunctionFlags};
use tokio::sync::Semaphore;

use super::{
    backup,
    connection::{connect, transaction, without_waiting},
    folder::{self, COPIED_FILE, DATABASE_FILE},
    formats::open_and_migrate,
    writer::Writer,
};
use crate::{
    node_locks::NodeLocks,
    open_error::OpenError,
    sql::db::Db,
    traits::{ActivityCursor, Fault, Result},
};

const MAX_READERS: usize = 4;
/// A WAL of this size is truncated even while it is in use. SQLite cannot restart the WAL by itself
/// while readers always overlap.
const LARGE_WAL_BYTES: u64 = 16 << 20;
/// A smaller WAL is truncated only after it has been idle for this long, because a commit that grows
/// the WAL takes nearly twice the time.
const WAL_IDLE_TIME: Duration = Duration::from_secs(5);

pub(crate) enum Database {
    /// The writer is the last field, so its connection closes last and checkpoints the WAL.
    Disk {
        readers: Arc<ReaderPool>,
        writer: Writer,
    },
    Memory(Mutex<Connection>),
}

pub(crate) struct ReaderPool {
    path: PathBuf,
    idle: Mutex<Vec<Connection>>,
    /// Limits how many reads run at once.
    slots: Semaphore,
}

impl Database {
    /// Opens the database of a data folder. Creates the folder and migrates the database if necessary.
    pub(crate) fn open(folder: &Path) -> std::result::Result<Self, OpenError> {
        folder::create(folder)?;
        // SQLite does not wait for a lock when it switches a new database to WAL mode.
        let _opening = folder::lock_for_opening(folder)?;

        if folder.join(COPIED_FILE).exists() {
            return Err(OpenError::Refused(
                "it has been copied to PostgreSQL; give --database-url, or remove the file `copied` from the folder to run its executions here as well",
            ));
        }
        let path = folder.join(DATABASE_FILE);
        let connection = open_and_migrate(&path)?;
        let readers = ReaderPool { path, idle: Mutex::default(), slots: Semaphore::new(MAX_READERS) };
        Ok(Self::Disk { readers: Arc::new(readers), writer: Writer::start(connection)? })
    }

    /// Creates a database in memory. `now` is the clock that leases use.
    pub(crate) fn in_memory(
        now: impl Fn() -> Millis + Send + 'static,
    ) -> std::result::Result<Self, OpenError> {
        let connection = open_and_migrate(Path::new(":memory:"))?;
        connection.create_scalar_function("now", 0, FunctionFlags::SQLITE_UTF8, move |_| Ok(now()))?;
        Ok(Self::Memory(Mutex::new(connection)))
    }

    /// Runs `work` in a transaction, and returns once the transaction is on disk.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match self {
            Self::Memory(connection) => transaction(&connection.lock(), work),
            Self::Disk { writer, .. } => writer.write(work).await,
        }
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
        let _slot = readers.slots.acquire().await;
        let readers = readers.clone();
        let read = move || {
            let idle = readers.idle.lock().pop();
            let connection = match idle {
                Some(connection) => connection,
                None => connect(&readers.path)?,
            };
            let result = transaction(&connection, work);
            readers.idle.lock().push(connection);
            result
        };
        tokio::task::spawn_blocking(read).await.map_err(Fault::passing)?
    }

    /// Runs `work` on the caller's thread, with no transaction. Returns `None` if no connection is idle,
    /// if `work` would have to wait for a lock, or if it fails. The caller then uses [`read`](Self::read).
    pub(crate) fn try_read_inline<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Option<T> {
        let Self::Disk { readers, .. } = self else { return None };
        let connection = readers.idle.lock().pop()?;
        let result = without_waiting(|| work(&connection));
        readers.idle.lock().push(connection);
        result.ok()
    }

    pub(crate) async fn wait_for_activity(
        &self,
        cursor: ActivityCursor,
        locks: &NodeLocks,
    ) -> ActivityCursor {
        match self {
            Self::Memory(_) => cursor,
            Self::Disk { writer, .. } => writer.activity().wait(cursor, locks).await,
        }
    }

    /// Fails if the disk is full.
    pub(crate) fn check_space(&self) -> Result<()> {
        match self.path() {
            Some(path) => folder::check_space(&path),
            None => Ok(()),
        }
    }

    /// Writes a snapshot of the database to the empty file `target`.
    pub(crate) async fn copy_to(&self, target: &Path) -> Result<()> {
        let Some(path) = self.path() else { return Err(Fault::permanent("the store holds nothing yet")) };
        let target = target.to_owned();
        on_new_connection(path, move |db| backup::copy_without_projections(db, &target)).await
    }

    /// Returns free pages to the file system. The result is the number of bytes freed.
    pub(crate) async fn shrink(&self) -> Result<u64> {
        let mut total = 0;
        while let bytes @ 1.. = self.write(free_some_pages).await? {
            total += bytes;
        }
        self.truncate_wal(total > 0).await?;
        Ok(total)
    }

    /// Truncates the WAL if it is large or idle, or if `force` is true. Returns true if the WAL was empty
    /// already.
    pub(crate) async fn truncate_wal(&self, force: bool) -> Result<bool> {
        let Some(path) = self.path() else { return Ok(true) };
        let wal = fs::metadata(path.with_extension("db-wal"))?;
        let is_small_and_in_use =
            wal.len() < LARGE_WAL_BYTES && wal.modified()?.elapsed().is_ok_and(|age| age < WAL_IDLE_TIME);
        if wal.len() == 0 {
            return Ok(true);
        }
        if force || !is_small_and_in_use {
            on_new_connection(path, |db| {
                // Writers wait during the checkpoint, so it soon gives up on a long reader, such as a backup.
                db.busy_timeout(Duration::from_millis(100))?;
                Ok(db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
            })
            .await?;
        }
        Ok(false)
    }

    fn path(&self) -> Option<PathBuf> {
        match self {
            Self::Disk { readers, .. } => Some(readers.path.clone()),
            Self::Memory(_) => None,
        }
    }
}

/// Runs `work` on a connection of its own, outside any transaction.
async fn on_new_connection(
    path: PathBuf,
    work: impl FnOnce(&Connection) -> Result<()> + Send + 'static,
) -> Result<()> {
    tokio::task::spawn_blocking(move || work(&connect(&path)?)).await.map_err(Fault::passing)?
}

/// Frees so few pages that other writers hardly wait. Returns the number of bytes freed.
fn free_some_pages(db: &Connection) -> Result<u64> {
    let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    let file_size = || db.query_row(sql, [], |row| row.get::<_, u64>(0));
    let before = file_size()?;
    db.for_each_row("PRAGMA incremental_vacuum(2048)", &[], &mut |_| Ok(true))?;
    Ok(before - file_size()?)
}
