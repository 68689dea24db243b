//! What operations share: finding an execution for a caller, folding its log, and waiting for it.

mod progress;
pub(crate) mod waiting;

use std::sync::OnceLock;

use loom_engine::{
    Engine,
    capacity::{FairPool, PoolPermit},
    history::Redaction,
};
use loom_journal::{ExecutionId, Sequence, State};
use loom_store::{Row, Store};
use tokio::sync::watch;

use crate::{access::Caller, error::Result};

/// The state of a longer log takes megabytes, so only a few are folded at once.
const LONG_LOG: u64 = 1000;
const LONG_FOLDS: usize = 4;

/// Loom's operations, on one node.
pub struct Api {
    pub engine: Engine,
    /// Set once the node runs everything by itself, and then true when it is stopping. Until then
    /// it runs only what a caller waits for.
    pub(crate) stopping: OnceLock<watch::Sender<bool>>,
    long_folds: FairPool,
}

impl Api {
    /// `runtime` is the one that `engine` was given.
    pub fn new(engine: Engine) -> Self {
        Self { engine, stopping: OnceLock::new(), long_folds: FairPool::new(LONG_FOLDS) }
    }

    pub(crate) fn is_serving(&self) -> bool {
        self.stopping.get().is_some()
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.get().is_some_and(|stopping| *stopping.borrow())
    }

    pub async fn stopped(&self) {
        match self.stopping.get() {
            Some(stopping) => drop(stopping.subscribe().wait_for(|it| *it).await),
            None => std::future::pending().await,
        }
    }

    pub fn store(&self) -> &dyn Store {
        self.engine.store()
    }

    /// The execution that `id` reaches. A flow's children belong to whoever has that flow.
    pub async fn locate(&self, caller: &Caller, id: &str) -> Result<Row> {
        let id = ExecutionId::within(caller.grant.tenant.as_deref(), id);
        let row = self.engine.history().locate(&id.0).await?;
        let is_theirs = caller.has_flow(&row.flow)
            || self.store().find(&row.id.root()).await?.is_some_and(|root| caller.has_flow(&root.flow));
        if is_theirs { Ok(row) } else { Err(loom_engine::Error::no_execution(&id.0).into()) }
    }

    /// Gives `read` the state of `row`, now or just after the event `at`.
    pub(crate) async fn fold<T>(
        &self,
        row: &Row,
        at: Option<Sequence>,
        redaction: Redaction,
        read: impl FnOnce(State) -> T,
    ) -> Result<T> {
        let _turn = self.turn_to_read(row.id.tenant(), at.unwrap_or(row.tip).0).await;
        Ok(read(self.engine.history().fold(row, at, redaction, None).await?))
    }

    /// Waits for a turn, if that is many events.
    pub(crate) async fn turn_to_read(&self, tenant: Option<&str>, events: u64) -> Option<PoolPermit> {
        if events > LONG_LOG { Some(self.long_folds.take(tenant).await) } else { None }
    }
}
