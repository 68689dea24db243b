//! An execution that is not in the store yet. If its first call is a step with effects, the two share a commit.
//!
//! Its id may turn out to be taken. So until that commit no tool runs, and nothing is shown.

use std::task::Poll;

use futures_util::FutureExt;

use super::{Driver, Guest, log::Lost};
use crate::{
    execution::{
        PendingCreate,
        flow_run::{Call, FlowStop},
    },
    guest::Request,
};

impl Driver {
    /// False if its id is taken, its subject is closed, or the store refuses it.
    pub(super) async fn create(&mut self, PendingCreate { row, reply }: PendingCreate) -> bool {
        self.log.create(row);
        if !self.is_paused && !self.is_draining() && !self.log.is_full() {
            self.take_head_start().await;
        }
        let created = match self.flush().await {
            Ok(()) => Ok(true),
            Err(Lost::Fenced) => Ok(false),
            Err(Lost::Unwritten(fault) | Lost::Unread(fault)) => {
                // An earlier try may have created it as this node's, and then nobody would run it.
                self.context
                    .storage
                    .set_aside(&self.state().id, self.log.writer.lease.node, fault.to_string())
                    .await;
                Err(fault)
            }
        };
        let is_new = matches!(created, Ok(true));
        // A starter that has gone needs no answer.
        let _ = reply.send(created);
        is_new
    }

    async fn take_head_start(&mut self) {
        let Some(room @ Ok(_)) = self.room().now_or_never() else { return };
        self.instantiate(room);
        let Guest::Live(session) = &mut self.guest else { return };
        match session.run_muted(self.log.state()).await {
            // It starts again once it may be heard.
            None => self.guest = Guest::Absent,
            Some(Poll::Ready(stop)) if self.goes_with_start(&stop) => self.stopped(stop),
            // The session stops there again.
            Some(_) => {}
        }
    }

    fn goes_with_start(&self, stop: &FlowStop) -> bool {
        match stop {
            FlowStop::Call(Call { request: Request::Execute(task), .. }) => {
                self.catalog.tool(&self.state().start, None, &task.tool).is_ok_and(|it| it.spec.has_effects())
            }
            stop => matches!(stop, FlowStop::Exit(_)),
        }
    }
}
