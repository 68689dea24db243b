//! Room for flows' instances. A parked one keeps its room until someone else needs it.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::host::Signals;

/// A guest with fewer turns than this replays in a moment, so only [`MAX_SHORT`] such are worth their memory.
const SHORT_LOG: usize = 100;
const MAX_SHORT: u64 = 256;

pub(crate) struct Residents {
    slots: Arc<Semaphore>,
    max_bytes: u64,
    lot: Mutex<Lot>,
}

#[derive(Default)]
struct Lot {
    /// Each driver and its guest's memory, the longest parked first.
    parked: BTreeMap<u64, (Arc<Signals>, u64)>,
    bytes: u64,
    tickets: u64,
    waiting_for_room: usize,
}

impl Lot {
    fn evict_oldest(&mut self) {
        if let Some((_, (signals, bytes))) = self.parked.pop_first() {
            self.bytes -= bytes;
            signals.raise(Signals::EVICT);
        }
    }
}

impl Residents {
    pub(crate) fn new(slots: usize, max_bytes: u64) -> Self {
        Self { slots: Arc::new(Semaphore::new(slots)), max_bytes, lot: Mutex::default() }
    }

    /// Waits for room, making some if a guest is parked.
    pub(crate) async fn slot(&self) -> OwnedSemaphorePermit {
        struct Waiting<'a>(&'a Residents);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.lot.lock().waiting_for_room -= 1;
            }
        }

        if let Ok(slot) = self.slots.clone().try_acquire_owned() {
            return slot;
        }
        let _waiting = {
            let mut lot = self.lot.lock();
            lot.waiting_for_room += 1;
            lot.evict_oldest();
            Waiting(self)
        };
        self.slots.clone().acquire_owned().await.expect("never closed")
    }

    /// Lists a guest as parked, and returns its ticket. Its driver is signalled when it must leave.
    pub(crate) fn park(&self, signals: Arc<Signals>, bytes: u64, turns: usize) -> u64 {
        let bytes = if turns < SHORT_LOG { bytes.max(self.max_bytes / MAX_SHORT) } else { bytes };
        let mut lot = self.lot.lock();
        lot.tickets += 1;
        lot.bytes += bytes;
        let ticket = lot.tickets;
        lot.parked.insert(ticket, (signals, bytes));
        if lot.waiting_for_room > 0 {
            lot.evict_oldest();
        }
        while lot.bytes > self.max_bytes {
            lot.evict_oldest();
        }
        ticket
    }

    pub(crate) fn unpark(&self, ticket: u64) {
        let mut lot = self.lot.lock();
        if let Some((_, bytes)) = lot.parked.remove(&ticket) {
            lot.bytes -= bytes;
        }
    }
}
