//! One node's connections to a PostgreSQL database.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::{sync::Semaphore, task::spawn_blocking};

use super::{
    connection::PgConnection, faults::thread_stopped, formats::connect_and_migrate,
    notifications::Notifications, shared_reads::SharedReads, url::DatabaseUrl, writers::Writers,
};
use crate::{open_error::OpenError, sql::db::Db, traits::Result};

const MAX_READERS: usize = 4;

pub(crate) struct Postgres {
    pub(crate) writers: Writers,
    pub(crate) shared_reads: SharedReads,
    readers: Arc<ReaderPool>,
    pub(crate) notifications: Notifications,
}

struct ReaderPool {
    url: DatabaseUrl,
    idle: Mutex<Vec<PgConnection>>,
    /// Limits how many reads run at once.
    slots: Semaphore,
}

impl ReaderPool {
    /// Runs `work` on an idle connection or a new one. A connection on which `work` fails is closed.
    fn run<T>(&self, work: impl Fn(&PgConnection) -> Result<T>) -> Result<T> {
        let run_on = |connection: PgConnection| {
            let value = work(&connection)?;
            self.idle.lock().push(connection);
            Ok(value)
        };
        let idle = self.idle.lock().pop();
        // The server may have closed an idle connection, so a failure on one is retried on a new connection.
        if let Some(connection) = idle
            && let Ok(value) = run_on(connection)
        {
            return Ok(value);
        }
        run_on(PgConnection::open(&self.url)?)
    }
}

impl Postgres {
    /// Connects, and creates or migrates the tables if no other node has done so.
    pub(crate) async fn open(url: DatabaseUrl) -> std::result::Result<Self, OpenError> {
        let connect = {
            let url = url.clone();
            move || connect_and_migrate(&url)
        };
        let connection = spawn_blocking(connect).await.map_err(thread_stopped)??;
        let writers = Writers::start(&url)?;
        let notifications = Notifications::start(url.clone());
        let readers = ReaderPool { url, idle: vec![connection].into(), slots: Semaphore::new(MAX_READERS) };
        Ok(Self { writers, shared_reads: SharedReads::default(), readers: Arc::new(readers), notifications })
    }

    pub(crate) fn url(&self) -> &DatabaseUrl {
        &self.readers.url
    }

    /// Runs `work` on one snapshot.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&PgConnection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.read_without_transaction(move |connection| {
            // The snapshot holds no lock that a write needs, so `work` may be slow.
            connection.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", &[])?;
            let value = work(connection)?;
            // Unlike `run`, this sends the statement at once.
            connection.run_and_count("COMMIT", &[])?;
            Ok(value)
        })
        .await
    }

    /// Runs `work` outside any transaction. That is enough for a single statement.
    pub(crate) async fn read_without_transaction<T: Send + 'static>(
        &self,
        work: impl Fn(&PgConnection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _slot = self.readers.slots.acquire().await;
        let readers = self.readers.clone();
        spawn_blocking(move || readers.run(work)).await.map_err(thread_stopped)?
    }

    /// Runs `work` on a connection of its own, in the transaction that the statement `begin` starts. The
    /// transaction may scan whole tables, and may be idle for any length of time.
    pub(crate) async fn long_transaction<T: Send + 'static>(
        &self,
        begin: &'static str,
        work: impl FnOnce(&PgConnection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let url = self.readers.url.clone();
        let run = move || {
            let connection = PgConnection::open(&url)?;
            connection.run_script(&format!(
                "SET idle_in_transaction_session_timeout = 0; SET enable_seqscan = on; {begin}"
            ))?;
            let value = work(&connection)?;
            connection.run_script("COMMIT")?;
            Ok(value)
        };
        spawn_blocking(run).await.map_err(thread_stopped)?
    }
}
