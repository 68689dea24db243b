//! An execution that is not in the store yet. If its first call is a step with effects, the two share a commit.
//!
//! Its id may turn out to be taken. So until that commit no tool runs, and nothing is shown.

use std::{sync::Arc, task::Poll};

use futures_util::FutureExt;
use loom_store::NewExecution;
use tokio::sync::oneshot;

use super::{Driver, Guest};
use crate::{
    guest::Request,
    session::{Call, Stop},
};

/// What a driver is to create.
pub(crate) struct Birth {
    pub(crate) row: Arc<NewExecution>,
    /// Is told whether it could.
    pub(crate) starter: oneshot::Sender<bool>,
}

impl Driver {
    /// False if its id is taken or its subject closed.
    pub(super) async fn be_born(&mut self, Birth { row, starter }: Birth) -> bool {
        self.log.create(row);
        if !self.is_paused && !self.is_draining() && !self.log.is_full() {
            self.take_head_start().await;
        }
        let is_new = self.flush().await.is_ok();
        // A starter that has gone needs no answer.
        let _ = starter.send(is_new);
        is_new
    }

    async fn take_head_start(&mut self) {
        let Some(room @ Ok(_)) = self.room().now_or_never() else { return };
        self.instantiate(room);
        let Guest::Live(session) = &mut self.guest else { return };
        match session.run_unheard(self.log.state()).await {
            // It starts again once it may be heard.
            None => self.guest = Guest::Absent,
            Some(Poll::Ready(stop)) if self.goes_with_start(&stop) => self.stopped(stop),
            // The session stops there again.
            Some(_) => {}
        }
    }

    fn goes_with_start(&self, stop: &Stop) -> bool {
        match stop {
            Stop::Call(Call { request: Request::Execute(task), .. }) => {
                self.catalog.tool(&self.state().start, None, &task.tool).is_ok_and(|it| it.spec.has_effects())
            }
            stop => matches!(stop, Stop::Exit(_)),
        }
    }
}
