//! The state that outlives every node: the database, the true time, the random numbers, and the record
//! of what really happened.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash},
    ops::Range,
    sync::{Arc, OnceLock},
    time::Duration,
};

use loom_engine::Engine;
use loom_journal::{Digest, ExecutionId, Millis};
use loom_store::{Fence, SqlStore};
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    sync::{Notify, broadcast},
    time::Instant,
};

use crate::{app_clients::Promise, limits::Ledger};

/// The length of a node's lease, in milliseconds.
pub const LEASE: u64 = 6000;
const EPOCH: Millis = 1_800_000_000_000;

/// A bug that a test plants on purpose, to show that the checks catch it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    /// The store accepts an append from a node that no longer owns the execution.
    NoFence,
    /// The store acknowledges an append before writing it.
    EffectBeforeCommit,
    /// A message is consumed in one transaction, and its event is written in another.
    ConsumedOutsideTransaction,
    /// The queues get limits that are twice as high as the manifest's.
    LimitsDoubled,
    /// Tickets lose their keys, and so their lanes.
    KeysDropped,
    /// The store does not keep the ids of requests.
    RequestIdsForgotten,
}

pub struct World {
    seed: u64,
    pub bug: Option<Bug>,
    origin: Instant,
    pub store: Arc<SqlStore>,
    /// An engine that reaches the store without any faults, and runs no executions.
    pub observer: Mutex<Option<Arc<Engine>>>,
    /// Carries the lines that nodes broadcast to each other.
    pub hints: broadcast::Sender<String>,
    /// Notified when a node takes over an execution from another node.
    pub takeover: Notify,
    state: Mutex<WorldState>,
}

/// How many calls of the store in a thousand meet each fault.
#[derive(Clone, Copy, Default)]
pub struct FaultRates {
    /// The call fails without reaching the store.
    pub failure: u64,
    /// The call reaches the store, but its result is lost.
    pub lost_result: u64,
    /// The call is slow. This is drawn separately for the request and for the result.
    pub delay: u64,
    /// The call fails with a permanent fault.
    pub permanent: u64,
}

/// The latest claim of an execution.
pub struct Owner {
    /// The number of the node process that made the claim.
    pub process: usize,
    pub fence: Fence,
}

#[derive(Default)]
pub struct WorldState {
    /// How many random values have been drawn.
    draws: u64,
    /// The hash of everything that [`World::note`] has recorded.
    pub trace: DefaultHasher,
    /// How often each kind of thing has happened.
    pub counts: BTreeMap<&'static str, u64>,
    pub violations: Vec<String>,
    pub fault_rates: FaultRates,
    /// Every call of the store fails until this time.
    pub outage_until: Millis,
    pub owners: BTreeMap<ExecutionId, Owner>,
    /// The idempotency key of each request that a tool has delivered, by the step's name.
    pub effects: BTreeMap<String, Vec<Digest>>,
    /// The answers that were acknowledged, by gate.
    pub answers: BTreeMap<String, Vec<String>>,
    pub promises: BTreeMap<String, Promise>,
    pub ledger: Ledger,
}

pub async fn pause(ms: u64) {
    tokio::time::sleep(Duration::from_millis(ms)).await;
}

impl World {
    pub fn new(seed: u64, bug: Option<Bug>) -> Self {
        let origin = Instant::now();
        let store =
            SqlStore::in_memory_with_leases(LEASE, move || EPOCH + origin.elapsed().as_millis() as u64);

        Self {
            seed,
            bug,
            origin,
            store: store.unwrap().into(),
            observer: Mutex::default(),
            hints: broadcast::Sender::new(64),
            takeover: Notify::new(),
            state: Mutex::default(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, WorldState> {
        self.state.lock()
    }

    pub fn observer(&self) -> Arc<Engine> {
        self.observer.lock().clone().unwrap()
    }

    /// Returns the true time. The database uses this time, but a node's clock is skewed.
    pub fn now(&self) -> Millis {
        EPOCH + self.origin.elapsed().as_millis() as u64
    }

    pub fn entropy(&self) -> Digest {
        let mut state = self.state();
        state.draws += 1;
        Digest::of(&[&self.seed.to_le_bytes(), &state.draws.to_le_bytes()])
    }

    pub fn draw(&self, range: Range<u64>) -> u64 {
        range.start + self.entropy().0 as u64 % (range.end - range.start)
    }

    pub fn one_in(&self, count: u64) -> bool {
        self.draw(0..count) == 0
    }

    /// Adds to the trace, and returns how often `what` has happened.
    pub fn note(&self, what: &'static str, detail: impl Hash + std::fmt::Debug) -> u64 {
        static IS_TRACED: OnceLock<bool> = OnceLock::new();
        let time = self.now() - EPOCH;
        let mut state = self.state();
        if *IS_TRACED.get_or_init(|| std::env::var_os("TRACE").is_some()) {
            println!("{time:>7} {what} {detail:?}");
        }
        (time, what, detail).hash(&mut state.trace);
        *state.counts.entry(what).and_modify(|count| *count += 1).or_insert(1)
    }

    /// Records a violation unless `holds` is true. The run continues either way.
    pub fn check(&self, holds: bool, otherwise: impl FnOnce() -> String) {
        if !holds {
            let violation = otherwise();
            self.note("violation", &violation);
            self.state().violations.push(violation);
        }
    }
}
