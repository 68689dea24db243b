//! Sharing a node among tenants. Once any is declared, none may have over half of the attempts or
//! of the running executions, so another's work always finds room. Executions with no tenant count
//! as one more.

use std::{collections::HashMap, sync::Arc};

use loom_journal::ExecutionId;
use loom_store::Room;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::host::Host;

/// How many executions a tenant may run even when several others have filled the node.
const FLOOR: usize = 8;

/// How many drivers are not parked, by tenant.
#[derive(Default)]
pub(crate) struct Busy(Mutex<(usize, HashMap<String, usize>)>);

impl Busy {
    /// Returns the new total.
    pub(crate) fn add(&self, id: &ExecutionId, change: isize) -> usize {
        let ((total, tenants), tenant) = (&mut *self.0.lock(), id.tenant().unwrap_or_default());
        match tenants.get_mut(tenant) {
            Some(count) => *count = count.saturating_add_signed(change),
            None => drop(tenants.insert(tenant.into(), 1)),
        }
        *total = total.saturating_add_signed(change);
        *total
    }

    pub(crate) fn total(&self) -> usize {
        self.0.lock().0
    }
}

/// A place among the running attempts, or among a tenant's share of them.
pub(crate) type Slot = OwnedSemaphorePermit;

async fn acquire(slots: Arc<Semaphore>) -> Slot {
    match slots.clone().try_acquire_owned() {
        Ok(slot) => slot,
        Err(_) => slots.acquire_owned().await.expect("never closed"),
    }
}

impl Host {
    fn is_shared(&self) -> bool {
        !self.catalog().tenants.is_empty()
    }

    /// How many more executions a tenant may run, when it runs `own` of the node's `total`.
    fn room_beside(&self, own: usize, total: usize) -> usize {
        // Twice the slots keeps them full without loading a whole backlog into memory.
        let most = 2 * self.config.flow_slots;
        let free = most.saturating_sub(total);
        if self.is_shared() {
            free.max(FLOOR.saturating_sub(own)).min((most / 2).saturating_sub(own))
        } else {
            free
        }
    }

    pub(crate) fn has_room_for(&self, id: &ExecutionId) -> bool {
        let (total, tenants) = &*self.busy.0.lock();
        self.room_beside(tenants.get(id.tenant().unwrap_or_default()).copied().unwrap_or(0), *total) > 0
    }

    pub(crate) fn room(&self) -> Room {
        let (total, mut others) = self.busy.0.lock().clone();
        others.values_mut().for_each(|count| *count = self.room_beside(*count, total));
        Room { each: self.room_beside(0, total), others }
    }

    /// Waits until the tenant of `id` has fewer attempts than its share.
    pub(crate) async fn share(&self, id: &ExecutionId) -> Option<Slot> {
        let tenant = id.tenant().or_else(|| self.is_shared().then_some(""))?;
        let new = || Arc::new(Semaphore::new(self.config.tool_slots.div_ceil(2)));
        let slots = self.shares.lock().entry(tenant.into()).or_insert_with(new).clone();
        Some(acquire(slots).await)
    }

    pub(crate) async fn tool_slot(&self) -> Slot {
        acquire(self.tool_slots.clone()).await
    }
}
