//! What a node remembers about its store's faults, for health checks and for its log.

use std::collections::BTreeMap;

use loom_journal::{ExecutionId, Millis};
use loom_store::Fault;
use parking_lot::Mutex;

/// A node logs each warning about its store at most once in this time.
const WARN_EVERY: Millis = 10_000;
/// If the store refuses even to set an execution aside, the node skips that execution for this long.
const SKIP_FOR: Millis = 30_000;

#[derive(Default)]
pub(crate) struct Health(Mutex<Faults>);

#[derive(Default)]
struct Faults {
    /// How many calls have failed twice or more, and are still being repeated.
    stalled_calls: usize,
    /// The latest fault of those calls.
    stalled_by: Option<Fault>,
    /// Why the latest sweep failed, if it did.
    sweep: Option<Fault>,
    /// The warnings, by the consequence that each one names.
    warnings: BTreeMap<String, Warning>,
    skipped: BTreeMap<ExecutionId, Skipped>,
}

#[derive(Default)]
struct Warning {
    /// The warning is not logged again before this time.
    quiet_until: Millis,
    /// How often the warning has been left out since it was last logged.
    unlogged: u64,
}

/// An execution that is set aside only in this node's memory.
struct Skipped {
    why: String,
    until: Millis,
}

/// Counts a call as stalled until this value is dropped.
pub(super) struct StalledCall<'a>(&'a Health);

impl Drop for StalledCall<'_> {
    fn drop(&mut self) {
        self.0.0.lock().stalled_calls -= 1;
    }
}

impl Health {
    pub(super) fn count_stalled_call(&self, fault: Fault) -> StalledCall<'_> {
        let mut faults = self.0.lock();
        faults.stalled_calls += 1;
        faults.stalled_by = Some(fault);
        StalledCall(self)
    }

    /// Returns `None` if the warning is to be left out. Otherwise it returns how many were left out before it.
    pub(super) fn count_warning(&self, consequence: &str, now: Millis) -> Option<u64> {
        let mut faults = self.0.lock();
        let warning = faults.warnings.entry(consequence.into()).or_default();
        if now < warning.quiet_until {
            warning.unlogged += 1;
            return None;
        }
        warning.quiet_until = now + WARN_EVERY;
        Some(std::mem::take(&mut warning.unlogged))
    }

    pub(super) fn skip(&self, id: ExecutionId, why: String, now: Millis) {
        self.0.lock().skipped.insert(id, Skipped { why, until: now + SKIP_FOR });
    }

    /// The executions that this node skips, each with the reason.
    pub(super) fn skipped(&self) -> Vec<(ExecutionId, String)> {
        self.0.lock().skipped.iter().map(|(id, skipped)| (id.clone(), skipped.why.clone())).collect()
    }

    /// True if this node must not claim the execution for now.
    pub(crate) fn skips(&self, id: &ExecutionId) -> bool {
        self.0.lock().skipped.contains_key(id)
    }

    /// True if this node skips some descendant of `root`.
    pub(crate) fn skips_any_of(&self, root: &ExecutionId) -> bool {
        self.0.lock().skipped.keys().any(|id| id.root() == *root)
    }

    /// Stops skipping the executions that may be tried again at `now`, and returns them.
    pub(crate) fn take_expired(&self, now: Millis) -> Vec<ExecutionId> {
        let mut faults = self.0.lock();
        faults.skipped.extract_if(.., |_, skipped| skipped.until <= now).map(|(id, _)| id).collect()
    }

    pub(crate) fn note_sweep(&self, fault: Option<&Fault>) {
        self.0.lock().sweep = fault.cloned();
    }

    /// The fault that holds up this node's work at the moment.
    pub(super) fn current_fault(&self) -> Option<Fault> {
        let faults = self.0.lock();
        let stalled_by = faults.stalled_by.as_ref().filter(|_| faults.stalled_calls > 0);
        stalled_by.or(faults.sweep.as_ref()).cloned()
    }
}
