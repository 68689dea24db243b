//! Waiting for commits, and acting on the store's answers.

use std::future::poll_fn;

use super::{
    Driver, DriverError,
    log::{Acknowledged, CommitResult},
};

impl Driver {
    /// Waits until everything that is recorded is on disk.
    pub(super) async fn flush(&mut self) -> Result<(), DriverError> {
        while self.log.start_commit() {
            self.await_commit().await?;
        }
        Ok(())
    }

    /// Waits for the commit in flight, if there is one.
    pub(super) async fn await_commit(&mut self) -> Result<(), DriverError> {
        if self.log.is_committing() {
            let result = poll_fn(|cx| self.log.poll_commit(cx)).await;
            self.on_commit_ended(result)?;
        }
        Ok(())
    }

    pub(super) fn on_commit_ended(&mut self, result: CommitResult) -> Result<(), DriverError> {
        let acknowledged = self.log.acknowledge(result);
        self.on_acknowledged(acknowledged)
    }

    /// Passes a commit's wake-ups to the node, and notes whether the commit has found new mail.
    pub(super) fn on_acknowledged(&mut self, acknowledged: Acknowledged) -> Result<(), DriverError> {
        for wake_up in acknowledged.wake_ups {
            self.tell_node(wake_up);
        }
        let latest_mail = acknowledged.mail?;
        self.release_durable_replies();
        if latest_mail > self.inbox.latest {
            self.inbox.is_stale = true;
        }
        Ok(())
    }
}
