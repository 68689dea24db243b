//! Opens a store, and runs a query on whichever database it has.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use loom_journal::Millis;

use crate::{
    node_locks::NodeLocks,
    open_error::OpenError,
    postgres::{DatabaseUrl, Postgres, WriteRoute},
    sql::{
        damage,
        db::Db,
        locks::{BatchWrite, Lock},
        nodes::Liveness,
    },
    sqlite::{
        self, Database, KeyDatabase,
        folder::{DATABASE_FILE, NODES_FOLDER, check_space},
    },
    traits::{NodeId, Result},
};

/// A [`Store`](crate::Store) in SQLite or PostgreSQL.
pub struct SqlStore {
    pub(super) backend: Backend,
    pub(super) liveness: Arc<Liveness>,
    /// A store in memory numbers its nodes in sequence, so that a simulation is repeatable. Other stores
    /// choose random ids.
    next_node_id: Option<AtomicI64>,
}

pub(super) enum Backend {
    Sqlite { database: Database, keys: KeyDatabase },
    Postgres(Postgres),
}

type OpenResult = std::result::Result<SqlStore, OpenError>;

impl SqlStore {
    /// Returns true if `folder` holds a database.
    pub fn exists(folder: &Path) -> bool {
        folder.join(DATABASE_FILE).exists()
    }

    /// Opens a data folder, and creates it if it does not exist.
    pub fn open(folder: &Path) -> OpenResult {
        let database = Database::open(folder).map_err(|error| match (&error, check_space(folder)) {
            // SQLite reports only an I/O error when the disk has no space for the WAL's index.
            (OpenError::Unusable(why), Err(full)) => {
                OpenError::Unusable(format!("{why}; {}", full.message()))
            }
            _ => error,
        })?;
        Ok(Self {
            backend: Backend::Sqlite { database, keys: KeyDatabase::in_folder(folder) },
            liveness: Liveness::Locks(NodeLocks::Files(folder.join(NODES_FOLDER))).into(),
            next_node_id: None,
        })
    }

    /// Opens a PostgreSQL database, and creates its tables if they do not exist. Nodes that register through
    /// this store get leases of `lease` milliseconds.
    pub async fn connect(url: DatabaseUrl, lease: u64) -> OpenResult {
        Ok(Self {
            backend: Backend::Postgres(Postgres::open(url).await?),
            liveness: Liveness::Leases(lease).into(),
            next_node_id: None,
        })
    }

    /// Creates a store that writes no file and starts no thread, so it can run under a simulated clock.
    pub fn in_memory() -> OpenResult {
        Self::new_in_memory(Liveness::Locks(NodeLocks::Memory(Default::default())), || 0)
    }

    /// Like [`in_memory`](Self::in_memory), but nodes hold leases, as on PostgreSQL. The leases use the
    /// clock `now`.
    pub fn in_memory_with_leases(lease: u64, now: impl Fn() -> Millis + Send + 'static) -> OpenResult {
        Self::new_in_memory(Liveness::Leases(lease), now)
    }

    fn new_in_memory(liveness: Liveness, now: impl Fn() -> Millis + Send + 'static) -> OpenResult {
        Ok(Self {
            backend: Backend::Sqlite { database: Database::in_memory(now)?, keys: KeyDatabase::in_memory()? },
            liveness: liveness.into(),
            next_node_id: Some(1.into()),
        })
    }

    pub(super) fn new_node_id(&self) -> NodeId {
        match &self.next_node_id {
            Some(next) => NodeId(next.fetch_add(1, Relaxed)),
            None => NodeId(rand::random_range(1..i64::MAX)),
        }
    }

