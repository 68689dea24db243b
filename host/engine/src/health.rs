//! How a node meets its store's faults, and what it reports of them.
//!
//! A passing fault is waited out, however long that takes. A permanent one goes back to the caller:
//! a command returns it, and a driver sets its execution aside.

use std::{collections::BTreeMap, fmt::Display, time::Duration};

use loom_journal::{ExecutionId, Millis};
use loom_store::{Fault, NodeId};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use crate::{Engine, Error, host::Host};

const FIRST_WAIT: Millis = 10;
const LONGEST_WAIT: Millis = 2000;
/// A node logs each warning about its store at most once in this time.
const WARN_EVERY: Millis = 10_000;
/// How long a node leaves an execution alone that the store would not even set aside.
const SHUN_FOR: Millis = 30_000;
/// A store that takes longer than this over one small write counts as out of order.
const PROBE_PATIENCE: Duration = Duration::from_secs(5);
/// Anybody may ask for a node's health, so its probes are spaced out.
const PROBE_EVERY: Duration = Duration::from_millis(100);

/// What a node knows of its store's faults.
#[derive(Default)]
pub(crate) struct Health {
    faults: Mutex<Faults>,
    /// When the latest probe for [`Engine::check_health`] began, and what it found.
    probed: tokio::sync::Mutex<Option<(Instant, Result<(), String>)>>,
}

#[derive(Default)]
struct Faults {
    /// How many calls have failed twice or more, and are still being repeated.
    stalled_calls: usize,
    /// The latest fault of those calls.
    stalled_by: Option<Fault>,
    /// Why the latest sweep failed, if it did.
    sweep: Option<Fault>,
    /// By the consequence that they name.
    warnings: BTreeMap<String, Warning>,
    shunned: BTreeMap<ExecutionId, Shunned>,
}

#[derive(Default)]
struct Warning {
    /// It is not logged again before this time.
    quiet_until: Millis,
    /// How often it has been left out since it was last logged.
    unlogged: u64,
}

/// An execution that is set aside only in this node's memory.
struct Shunned {
    why: String,
    until: Millis,
}

/// Counts a call as stalled until it is dropped.
struct StalledCall<'a>(&'a Health);

impl<'a> StalledCall<'a> {
    fn new(health: &'a Health, fault: Fault) -> Self {
        let mut faults = health.faults.lock();
        faults.stalled_calls += 1;
        faults.stalled_by = Some(fault);
        Self(health)
    }
}

impl Drop for StalledCall<'_> {
    fn drop(&mut self) {
        self.0.faults.lock().stalled_calls -= 1;
    }
}

impl Health {
    /// True if this node must not claim the execution for now.
    pub(crate) fn shuns(&self, id: &ExecutionId) -> bool {
        self.faults.lock().shunned.contains_key(id)
    }

    /// True if this node shuns some descendant of `root`.
    pub(crate) fn shuns_any_of(&self, root: &ExecutionId) -> bool {
        self.faults.lock().shunned.keys().any(|id| id.root() == *root)
    }

    /// Returns the shunned executions that may be tried again at `now`, and shuns them no longer.
    pub(crate) fn take_expired(&self, now: Millis) -> Vec<ExecutionId> {
        let mut faults = self.faults.lock();
        faults.shunned.extract_if(.., |_, shunned| shunned.until <= now).map(|(id, _)| id).collect()
    }

    pub(crate) fn note_sweep(&self, fault: Option<&Fault>) {
        self.faults.lock().sweep = fault.cloned();
    }

    /// The fault that holds this node's work up at the moment.
    fn hindrance(&self) -> Option<Fault> {
        let faults = self.faults.lock();
        let stalled_by = faults.stalled_by.as_ref().filter(|_| faults.stalled_calls > 0);
        stalled_by.or(faults.sweep.as_ref()).cloned()
    }
}

impl Host {
    /// Repeats a store call until it is answered. The error is always a permanent fault.
    pub(crate) async fn persist<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<T, Fault> {
        let mut wait = FIRST_WAIT;
        let mut _stalled = None;
        loop {
            let fault = match call().await {
                Err(fault) if !fault.is_permanent() => fault,
                answer => return answer,
            };
            self.warn_of(&fault, "trying again");
            // One lost connection or one deadlock does not make a node unhealthy.
            if wait > FIRST_WAIT {
                _stalled = Some(StalledCall::new(&self.health, fault));
            }
            // Jitter, so that calls which failed as one group do not come back as one.
            let jitter = self.clock.entropy().0 as u64 % wait;
            self.clock.sleep_until(self.clock.now() + wait + jitter).await;
            wait = (wait * 2).min(LONGEST_WAIT);
        }
    }

