//! Opening the database, and its connections: one [`Writer`] and a pool of readers.

use std::{
    fs::{DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Semaphore;

use super::writer::{Writer, begin, complete, wait_for_lock};
use crate::{Fault, Result};

pub(super) const FILE: &str = "loom.db";
const FORMAT_VERSION: i64 = 1;
const MAX_READERS: usize = 4;

/// A data folder cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The folder is out of reach.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The database is out of reach or damaged.
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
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
