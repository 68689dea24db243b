//! What operations share: finding an execution for a caller, folding its log and waiting for it.
//!
//! [`Context::locate`] is the one place that applies a caller's tenant, flows and scope to an execution's id.
//! Everything else here trusts the row or id that it is given. This folder may not import an operation.

pub(crate) mod progress;
pub(crate) mod scope;
mod serving;
pub(crate) mod waiting;

use loom_admin::projections::Projector;
use loom_engine::{
    Engine,
    capacity::{FairPool, PoolPermit},
    commands::Placement,
    history::Redaction,
};
use loom_journal::{ExecutionId, Sequence, State};
use loom_store::{Row, Store};
use serving::ServingState;

use crate::{
    access::{Caller, TokenStore, Trust},
    error::Result,
};

/// A log with more events than this is long. Its state takes megabytes.
const LONG_LOG_EVENTS: u64 = 1000;
/// How many long logs may be read at once.
const MAX_LONG_READS: usize = 4;

/// The node that an operation runs on.
pub struct Context {
    pub(crate) engine: Engine,
    pub(crate) serving: ServingState,
    /// True for a test server, where a new deployment's tools would have no mocks.
    pub(crate) is_code_fixed: bool,
    pub(crate) projector: Projector,
    long_reads: FairPool,
    trust: Trust,
}

impl Context {
    pub(crate) fn new(engine: Engine) -> Self {
        Self {
            engine,
            serving: ServingState::default(),
            is_code_fixed: false,
            projector: Projector::default(),
            long_reads: FairPool::new(MAX_LONG_READS),
            trust: Trust::default(),
        }
    }

    pub(crate) fn check_takes_code(&self) -> Result<()> {
        if self.is_code_fixed {
            let why = "a test server runs only the code that it started with; start another test server";
            return Err(loom_engine::Error::Conflict(why.into()).into());
        }
        Ok(())
    }

    pub(crate) fn store(&self) -> &dyn Store {
        self.engine.store()
    }

    /// Where to run an execution that nobody waits for. A node that is not serving may be about to exit.
    pub(crate) fn placement(&self) -> Placement {
        if self.serving.has_started() { Placement::Here } else { Placement::Queued }
    }

    pub(crate) fn tokens(&self) -> TokenStore<'_> {
        TokenStore::new(&self.engine, &self.trust)
    }

    /// Finds the execution that `id` names. One outside the caller's tenant, flows or scope is reported as missing.
    ///
    /// A caller who has a flow also has the descendants of that flow's executions.
    pub(crate) async fn locate(&self, caller: &Caller, id: &str) -> Result<Row> {
        let id = ExecutionId::for_tenant(caller.tenant(), id);
        let row = match caller.scope() {
            Some(scope) => scope::locate_within(self, scope, &id).await?,
            None => self.engine.history().locate(&id.0).await?,
        };
        let is_visible = caller.has_flow(&row.flow)
            || self.store().find(&row.id.root()).await?.is_some_and(|root| caller.has_flow(&root.flow));
        if is_visible { Ok(row) } else { Err(loom_engine::Error::no_execution(&id.0).into()) }
    }

    /// Folds the log of `row` through the event `at`, or to its end, and passes the state to `read`.
    /// The read permit is held until `read` returns.
    pub(crate) async fn fold<T>(
        &self,
        row: &Row,
        at: Option<Sequence>,
        redaction: Redaction,
        read: impl FnOnce(State) -> T,
    ) -> Result<T> {
        let _permit = self.read_permit(row.id.tenant(), at.unwrap_or(row.tip).0).await;
        Ok(read(self.engine.history().fold(row, at, redaction, None).await?))
    }

    /// Waits for permission to read this many events. A short read needs no permit and does not wait.
    pub(crate) async fn read_permit(&self, tenant: Option<&str>, events: u64) -> Option<PoolPermit> {
        if events > LONG_LOG_EVENTS { Some(self.long_read_permit(tenant).await) } else { None }
    }

    /// Waits for permission to read any number of events.
    pub(crate) async fn long_read_permit(&self, tenant: Option<&str>) -> PoolPermit {
        self.long_reads.take(tenant).await
    }
}
