//! Sharing out what a node has only so much of: instances, memory, file descriptors and the CPU.
//!
//! Work that finds no capacity waits. A lack of capacity is never a flow's outcome, and no tenant, flow or tool may
//! take all of it. Nothing here reads or writes the store. The limits that a manifest sets are the store's queues.

mod attempt_pool;
mod fair_pool;
mod headroom;
mod residents;
mod shares;
pub mod shortage;
mod signals;

use std::sync::Arc;

use attempt_pool::AttemptPool;
pub(crate) use attempt_pool::{AttemptMeter, AttemptPermit, AttemptRequest};
pub use attempt_pool::{AttemptReport, ResourceUse};
pub use fair_pool::{FairPool, PoolFull, PoolPermit};
use residents::Residents;
pub(crate) use residents::SHORT_LOG;
pub(crate) use shares::{Parties, Shares};
pub(crate) use signals::Signals;
use tokio::sync::Semaphore;

use crate::{clock::NodeClock, config::Config};

pub(crate) struct Capacity {
    /// The slots for flows' instances.
    pub(crate) residents: Residents,
    /// Of the executions that were running during several crashes, this lets only one run at a time.
    pub(crate) crash_suspects: Arc<Semaphore>,
    pub(crate) attempts: Arc<AttemptPool>,
    clock: NodeClock,
}

impl Capacity {
    pub(crate) fn new(clock: NodeClock, config: &Config) -> Self {
        Self {
            residents: Residents::new(config.flow_slots, config.resident_memory.0),
            crash_suspects: Arc::new(Semaphore::new(1)),
            attempts: Arc::new(AttemptPool::new(config, clock.clone())),
            clock,
        }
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