    /// Repeats a call for as long as a passing fault of the store fails it.
    pub(crate) async fn insist<T, F: Future<Output = crate::Result<T>>>(
        &self,
        call: impl Fn() -> F,
    ) -> crate::Result<T> {
        let sort = async |result: F| match result.await {
            Err(Error::Store(fault)) => Err(fault),
            answer => Ok(answer),
        };
        self.persist(|| sort(call())).await?
    }

    /// Logs a fault of the store and what follows from it, unless the same consequence was logged a moment ago.
    pub(crate) fn warn_of(&self, fault: &dyn Display, consequence: &str) {
        let now = self.clock.now();
        let mut faults = self.health.faults.lock();
        let warning = faults.warnings.entry(consequence.into()).or_default();
        if now < warning.quiet_until {
            warning.unlogged += 1;
            return;
        }
        warning.quiet_until = now + WARN_EVERY;
        let unlogged = std::mem::take(&mut warning.unlogged);
        drop(faults);
        match unlogged {
            0 => tracing::warn!("{fault}; {consequence}"),
            _ => tracing::warn!("{fault}; {consequence} ({unlogged} more times since the last such warning)"),
        }
    }

    /// Stops running an execution that `node` owns or has failed to claim, until its next mail.
    pub(crate) async fn set_aside(&self, id: &ExecutionId, node: NodeId, why: String) {
        tracing::error!("{id} cannot run: {why}; once that is mended, `loom retry` takes it up");
        let stored = self.persist(|| self.store.set_aside(id, node, self.clock.now(), &why)).await;
        if stored.is_err() {
            // It is still due in the store, so every sweep would take it up again.
            let shunned = Shunned { why, until: self.clock.now() + SHUN_FOR };
            self.health.faults.lock().shunned.insert(id.clone(), shunned);
        }
    }
}

impl Engine {
    /// Logs a fault of the store and what follows from it, unless the same consequence was logged a moment ago.
    pub fn warn_of(&self, fault: &dyn Display, consequence: &str) {
        self.host.warn_of(fault, consequence);
    }

    /// Checks that no fault holds this node's work up, and that its store takes a write of `bytes`.
    pub async fn check_store(&self, bytes: usize) -> Result<(), String> {
        match timeout(PROBE_PATIENCE, self.store().probe(bytes)).await {
            Err(_) => Err(format!("the store cannot be written: it gave no answer in {PROBE_PATIENCE:?}")),
            Ok(Err(fault)) => Err(format!("the store cannot be written: {}", fault.message())),
            // A small write may fit where the node's own commits do not.
            Ok(Ok(())) => match self.host.health.hindrance() {
                Some(fault) => Err(format!("work is held up, as {fault}")),
                None => Ok(()),
            },
        }
    }

    /// A [`check_store`](Self::check_store) that is cheap however often it is asked for. Callers share
    /// one probe, but never one that began before they asked.
    pub async fn check_health(&self) -> Result<(), String> {
        let asked_at = Instant::now();
        let mut probed = self.host.health.probed.lock().await;
        match &*probed {
            Some((began, result)) if *began > asked_at => return result.clone(),
            Some((began, _)) => sleep_until(*began + PROBE_EVERY).await,
            None => {}
        }
        let began = Instant::now();
        let result = self.check_store(0).await;
        *probed = Some((began, result.clone()));
        result
    }

    /// Up to `limit` executions that are set aside or whose rows are damaged, each with the reason.
    pub async fn faulty(&self, limit: usize) -> crate::Result<Vec<(ExecutionId, String)>> {
        let rows = self.store().faulty(limit).await?;
        let stored = rows.into_iter().filter_map(|row| Some((row.id, row.fault?.to_string())));
        let faults = self.host.health.faults.lock();
        let shunned = faults.shunned.iter().map(|(id, shunned)| (id.clone(), shunned.why.clone()));
        Ok(shunned.chain(stored).take(limit).collect())
    }
}
