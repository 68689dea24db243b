//! Opening either database, and running a query on it.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use loom_journal::Millis;

use super::{Db, Lock, Together, nodes::Nodes};
use crate::{
    NodeId, OpenError, Result,
    postgres::{Lane, Postgres, Url},
    sqlite::{self, Database, Keys, Locks},
};

/// A [`Store`](crate::Store) in SQLite or PostgreSQL.
pub struct SqlStore {
    pub(super) backend: Backend,
    pub(super) nodes: Arc<Nodes>,
    /// In memory, nodes are counted, so that a simulation repeats.
    joined: Option<AtomicI64>,
}

pub(super) enum Backend {
    Sqlite(Database, Keys),
    Postgres(Postgres),
}

type Opened = std::result::Result<SqlStore, OpenError>;

impl SqlStore {
    /// Whether `folder` holds a database.
    pub fn exists(folder: &Path) -> bool {
        folder.join(sqlite::FILE).exists()
    }

    /// Opens a data folder, creating it if need be.
    pub fn open(folder: &Path) -> Opened {
        let database =
            Database::open(folder).map_err(|error| match (&error, sqlite::check_space(folder)) {
                // SQLite reports only an I/O error when there is no room for the index of its WAL.
                (OpenError::Unusable(why), Err(full)) => {
                    OpenError::Unusable(format!("{why}; {}", full.message()))
                }
                _ => error,
            })?;
        let backend = Backend::Sqlite(database, Keys::of(folder));
        Ok(Self { backend, nodes: Nodes::Local(Locks::Files(folder.join("nodes"))).into(), joined: None })
    }

    /// Opens a PostgreSQL database, making its tables if need be. Its nodes take leases of `lease` ms.
    pub async fn connect(url: Url, lease: u64) -> Opened {
        Ok(Self {
            backend: Backend::Postgres(Postgres::open(url).await?),
            nodes: Nodes::Leased(lease).into(),
            joined: None,
        })
    }

    /// A store that keeps nothing and starts no thread, so it can run under a simulated clock.
    pub fn in_memory() -> Opened {
        Self::memory(Nodes::Local(Locks::Memory(Default::default())), || 0)
    }

    /// The same with leases as on PostgreSQL, which go by `now`.
    pub fn in_memory_with_leases(lease: u64, now: impl Fn() -> Millis + Send + 'static) -> Opened {
        Self::memory(Nodes::Leased(lease), now)
    }

    fn memory(nodes: Nodes, now: impl Fn() -> Millis + Send + 'static) -> Opened {
        Ok(Self {
            backend: Backend::Sqlite(Database::in_memory(now)?, Keys::in_memory()?),
            nodes: nodes.into(),
            joined: Some(1.into()),
        })
    }

    /// Makes the data folder, which must have no database, from a [backup](crate::Store::backup) and its keys.
    /// `prepare` is given the copy before any other process can see it.
    pub async fn restore<E: From<OpenError>>(
        (backup, keys): (&Path, Option<&Path>),
        folder: &Path,
        prepare: impl AsyncFnOnce(Self) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let scratch = sqlite::stage(backup, keys, folder)?;
        prepare(Self::open(scratch.path())?).await?;
        Ok(sqlite::publish(scratch.path(), folder)?)
    }

    pub(super) fn new_node_id(&self) -> NodeId {
        NodeId(
            self.joined
                .as_ref()
                .map_or_else(|| rand::random_range(1..i64::MAX), |count| count.fetch_add(1, Relaxed)),
        )
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.backend {
            Backend::Sqlite(database, _) => database.read(move |db| work(db)).await,
            Backend::Postgres(postgres) => postgres.read(move |db| work(db)).await,
        }
    }

    /// A [`read`](Self::read) of a few rows by their keys.
    pub(super) async fn peek<T: Send + 'static>(
        &self,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if let Backend::Sqlite(database, _) = &self.backend
            && let Some(value) = database.peek(|db| sqlite::transaction(db, |db| work(db)))
        {
            return Ok(value);
        }
        self.read(work).await
    }

    /// One statement that many callers make at once, each under the same `name`.
    pub(super) async fn peek_together<T: Clone + Send + 'static>(
        &self,
        name: impl FnOnce() -> String,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.backend {
            Backend::Sqlite(database, _) => match database.peek(|db| work(db)) {
                Some(value) => Ok(value),
                None => self.read(work).await,
            },
            Backend::Postgres(postgres) => {
                postgres.shared.read(name(), postgres.query(move |db| work(db))).await
            }
        }
    }

    pub(super) async fn write_together<W: Together>(&self, write: W) -> Result<W::Output> {
        match &self.backend {
            Backend::Sqlite(database, _) => {
                database.write(move |db| Ok(W::write(db, std::slice::from_ref(&write))?.remove(0))).await
            }
            Backend::Postgres(postgres) => postgres.lanes.write_together(write).await,
        }
    }

    /// An error undoes the writes that share the transaction, which are then run again. So `work` may
    /// run twice, and it reports a refusal as a value, before it writes anything.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        locks: impl FnOnce() -> Vec<Lock>,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write_in(|| Lane::Locking(locks()), work).await
    }

    pub(super) async fn write_in<T: Send + 'static>(
        &self,
        lane: impl FnOnce() -> Lane,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.backend {
            Backend::Sqlite(database, _) => database.write(move |db| work(db)).await,
            Backend::Postgres(postgres) => postgres.lanes.write(lane(), move |db| work(db)).await,
        }
    }

    pub(super) async fn read_keys<T: Default + Send + 'static>(
        &self,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.backend {
            Backend::Sqlite(_, keys) => keys.with(false, move |db| work(db)).await,
            Backend::Postgres(_) => self.read(work).await,
        }
    }

    pub(super) async fn write_keys<T: Default + Send + 'static>(
        &self,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.backend {
            Backend::Sqlite(_, keys) => keys.with(true, move |db| work(db)).await,
            Backend::Postgres(_) => self.write(|| vec![Lock::table("keys")], work).await,
        }
    }
}
