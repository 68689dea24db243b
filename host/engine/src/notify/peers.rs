//! The hints that nodes send each other, so that no node has to wait for its next poll. Any hint may be lost.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use loom_journal::{ExecutionId, Json};
use serde::{Deserialize, Serialize};

use super::watchers::Delta;
use crate::storage::Storage;

#[derive(Serialize, Deserialize)]
pub(crate) enum Hint {
    /// There is work that nobody owns, or a new deployment.
    Due,
    /// This execution has mail.
    Mail(ExecutionId),
    /// Some log of this family has grown.
    Committed(ExecutionId),
    /// Some execution of this family has parked or ended.
    Stopped(ExecutionId),
    /// A running attempt has made progress.
    Progress(Delta),
    /// This queue has a task for a worker.
    Offered(Arc<str>),
}

/// The other nodes of the cluster.
pub(crate) struct Peers {
    storage: Arc<Storage>,
    exist: AtomicBool,
}

impl Peers {
    pub(super) fn new(storage: Arc<Storage>) -> Self {
        Self { storage, exist: AtomicBool::new(false) }
    }

    /// True if other nodes hold leases.
    pub(crate) fn exist(&self) -> bool {
        self.exist.load(SeqCst)
    }

    pub(crate) fn set_exist(&self, exist: bool) {
        self.exist.store(exist, SeqCst);
    }

    /// Broadcasts a hint. A node with no peers does not even build it.
    pub(crate) fn send(&self, hint: impl FnOnce() -> Hint) {
        if self.exist() {
            self.storage.store().broadcast(Json::of(&hint()).text().into());
        }
    }
}
