//! What outlives every node: the database, the dice, and the record of what really happened.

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

pub const LEASE: u64 = 6000;
const EPOCH: Millis = 1_800_000_000_000;

/// Planted, to show that the checks would notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    NoFence,
    EffectBeforeCommit,
    ConsumedApart,
}

pub struct World {
    seed: u64,
    pub bug: Option<Bug>,
    origin: Instant,
    pub store: Arc<SqlStore>,
    /// Reads the store, which never fails it, and runs nothing.
    pub witness: Mutex<Option<Arc<Engine>>>,
    pub hints: broadcast::Sender<String>,
    /// Some node has taken over from another.
    pub takeover: Notify,
    book: Mutex<Book>,
}

#[derive(Default)]
pub struct Book {
    draws: u64,
    pub trace: DefaultHasher,
    pub counts: BTreeMap<&'static str, u64>,
    pub violations: Vec<String>,
    /// Of a thousand calls of the store, how many fail, how many lose their answer, and how many are slow.
    pub odds: [u64; 3],
    /// Of a thousand, how many fail with a permanent fault.
    pub odds_of_damage: u64,
    pub outage_until: Millis,
    /// The life that last claimed each execution.
    pub claims: BTreeMap<ExecutionId, (usize, Fence)>,
    /// The idempotency key of each request that has reached the world, by the step's name.
    pub effects: BTreeMap<String, Vec<Digest>>,
    /// The answers that were acknowledged, by gate.
    pub answers: BTreeMap<String, Vec<String>>,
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
            witness: Mutex::default(),
            hints: broadcast::Sender::new(64),
            takeover: Notify::new(),
            book: Mutex::default(),
        }
    }

    pub fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock()
    }

    pub fn witness(&self) -> Arc<Engine> {
        self.witness.lock().clone().unwrap()
    }

    /// The true time, which is the database's.
    pub fn now(&self) -> Millis {
        EPOCH + self.origin.elapsed().as_millis() as u64
    }

    pub fn entropy(&self) -> Digest {
        let mut book = self.book();
        book.draws += 1;
        Digest::of(&[&self.seed.to_le_bytes(), &book.draws.to_le_bytes()])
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
        let mut book = self.book();
        if *IS_TRACED.get_or_init(|| std::env::var_os("TRACE").is_some()) {
            println!("{time:>7} {what} {detail:?}");
        }
        (time, what, detail).hash(&mut book.trace);
        *book.counts.entry(what).and_modify(|count| *count += 1).or_insert(1)
    }

    pub fn check(&self, holds: bool, otherwise: impl FnOnce() -> String) {
        if !holds {
            let violation = otherwise();
            self.note("violation", &violation);
            self.book().violations.push(violation);
        }
    }
}
