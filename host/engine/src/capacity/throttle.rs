//! A tool's `rate` and `concurrency`.
//!
//! The store keeps the count, so the limits hold across processes. Each node puts its own steps in a queue,
//! and only the first step in that queue asks the store.

use std::{collections::HashMap, sync::Arc};

use loom_journal::Millis;
use loom_manifest::{AttemptPolicy, Span};
use loom_store::{Fault, PermitId, PermitOutcome, PermitRequest};
use tokio::sync::{Mutex, Notify};

use super::fair_pool::{FairPool, PoolPermit};
use crate::{clock::after, storage::Storage};

/// A permit that the store fails to release counts until this node stops, so the node tries a few times.
const RELEASE_TRIES: u32 = 10;
const RELEASE_AGAIN_AFTER: Millis = 5000;

/// The steps of this node that wait for one tool.
#[derive(Default)]
struct Queue {
    /// Its holder is first in the queue. Tokio's mutex is fair, so the others wait in order.
    first: Mutex<()>,
    /// Signals that this node has released a permit. Other nodes' releases are found by polling.
    released: Notify,
}

/// The right to run one attempt at a throttled tool. If the node dies, the store takes the permit back.
pub(crate) struct ToolPermit {
    storage: Arc<Storage>,
    queue: Arc<Queue>,
    /// `None` if the tool has no `concurrency`, so that there is nothing to release.
    id: Option<PermitId>,
}

/// One step's request for a permit.
pub(crate) struct ThrottleRequest<'a> {
    /// The name under which the store counts the tool's attempts.
    pub(crate) key: &'a str,
    pub(crate) policy: &'a AttemptPolicy,
    /// The tenant whose share of the attempt slots the step uses, if tenants share this node.
    pub(crate) party: Option<&'a str>,
}

pub(super) struct Throttles {
    storage: Arc<Storage>,
    poll: Span,
    queues: parking_lot::Mutex<HashMap<String, Arc<Queue>>>,
}

impl Throttles {
    pub(super) fn new(storage: Arc<Storage>, poll: Span) -> Self {
        Self { storage, poll, queues: Default::default() }
    }

    fn queue(&self, name: &str) -> Arc<Queue> {
        self.queues.lock().entry(name.into()).or_default().clone()
    }

    /// Waits until the tool's limits allow another attempt, and one of `slots` is free at the same moment.
    pub(super) async fn acquire(
        &self,
        request: ThrottleRequest<'_>,
        slots: &FairPool,
    ) -> Result<(ToolPermit, PoolPermit), Fault> {
        let ThrottleRequest { key, policy, party } = request;
        let storage = &self.storage;
        let clock = storage.clock();
        let queue = self.queue(key);
        let id = PermitId(clock.entropy().0 as i64);
        // Only each tenant's first step joins the tool's queue, so tenants take turns.
        let tenants_queue = self.queue(&format!("{}\n{key}", party.unwrap_or_default()));
        let _first_of_tenant = tenants_queue.first.lock().await;
        let share = slots.take_from_share(party).await;
        let _first_of_tool = queue.first.lock().await;
        // The permit is made before the store is asked, in case this future is dropped while the store grants it.
        let permit =
            ToolPermit { storage: storage.clone(), queue: queue.clone(), id: policy.concurrency.map(|_| id) };
        let request = || PermitRequest {
            id,
            tool: key.into(),
            node: storage.node_id(),
            now: clock.now(),
            rate: policy.rate.map(|rate| (rate.count, after(0, rate.per.0))),
            concurrency: policy.concurrency.map(u32::from),
        };
        loop {
            let slot = slots.take_from_whole().await;
            let ask_again_at = match storage.retry_store(|| storage.store().acquire_permit(request())).await?
            {
                PermitOutcome::Granted => return Ok((permit, PoolPermit::new(share, slot))),
                PermitOutcome::TooSoon(time) => time,
                PermitOutcome::TooMany => after(clock.now(), self.poll.0),
            };
            drop(slot);
            tokio::select! {
                biased;
                () = queue.released.notified() => {}
                () = clock.sleep_until(ask_again_at) => {}
            }
        }
    }
}

impl Drop for ToolPermit {
    fn drop(&mut self) {
        if let Some(id) = self.id
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(release(self.storage.clone(), self.queue.clone(), id));
        }
    }
}

async fn release(storage: Arc<Storage>, queue: Arc<Queue>, id: PermitId) {
    for _ in 0..RELEASE_TRIES {
        let Err(fault) = storage.retry_store(|| storage.store().release_permit(id)).await else { break };
        storage.warn_of(&fault, "an attempt that has ended still counts against its tool's `concurrency`");
        storage.clock().sleep_until(after(storage.clock().now(), RELEASE_AGAIN_AFTER)).await;
    }
    queue.released.notify_one();
}
