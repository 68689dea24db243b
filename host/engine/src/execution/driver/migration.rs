//! Moving an execution that has not ended to another module, as `loom migrate` asks.

use loom_journal::{Body, Fingerprint, payload::Migration};
use loom_store::Change;

use super::{Driver, DriverError};
use crate::execution::{By, replay, replay::ReplayResult};

impl Driver {
    /// Pins the execution to `module`, if that module replays the log. Otherwise nothing is recorded, and the
    /// caller of the command finds that the module is unchanged.
    pub(super) async fn migrate(&mut self, module: Fingerprint, by: By) {
        if self.state().status.is_terminal() || self.state().module == module {
            return;
        }
        // The instance is dropped first, because the replay may need its slot.
        self.evict();
        if let Err(error) = self.restore_past_outputs().await {
            // A driver that has been fenced learns so again at its next commit.
            if let DriverError::CommitFailed(fault) | DriverError::ReadFailed(fault) = error {
                self.read_fault = Some(fault);
            }
            return;
        }
        let state = self.log.state();
        let Ok(code) = self.context.modules.load(&module).await else { return };
        let Ok(ReplayResult { difference: None, awaiting }) = replay(&self.context, state, code).await else {
            return;
        };
        // If the new code stops at the same wait as the old code, it need not run until that wait is over.
        let suspension = match &state.suspension {
            Some(suspension) if awaiting.is_some() && suspension.awaiting == awaiting => {
                Some(suspension.clone())
            }
            _ => None,
        };
        let migration = Migration { from: state.module.clone(), code_fingerprint: module.clone() };
        if suspension.is_none() {
            self.awaiting = None;
        }
        self.record_lifecycle_by(Body::Migrated(migration), by);
        self.log.add_change(Change::PinModule(module));
        if let Some(suspension) = suspension {
            self.record_lifecycle(Body::Suspended(suspension));
        }
    }
}
