//! Room for flows' instances. A parked one keeps its room until someone else needs it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::signals::Signals;

/// A guest with fewer turns than this replays in a moment, so only [`MAX_SHORT`] such are worth their memory.
const SHORT_LOG: usize = 100;
const MAX_SHORT: usize = 256;

pub(crate) struct Residents {
    slots: Arc<Semaphore>,
    max_bytes: u64,
    lot: Mutex<Lot>,
}

#[derive(Default)]
struct Lot {
    /// Each driver and its guest's memory, the longest parked first.
    parked: BTreeMap<u64, (Arc<Signals>, u64)>,
    /// The tickets of those with short logs.
    short: BTreeSet<u64>,
    bytes: u64,
    tickets: u64,
    waiting_for_room: usize,
}

impl Lot {
    fn remove(&mut self, ticket: u64) -> Option<Arc<Signals>> {
        let (signals, bytes) = self.parked.remove(&ticket)?;
        self.short.remove(&ticket);
        self.bytes -= bytes;
        Some(signals)
    }

    fn evict(&mut self, ticket: Option<u64>) {
        if let Some(signals) = ticket.and_then(|ticket| self.remove(ticket)) {
            signals.raise(Signals::EVICT);
        }
    }

    fn evict_oldest(&mut self) {
        self.evict(self.parked.keys().next().copied());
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
        let mut lot = self.lot.lock();
        lot.tickets += 1;
        lot.bytes += bytes;
        let ticket = lot.tickets;
        lot.parked.insert(ticket, (signals, bytes));
        lot.short.extend((turns < SHORT_LOG).then_some(ticket));
        let surplus = lot.short.first().copied().filter(|_| lot.short.len() > MAX_SHORT);
        lot.evict(surplus);
        if lot.waiting_for_room > 0 {
            lot.evict_oldest();
        }
        while lot.bytes > self.max_bytes {
            lot.evict_oldest();
        }
        ticket
    }

    /// Has every parked guest leave, as the host is short of memory.
    pub(crate) fn evict_all(&self) {
        let mut lot = self.lot.lock();
        while !lot.parked.is_empty() {
            lot.evict_oldest();
        }
    }

    pub(crate) fn unpark(&self, ticket: u64) {
        self.lot.lock().remove(ticket);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_guests_make_way_for_each_other_and_not_a_long_one_for_them() {
        let residents = Residents::new(1000, 1 << 20);
        let long = residents.park(Arc::default(), 1, SHORT_LOG);
        let short = Vec::from_iter((0..=MAX_SHORT).map(|_| residents.park(Arc::default(), 1, 0)));
        assert_eq!(
            Vec::from_iter(residents.lot.lock().parked.keys().copied()),
            [&[long], &short[1..]].concat()
        );
    }
}
