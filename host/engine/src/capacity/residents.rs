//! The slots for flows' instances.
//!
//! An instance that only waits is *parked*. It keeps its slot and its memory, so that waking it needs no replay.
//! When a slot or memory is needed, the instance that has been parked longest is evicted.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::signals::Signals;

/// A log with fewer interactions than this is short, and replays in a moment.
pub(crate) const SHORT_LOG: usize = 100;
/// How many instances with short logs may be parked. More are not worth their memory.
const MAX_SHORT: usize = 256;

pub(crate) struct Residents {
    slots: Arc<Semaphore>,
    /// How much memory the parked instances may hold together.
    max_bytes: u64,
    parked: Mutex<ParkedInstances>,
}

/// Identifies a parked instance. An instance that parks later gets a greater id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ParkId(u64);

struct ParkedInstance {
    driver: Arc<Signals>,
    bytes: u64,
}

#[derive(Default)]
struct ParkedInstances {
    instances: BTreeMap<ParkId, ParkedInstance>,
    with_short_log: BTreeSet<ParkId>,
    total_bytes: u64,
    last_id: ParkId,
    /// How many callers are waiting for a slot.
    slot_waiters: usize,
}

impl ParkedInstances {
    fn insert(&mut self, instance: ParkedInstance, has_short_log: bool) -> ParkId {
        self.last_id.0 += 1;
        let id = self.last_id;
        self.total_bytes += instance.bytes;
        self.instances.insert(id, instance);
        if has_short_log {
            self.with_short_log.insert(id);
        }
        id
    }

    fn remove(&mut self, id: ParkId) -> Option<ParkedInstance> {
        let instance = self.instances.remove(&id)?;
        self.with_short_log.remove(&id);
        self.total_bytes -= instance.bytes;
        Some(instance)
    }

    /// Tells the instance's driver to drop the instance. The slot is free once the driver has done so.
    fn evict(&mut self, id: ParkId) {
        if let Some(instance) = self.remove(id) {
            instance.driver.raise(Signals::EVICT);
        }
    }

    fn evict_oldest(&mut self) {
        if let Some(&oldest) = self.instances.keys().next() {
            self.evict(oldest);
        }
    }
}

/// Counts one caller in [`ParkedInstances::slot_waiters`] until it is dropped.
struct SlotWaiter<'a>(&'a Residents);

impl Drop for SlotWaiter<'_> {
    fn drop(&mut self) {
        self.0.parked.lock().slot_waiters -= 1;
    }
}

impl Residents {
    pub(crate) fn new(slots: usize, max_bytes: u64) -> Self {
        Self { slots: Arc::new(Semaphore::new(slots)), max_bytes, parked: Mutex::default() }
    }

    /// Waits for a slot. If none is free, this evicts a parked instance.
    pub(crate) async fn slot(&self) -> OwnedSemaphorePermit {
        if let Ok(slot) = self.slots.clone().try_acquire_owned() {
            return slot;
        }
        let _waiter = {
            let mut parked = self.parked.lock();
            parked.slot_waiters += 1;
            parked.evict_oldest();
            SlotWaiter(self)
        };
        self.slots.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    /// Parks an instance that holds `bytes` of memory and whose log has `interactions` interactions. Its `driver` gets
    /// [`Signals::EVICT`] when it must drop the instance, which may be at once.
    pub(crate) fn park(&self, driver: Arc<Signals>, bytes: u64, interactions: usize) -> ParkId {
        let mut parked = self.parked.lock();
        let id = parked.insert(ParkedInstance { driver, bytes }, interactions < SHORT_LOG);
        if parked.with_short_log.len() > MAX_SHORT
            && let Some(&oldest) = parked.with_short_log.first()
        {
            parked.evict(oldest);
        }
        if parked.slot_waiters > 0 {
            parked.evict_oldest();
        }
        while parked.total_bytes > self.max_bytes {
            parked.evict_oldest();
        }
        id
    }

    /// Notes that an instance is no longer parked. It does nothing if the instance has been evicted.
    pub(crate) fn unpark(&self, id: ParkId) {
        self.parked.lock().remove(id);
    }

    /// Evicts every parked instance, because the host is short of memory.
    pub(crate) fn evict_all(&self) {
        let mut parked = self.parked.lock();
        while !parked.instances.is_empty() {
            parked.evict_oldest();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instance_with_a_short_log_evicts_only_another_with_a_short_log() {
        let residents = Residents::new(1000, 1 << 20);
        let long = residents.park(Arc::default(), 1, SHORT_LOG);
        let short = Vec::from_iter((0..=MAX_SHORT).map(|_| residents.park(Arc::default(), 1, 0)));
        assert_eq!(
            Vec::from_iter(residents.parked.lock().instances.keys().copied()),
            [&[long], &short[1..]].concat()
        );
    }
}
