//! Starting and evicting the flow's instance.
//!
//! The driver may drop the instance at any moment. It starts another only when the flow can go on, and that
//! instance replays the log first.

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use tokio::sync::OwnedSemaphorePermit;

use super::{Driver, suspension::BLOCKED};
use crate::{capacity::SHORT_LOG, execution::flow_run::FlowRun, guest::LoadedModule};
use loom_journal::Status;

/// The flow's instance.
pub(super) enum Guest {
    Absent,
    /// The driver is waiting for the module and for a slot. An error says why the module cannot be loaded.
    Starting(BoxFuture<'static, Result<InstanceResources, String>>),
    Live(Box<FlowRun>),
}

/// What an instance needs in order to start.
pub(super) struct InstanceResources {
    module: Arc<LoadedModule>,
    slot: OwnedSemaphorePermit,
}

impl Driver {
    pub(super) fn flow_run(&self) -> Option<&FlowRun> {
        if let Guest::Live(run) = &self.guest { Some(run) } else { None }
    }

    /// True if the flow has an instance, and is not waiting for an outcome.
    pub(super) fn is_guest_computing(&self) -> bool {
        matches!(self.guest, Guest::Live(_)) && self.awaiting.is_none()
    }

    /// Works on the flow's wait, and returns true if that made progress. If the flow is not waiting, this makes
    /// sure that it gets an instance.
    pub(super) async fn advance_flow(&mut self) -> bool {
        if self.state().ending.is_some()
            || self.state().blocked.is_some()
            || self.is_paused
            || self.awaits_admission()
        {
            return false;
        }
        if let Some(wait) = self.awaiting {
            return self.advance_wait(wait).await;
        }
        if let Guest::Absent = self.guest {
            self.guest = Guest::Starting(Box::pin(self.acquire_instance_resources()));
        }
        false
    }

    pub(super) fn acquire_instance_resources(
        &self,
    ) -> impl Future<Output = Result<InstanceResources, String>> + use<> {
        let context = self.context.clone();
        let fingerprint = self.state().module.clone();
        async move {
            let module = context.modules.load(&fingerprint).await?;
            let slot = context.capacity.residents.slot().await;
            Ok(InstanceResources { module, slot })
        }
    }

    /// Waits for a slot for a query's instance. If the flow kept its own slot meanwhile, and every other flow did
    /// the same, no slot would ever be free.
    pub(super) async fn second_slot(&mut self) -> OwnedSemaphorePermit {
        if let Some(slot) = self.context.capacity.residents.slot().now_or_never() {
            return slot;
        }
        self.evict();
        self.context.capacity.residents.slot().await
    }

    /// Starts an instance, or blocks the execution if its module could not be loaded.
    pub(super) fn instantiate(&mut self, resources: Result<InstanceResources, String>) {
        match resources {
            Ok(InstanceResources { module, slot }) => {
                let allowance = self.catalog.allowance(&self.state().start);
                let run = FlowRun::new(self.state(), module, allowance, Some(slot), self.muted_until);
                self.guest = Guest::Live(Box::new(run));
            }
            Err(why) => self.block(BLOCKED, why, None),
        }
    }

    /// Drops an instance that met a shortage, and starts another after a pause.
    pub(super) fn restart_after_shortage(&mut self, why: String) {
        self.evict();
        let context = self.context.clone();
        let resources = self.acquire_instance_resources();
        self.guest = Guest::Starting(Box::pin(async move {
            context.capacity.free_memory(&why).await;
            resources.await
        }));
    }

    /// True if the flow waits for an outcome, and all that it has done is on disk. Its instance may then give up
    /// its slot to others.
    pub(super) fn is_flow_idle(&self) -> bool {
        self.awaiting.is_some() && self.log.is_flushed()
    }

    /// True if a suspended execution has an instance of code that has been replaced, and could replay in a moment.
    /// Such an instance keeps its whole module in memory, and there may be many old modules.
    pub(super) fn is_instance_outdated(&self) -> bool {
        let state = self.state();
        self.flow_run().is_some()
            && state.status == Status::Suspended
            && state.interactions.len() < SHORT_LOG
            && !self.context.modules.is_deployed(&state.module)
    }

    /// Drops the instance. If the flow is waiting, it needs no other instance until that wait is over.
    pub(super) fn evict(&mut self) {
        if let Guest::Live(run) = std::mem::replace(&mut self.guest, Guest::Absent) {
            self.muted_until = run.next_muted_until();
        }
    }

    /// Drops the instance, and forgets what the flow was waiting for.
    pub(super) fn evict_and_forget_wait(&mut self) {
        self.evict();
        self.awaiting = None;
    }
}
