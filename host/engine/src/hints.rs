//! What nodes tell each other, so that none waits for its next poll. Any hint may be lost.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use loom_journal::{ExecutionId, Json};
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::{Receiver, error::RecvError};

use crate::{Delta, Left, host::Host};

/// A node with peers leaves new executions to whoever is first once it is running this many.
const PLENTY: usize = 64;

#[derive(Serialize, Deserialize)]
pub(crate) enum Hint {
    /// There is work that nobody owns, or a new deployment.
    Due,
    /// This execution has mail.
    Mail(ExecutionId),
    /// Some log of this family has grown.
    Committed(ExecutionId),
    /// And that has parked or ended its execution.
    Stopped(ExecutionId),
    Progress(Delta),
}

impl Host {
    pub(crate) fn hint(&self, hint: impl FnOnce() -> Hint) {
        if self.has_peers.load(SeqCst) {
            self.store.broadcast(Json::of(&hint()).text().into());
        }
    }

    /// Has this node and all others look for work.
    pub(crate) fn offer(&self) {
        self.call_sweepers();
        self.hint(|| Hint::Due);
    }

    pub(crate) fn lacks(&self, label: &str) -> bool {
        !self.config.labels.iter().any(|own| own == label)
    }

    /// Whether a new execution that asks for `label` should be left to a sweep, when `coming` others are on their way.
    pub(crate) fn passes_on(&self, label: Option<&str>, coming: usize) -> bool {
        label.is_some_and(|label| self.lacks(label))
            || (self.has_peers.load(SeqCst) && self.busy.total() + coming >= PLENTY)
    }

    pub(crate) async fn take_hints(self: Arc<Self>, mut lines: Receiver<String>) {
        // So that the others know of this node before they next renew their leases.
        self.hint(|| Hint::Due);
        loop {
            let hint = match lines.recv().await {
                Ok(line) => serde_json::from_str(&line).unwrap_or(Hint::Due),
                Err(RecvError::Lagged(_)) => Hint::Due,
                Err(RecvError::Closed) => return,
            };
            self.has_peers.store(true, SeqCst);
            match hint {
                Hint::Mail(id) if self.tell_of_mail(&id) => {}
                Hint::Mail(_) | Hint::Due => self.call_sweepers(),
                Hint::Committed(id) => self.watchers.committed(&id, Left::Running),
                Hint::Stopped(id) => self.watchers.committed(&id, Left::Still),
                Hint::Progress(delta) => self.watchers.progressed(delta),
            }
        }
    }
}