    /// Runs `work` on one snapshot.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.backend {
            Backend::Sqlite { database, .. } => database.read(move |db| work(db)).await,
            Backend::Postgres(postgres) => postgres.read(move |db| work(db)).await,
        }
    }

    /// Like [`read`](Self::read), for a few rows that an index finds. SQLite tries such a read on the
    /// caller's thread first.
    pub(super) async fn read_small<T: Send + 'static>(
        &self,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if let Backend::Sqlite { database, .. } = &self.backend
            && let Some(value) = database.try_read_inline(|db| sqlite::transaction(db, |db| work(db)))
        {
            return Ok(value);
        }
        self.read(work).await
    }

    /// Like [`read_small`](Self::read_small), for a single statement that many callers run at once. On
    /// PostgreSQL, the callers that give the same `name` share one query.
    pub(super) async fn read_shared<T: Clone + Send + 'static>(
        &self,
        name: impl FnOnce() -> String,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.backend {
            Backend::Sqlite { database, .. } => match database.try_read_inline(|db| work(db)) {
                Some(value) => Ok(value),
                None => self.read(work).await,
            },
            Backend::Postgres(postgres) => {
                postgres
                    .shared_reads
                    .read(name(), postgres.read_without_transaction(move |db| work(db)))
                    .await
            }
        }
    }

    /// Runs `work` in a transaction that other writes may share. Only PostgreSQL calls `locks`.
    ///
    /// An error rolls back all the writes of the transaction, and they then run again. So `work` may run
    /// twice. It must report a refusal as a value, and before it writes anything.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        locks: impl FnOnce() -> Vec<Lock>,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write_via(|| WriteRoute::Locking(locks()), work).await
    }

    /// Like [`write`](Self::write), with a lock on the whole store.
    pub(super) async fn write_exclusively<T: Send + 'static>(
        &self,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write(|| vec![Lock::Everything], work).await
    }

    /// Like [`write`](Self::write), but `route` chooses which of PostgreSQL's writers runs `work`.
    pub(super) async fn write_via<T: Send + 'static>(
        &self,
        route: impl FnOnce() -> WriteRoute,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.backend {
            Backend::Sqlite { database, .. } => database.write(move |db| work(db)).await,
            Backend::Postgres(postgres) => postgres.writers.write(route(), move |db| work(db)).await,
        }
    }

    /// Like [`write`](Self::write), but PostgreSQL merges the statements of concurrent writes of the same
    /// type.
    pub(super) async fn write_batched<W: BatchWrite>(&self, write: W) -> Result<W::Output> {
        match &self.backend {
            Backend::Sqlite { database, .. } => {
                database
                    .write(move |db| Ok(W::write_batch(db, std::slice::from_ref(&write))?.remove(0)))
                    .await
            }
            Backend::Postgres(postgres) => postgres.writers.write_batched(write).await,
        }
    }

    /// Runs a read on the database that holds the encryption keys.
    pub(super) async fn read_keys<T: Default + Send + 'static>(
        &self,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.backend {
            Backend::Sqlite { keys, .. } => keys.read(move |db| work(db)).await,
            Backend::Postgres(_) => self.read(work).await,
        }
    }

    /// Runs a write on the database that holds the encryption keys.
    pub(super) async fn write_keys<T: Default + Send + 'static>(
        &self,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.backend {
            Backend::Sqlite { keys, .. } => keys.write(move |db| work(db)).await,
            Backend::Postgres(_) => self.write(|| vec![Lock::table("keys")], work).await,
        }
    }

    /// Sets aside the damaged rows that are due by `time`.
    ///
    /// A fault here is ignored, because it must not fail the call that noticed the damage. The rows then
    /// stay as they are, and [`Maintenance::list_faulty`](crate::Maintenance::list_faulty) still reports
    /// them.
    pub(super) async fn set_damaged_rows_aside(&self, time: Millis) {
        let rows = self.read(move |db| damage::find_due_and_damaged(db, time)).await.unwrap_or_default();
        if !rows.is_empty() {
            let _ = self.write_exclusively(move |db| damage::set_all_aside(db, &rows)).await;
        }
    }
}
