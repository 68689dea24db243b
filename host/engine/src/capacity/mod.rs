//! Sharing out what a node has only so much of: instances, attempt slots, throttled tools, memory and descriptors.
//!
//! Work that finds no capacity waits. A lack of capacity is never a flow's outcome. Once any tenant is declared,
//! no tenant may hold more than half of the attempt slots. Nothing here reads or writes a log.

mod fair_pool;
mod headroom;
mod residents;
pub mod shortage;
mod signals;
mod throttle;

use std::sync::Arc;

pub(crate) use fair_pool::fair_share;
pub use fair_pool::{FairPool, PoolFull, PoolPermit};
use loom_store::Fault;
use residents::Residents;
pub(crate) use signals::Signals;
pub(crate) use throttle::ThrottleRequest;
use throttle::{Throttles, ToolPermit};
use tokio::sync::Semaphore;

use crate::{clock::NodeClock, config::Config, storage::Storage};

pub(crate) struct Capacity {
    /// The slots for flows' instances.
    pub(crate) residents: Residents,
    /// Of the executions that were running during several crashes, this lets only one run at a time.
    pub(crate) crash_suspects: Arc<Semaphore>,
    attempt_slots: FairPool,
    throttles: Throttles,
    clock: NodeClock,
}

/// The right to run one attempt. Dropping it frees the slot.
pub(crate) struct AttemptPermit {
    _tool: Option<ToolPermit>,
    _slot: PoolPermit,
}

impl Capacity {
    pub(crate) fn new(storage: Arc<Storage>, config: &Config) -> Self {
        Self {
            residents: Residents::new(config.flow_slots, config.resident_memory.0),
            crash_suspects: Arc::new(Semaphore::new(1)),
            attempt_slots: FairPool::new(config.tool_slots),
            clock: storage.clock().clone(),
            throttles: Throttles::new(storage, config.poll),
        }
    }

    /// Waits for an attempt slot, within the share of `party`.
    pub(crate) async fn admit(&self, party: Option<&str>) -> AttemptPermit {
        AttemptPermit { _tool: None, _slot: self.attempt_slots.take(party).await }
    }

    /// Like [`admit`](Self::admit), for a tool that has a `rate` or a `concurrency`.
    pub(crate) async fn admit_throttled(&self, request: ThrottleRequest<'_>) -> Result<AttemptPermit, Fault> {
        let (tool, slot) = self.throttles.acquire(request, &self.attempt_slots).await?;
        Ok(AttemptPermit { _tool: Some(tool), _slot: slot })
    }

    /// Waits a moment for a shortage to pass. The jitter keeps work that failed together from retrying together.
    pub(crate) async fn pause_for_shortage(&self, why: &str) {
        shortage::warn(why);
        let pause = shortage::PAUSE.as_millis() as u64;
        let jitter = self.clock.entropy().0 as u64 % pause;
        self.clock.sleep_until(self.clock.now() + pause + jitter).await;
    }

    /// Drops the instances of all parked flows, and waits a moment.
    pub(crate) async fn free_memory(&self, why: &str) {
        self.residents.evict_all();
        self.pause_for_shortage(why).await;
    }
}
