//! Connections: one writer that commits many callers' work together, and a pool of readers.

use std::{
    any::Any,
    fs::{DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{Semaphore, oneshot};

use crate::{Fault, Result};

pub(super) const FILE: &str = "loom.db";
const FORMAT_VERSION: i64 = 1;
/// Past this, one transaction would hold the write lock too long for other processes.
const MAX_GROUP: usize = 512;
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

type Value = Box<dyn Any + Send>;
type Work = Box<dyn FnOnce(&Connection) -> Result<Value> + Send>;
type Job = (Work, oneshot::Sender<Result<Value>>);

pub(super) enum Database {
    Disk { writer: Option<(mpsc::Sender<Job>, JoinHandle<()>)>, readers: Arc<Readers> },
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
        let (jobs, queue) = mpsc::channel();
        let thread =
            thread::Builder::new().name("loom-writer".into()).spawn(move || write(&connection, &queue))?;
        let readers = Readers { path, idle: Mutex::default(), room: Semaphore::new(MAX_READERS) };
        Ok(Self::Disk { writer: Some((jobs, thread)), readers: Arc::new(readers) })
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
        let jobs = match self {
            Self::Memory(connection) => return transaction(&connection.lock(), "BEGIN", work),
            Self::Disk { writer, .. } => &writer.as_ref().expect("taken only on drop").0,
        };
        let stopped = || Fault("its writer has stopped".into());
        let (reply, answer) = oneshot::channel();
        jobs.send((Box::new(|db| Ok(Box::new(work(db)?))), reply)).map_err(|_| stopped())?;
        Ok(*answer.await.map_err(|_| stopped())??.downcast().expect("the job's own value"))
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
            let result = transaction(&connection, "BEGIN", work);
            readers.idle.lock().push(connection);
            result
        };
        tokio::task::spawn_blocking(read).await.map_err(|error| Fault(error.to_string()))?
    }
}

impl Drop for Database {
    /// The last connection to close folds the WAL back into the database file.
    fn drop(&mut self) {
        if let Self::Disk { writer, readers } = self
            && let Some((jobs, thread)) = writer.take()
        {
            readers.idle.lock().clear();
            drop(jobs);
            let _ = thread.join();
        }
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open(path)?;
    // SQLite's own handler backs off to 100 ms, and a busy neighbour would starve it.
    connection.busy_handler(Some(|tries| {
        thread::sleep(Duration::from_millis(1));
        tries < 5000
    }))?;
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

/// Whatever queued up during the last commit shares the next one.
fn write(connection: &Connection, queue: &mpsc::Receiver<Job>) {
    while let Ok(first) = queue.recv() {
        let (works, replies): (Vec<_>, Vec<_>) =
            [first].into_iter().chain(queue.try_iter()).take(MAX_GROUP).unzip();
        let run = |db: &Connection| works.into_iter().map(|work| work(db)).collect::<Result<Vec<_>>>();
        // A caller that has gone needs no reply.
        match transaction(connection, "BEGIN IMMEDIATE", run) {
            Ok(values) => replies.into_iter().zip(values).for_each(|(reply, it)| drop(reply.send(Ok(it)))),
            Err(fault) => replies.into_iter().for_each(|reply| drop(reply.send(Err(fault.clone())))),
        }
    }
}

fn transaction<T>(db: &Connection, begin: &str, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
    db.prepare_cached(begin)?.execute([])?;
    let result = work(db).and_then(|value| Ok(db.prepare_cached("COMMIT")?.execute([]).map(|_| value)?));
    if !db.is_autocommit() {
        db.execute_batch("ROLLBACK")?;
    }
    result
}
