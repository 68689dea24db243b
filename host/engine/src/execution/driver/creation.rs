//! The first commit of an execution that is not in the store yet.
//!
//! The driver lets the flow run ahead of that commit. If the flow's first call is a step with effects, or if the flow
//! ends with no call, one commit holds both that and the creation. The execution's id may turn out to be taken.
//! So until the commit is on disk, no tool runs and nothing that the flow prints is shown.

use std::task::Poll;

use futures_util::FutureExt;

use super::{Driver, DriverError, instance::Guest};
use crate::{
    execution::{
        PendingCreate,
        flow_run::{Call, FlowStop},
    },
    guest::Request,
};

impl Driver {
    /// Inserts the execution's row. Returns false if its id is taken, its subject is closed, or the store refuses it.
    pub(super) async fn create(&mut self, PendingCreate { row, reply, .. }: PendingCreate) -> bool {
        self.log.add_own_row(row);
        if !self.is_paused && !self.awaits_admission() && !self.is_draining() && !self.log.is_full() {
            self.run_ahead().await;
        }
        let created = match self.flush().await {
            Ok(()) => Ok(true),
            Err(DriverError::Fenced) => Ok(false),
            Err(DriverError::CommitFailed(fault) | DriverError::ReadFailed(fault)) => {
                // An earlier try at the commit may have created the execution with this node as its owner.
                // No node would then run it.
                let node = self.log.writer.lease.node;
                self.context.storage.set_aside(&self.state().id, node, fault.to_string()).await;
                Err(fault)
            }
        };
        let is_created = matches!(created, Ok(true));
        // The caller of the start may have stopped waiting.
        let _ = reply.send(created);
        is_created
    }

    /// Runs the flow to its first stop, if an instance can start without waiting.
    async fn run_ahead(&mut self) {
        let Some(resources @ Ok(_)) = self.acquire_instance_resources().now_or_never() else { return };
        self.instantiate(resources);
        let Guest::Live(run) = &mut self.guest else { return };
        match run.run_muted(self.log.state()).await {
            // The flow printed something. It starts again after the commit, when that text may be shown.
            None => self.guest = Guest::Absent,
            Some(Poll::Ready(stop)) if self.shares_first_commit(&stop) => self.on_flow_stopped(stop),
            // The main loop polls the flow again, and handles its first stop then.
            Some(_) => {}
        }
    }

    fn shares_first_commit(&self, stop: &FlowStop) -> bool {
        match stop {
            FlowStop::Call(Call { request: Request::Execute(task), .. }) => {
                let tool = self.catalog.tool(&self.state().start, None, &task.tool);
                tool.is_ok_and(|tool| tool.spec.has_effects())
            }
            FlowStop::Exit(_) => true,
            _ => false,
        }
    }
}
