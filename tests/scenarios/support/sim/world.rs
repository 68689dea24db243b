//! The state that survives a simulated crash: the database, the clock and the counters.

use std::{
    collections::HashMap,
    pin::Pin,
    sync::{
        Mutex,
        atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use loom_engine::Clock;
use loom_journal::{Digest, Millis};
use loom_store::SqlStore;
use tokio::{sync::Notify, time::Instant};

use super::{component::Compiled, faults::FaultPlan};

pub struct World {
    /// The instant at which the simulation began.
    origin: Instant,
    /// The time that the clock showed at `origin`.
    pub epoch: Millis,
    /// How often an engine has asked for entropy.
    draws: AtomicU64,
    pub store: SqlStore,
    pub component: Compiled,

    pub fault_plan: Mutex<Option<FaultPlan>>,
    /// The delay, in milliseconds, before the store's `find_question` returns what it has read.
    pub question_delay: Mutex<u64>,
    /// Notified when the fault plan crashes a node.
    pub crashed: Notify,

    /// The name and time of each request to a `url` tool.
    pub requests: Mutex<Vec<(String, Millis)>>,
    /// The time of the first request with each idempotency key.
    pub first_requests: Mutex<HashMap<u128, Millis>>,
    pub commits: AtomicUsize,
    /// How often a flow has been instantiated.
    pub instances: AtomicUsize,
    /// How many attempts of the component's tools have begun since the last crash. This is `None`
    /// unless the component is an SDK probe.
    pub attempts: Option<AtomicU64>,
}

impl World {
    pub fn new(
        plan: Option<FaultPlan>,
        component: &Compiled,
        attempts: Option<AtomicU64>,
        epoch: Millis,
    ) -> Self {
        Self {
            origin: Instant::now(),
            epoch,
            draws: 0.into(),
            store: SqlStore::in_memory().unwrap(),
            component: component.clone(),
            fault_plan: plan.into(),
            question_delay: Mutex::new(0),
            crashed: Notify::new(),
            requests: Mutex::default(),
            first_requests: Mutex::default(),
            commits: 0.into(),
            instances: 0.into(),
            attempts,
        }
    }
}

impl Clock for World {
    fn now(&self) -> Millis {
        self.epoch + self.origin.elapsed().as_millis() as u64
    }

    fn sleep_until(&self, time: Millis) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(tokio::time::sleep_until(
            self.origin + Duration::from_millis(time.saturating_sub(self.epoch)),
        ))
    }

    fn entropy(&self) -> Digest {
        Digest::of(&[&self.draws.fetch_add(1, SeqCst).to_le_bytes()])
    }
}
