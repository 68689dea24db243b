//! This node's connection to the store: waiting out faults, the lease, and the keys that seal data.
//!
//! A passing fault of the store is waited out, however long that takes. A permanent fault goes back to the
//! caller: a command returns it, and a driver sets its execution aside. Nothing here knows what an event means.

mod health;
mod keys;
mod lease;
mod notary;
mod sealed_text;

use std::{fmt::Display, sync::Arc, time::Duration};

pub(crate) use health::Health;
pub(crate) use keys::attribute_terms;
pub use keys::{Keyring, Keys, correlation_hash, subject_tag};
pub(crate) use lease::{Lease, RENEWALS};
use loom_journal::{ExecutionId, Millis};
use loom_store::{Fault, NodeId, Store};
pub use notary::Notary;
use parking_lot::RwLock;
pub use sealed_text::{open_text, seal_text};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tokio::time::{Instant, sleep_until, timeout};

use crate::{clock::NodeClock, error::Error};

const FIRST_WAIT: Millis = 10;
const LONGEST_WAIT: Millis = 2000;
/// A store that takes longer than this over one small write counts as out of order.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// Anybody may ask for a node's health, so the probes are at least this far apart.
const PROBE_EVERY: Duration = Duration::from_millis(100);

/// The store, with what this node needs in order to use it safely.
pub struct Storage {
    store: Arc<dyn Store>,
    clock: NodeClock,
    lease: RwLock<Arc<Lease>>,
    health: Health,
    last_probe: tokio::sync::Mutex<Option<Probe>>,
    /// When this node started, or last found the store out of order.
    reachable_since: AtomicU64,
}

/// One test write, and what it found.
struct Probe {
    began: Instant,
    result: Result<(), String>,
}

impl Storage {
    pub(crate) fn new(store: Arc<dyn Store>, clock: NodeClock, lease: Lease) -> Self {
        let lease = RwLock::new(Arc::new(lease));
        let reachable_since = clock.now().into();
        Self {
            store,
            clock,
            lease,
            health: Health::default(),
            last_probe: Default::default(),
            reachable_since,
        }
    }

    /// Since when callers have been able to reach the store through this node.
    pub(crate) fn reachable_since(&self) -> Millis {
        self.reachable_since.load(Relaxed)
    }

    /// The store itself. A call made on it is not repeated after a fault.
    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// The node's clock.
    pub fn clock(&self) -> &NodeClock {
        &self.clock
    }

    pub(crate) fn health(&self) -> &Health {
        &self.health
    }

    pub(crate) fn lease(&self) -> Arc<Lease> {
        self.lease.read().clone()
    }

    /// The id under which this node owns executions. It changes when the node loses its lease.
    pub(crate) fn node_id(&self) -> NodeId {
        self.lease.read().node
    }

    pub(crate) fn replace_lease(&self, lease: Lease) {
        *self.lease.write() = Arc::new(lease);
    }

    /// Repeats a store call until the store answers. The error is always a permanent fault.
    pub async fn retry_store<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<T, Fault> {
        let mut wait = FIRST_WAIT;
        let mut _stalled = None;
        loop {
            let fault = match call().await {
                Err(fault) if !fault.is_permanent() => fault,
                answer if wait > 2 * FIRST_WAIT => {
                    self.reachable_since.store(self.clock.now(), Relaxed);
                    return answer;
                }
                answer => return answer,
            };
            self.warn_of(&fault, "trying again");
            // One lost connection or one deadlock does not make a node unhealthy.
            if wait > FIRST_WAIT {
                _stalled = Some(self.health.count_stalled_call(fault));
            }
            // The jitter keeps calls that failed together from coming back together.
            let jitter = self.clock.entropy().0 as u64 % wait;
            self.clock.sleep_until(self.clock.now() + wait + jitter).await;
            wait = (wait * 2).min(LONGEST_WAIT);
        }
    }

    /// Like [`retry_store`](Self::retry_store), for a call that can also fail for other reasons.
    pub async fn retry_store_errors<T, F: Future<Output = Result<T, Error>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<T, Error> {
        let separate_faults = async |result: F| match result.await {
            Err(Error::Store(fault)) => Err(fault),
            answer => Ok(answer),
        };
        self.retry_store(|| separate_faults(call())).await?
    }

    /// Logs a fault of the store and its consequence, unless the same consequence was logged a moment ago.
    pub fn warn_of(&self, fault: &dyn Display, consequence: &str) {
        match self.health.count_warning(consequence, self.clock.now()) {
            None => {}
            Some(0) => tracing::warn!("{fault}; {consequence}"),
            Some(unlogged) => {
                tracing::warn!("{fault}; {consequence} ({unlogged} more times since the last such warning)")
            }
        }
    }

    /// Stops running an execution until its next mail. `node` owns the execution, or has failed to claim it.
    pub(crate) async fn set_aside(&self, id: &ExecutionId, node: NodeId, why: String) {
        tracing::error!("{id} cannot run: {why}; once that is mended, `loom retry` takes it up");
        let stored = self.retry_store(|| self.store.set_aside(id, node, self.clock.now(), &why)).await;
        if stored.is_err() {
            // The execution is still due in the store, so every sweep would claim it again.
            self.health.skip(id.clone(), why, self.clock.now());
        }
    }

    /// Checks that no fault holds up this node's work, and that the store takes a write of `bytes`.
    pub async fn check_store(&self, bytes: usize) -> Result<(), String> {
        match timeout(PROBE_TIMEOUT, self.store.probe_write(bytes)).await {
            Err(_) => Err(format!("the store cannot be written: it gave no answer in {PROBE_TIMEOUT:?}")),
            Ok(Err(fault)) => Err(format!("the store cannot be written: {}", fault.message())),
            // A small write may fit where the node's own commits do not.
            Ok(Ok(())) => match self.health.current_fault() {
                Some(fault) => Err(format!("work is held up, as {fault}")),
                None => Ok(()),
            },
        }
    }

    /// Like [`check_store`](Self::check_store), but cheap however often it is called. Callers share one probe,
    /// though never a probe that began before they asked.
    pub async fn check_health(&self) -> Result<(), String> {
        let asked_at = Instant::now();
        let mut last_probe = self.last_probe.lock().await;
        match &*last_probe {
            Some(probe) if probe.began > asked_at => return probe.result.clone(),
            Some(probe) => sleep_until(probe.began + PROBE_EVERY).await,
            None => {}
        }
        let began = Instant::now();
        let result = self.check_store(0).await;
        *last_probe = Some(Probe { began, result: result.clone() });
        result
    }

    /// Up to `limit` executions that are set aside or whose rows are damaged, each with the reason.
    pub async fn faulty(&self, limit: usize) -> Result<Vec<(ExecutionId, String)>, Error> {
        let rows = self.store.list_faulty(limit).await?;
        let stored = rows.into_iter().filter_map(|row| Some((row.id, row.fault?.to_string())));
        Ok(self.health.skipped().into_iter().chain(stored).take(limit).collect())
    }
}
