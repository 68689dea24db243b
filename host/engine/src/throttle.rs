//! A tool's `rate` and `concurrency`. The store keeps the count, so it holds across processes;
//! each node lines its own steps up, so that only the first of them asks.

use std::sync::Arc;

use loom_journal::{ExecutionId, Millis};
use loom_store::{Fault, TurnId, TurnRequest, Turned};
use tokio::sync::{Mutex, Notify};

use crate::{clock::after, fairness::Slot, host::Host, manifest::ToolSpec};

/// A turn that the store refuses to end keeps its place until this node stops. So the node asks again, a few times.
const END_TRIES: u32 = 10;
const END_AGAIN_AFTER: Millis = 5000;

#[derive(Default)]
pub(crate) struct Throttle {
    line: Mutex<()>,
    /// One of this node's turns has ended. Other nodes' are found by polling.
    freed: Notify,
}

/// A place among a tool's running attempts. If its node dies, the store gives it away.
pub(crate) struct Turn {
    host: Arc<Host>,
    throttle: Arc<Throttle>,
    /// None if there is no place to give back.
    id: Option<TurnId>,
}

impl Host {
    /// Waits until `spec` allows another attempt at `tool`, and there is room for it at that time.
    pub(crate) async fn turn(
        self: &Arc<Self>,
        of: &ExecutionId,
        tool: &str,
        spec: &ToolSpec,
    ) -> Result<(Turn, Option<Slot>, Slot), Fault> {
        let (throttle, id) = (self.throttle(tool), TurnId(self.clock.entropy().0 as i64));
        // Only each tenant's first step joins the line, so tenants take turns.
        let own = self.throttle(&format!("{}\n{tool}", of.tenant().unwrap_or_default()));
        let (_first_of_tenant, share) = (own.line.lock().await, self.share(of).await);
        let _first_in_line = throttle.line.lock().await;
        // Made before asking, in case this future is dropped while the store is saying yes.
        let turn = Turn { host: self.clone(), throttle: throttle.clone(), id: spec.concurrency.map(|_| id) };
        let request = || TurnRequest {
            id,
            tool: tool.into(),
            node: self.lease().node,
            now: self.clock.now(),
            rate: spec.rate.map(|rate| (rate.count, after(0, rate.per.0))),
            concurrency: spec.concurrency.map(u32::from),
        };
        loop {
            let slot = self.tool_slot().await;
            let until = match self.persist(|| self.store.take_turn(request())).await? {
                Turned::Granted => return Ok((turn, share, slot)),
                Turned::TooSoon(until) => until,
                Turned::TooMany => after(self.clock.now(), self.config.poll.0),
            };
            drop(slot);
            tokio::select! {
                biased;
                () = throttle.freed.notified() => {}
                () = self.clock.sleep_until(until) => {}
            }
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let (host, throttle) = (self.host.clone(), self.throttle.clone());
        if let (Some(id), Ok(runtime)) = (self.id, tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move {
                for _ in 0..END_TRIES {
                    let Err(fault) = host.persist(|| host.store.end_turn(id)).await else { break };
                    host.warn_of(
                        &fault,
                        "an attempt that has ended still counts against its tool's `concurrency`",
                    );
                    host.clock.sleep_until(after(host.clock.now(), END_AGAIN_AFTER)).await;
                }
                throttle.freed.notify_one();
            });
        }
    }
}
