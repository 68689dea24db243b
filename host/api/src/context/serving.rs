//! Whether a node is serving, and whether it is stopping.

use std::sync::OnceLock;

use tokio::sync::watch;

/// A serving node runs every execution that becomes due. Any other node, such as a single `loom`
/// command, runs only the executions that a caller waits for.
#[derive(Default)]
pub(crate) struct ServingState {
    /// Set when the node starts to serve. Its value turns true when the node starts to shut down.
    is_stopping: OnceLock<watch::Sender<bool>>,
}

impl ServingState {
    pub(crate) fn start(&self) {
        self.is_stopping.get_or_init(Default::default);
    }

    /// Does nothing if the node has not started to serve.
    pub(crate) fn stop(&self) {
        if let Some(is_stopping) = self.is_stopping.get() {
            is_stopping.send_replace(true);
        }
    }

    /// Stays true during shutdown.
    pub(crate) fn has_started(&self) -> bool {
        self.is_stopping.get().is_some()
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.is_stopping.get().is_some_and(|is_stopping| *is_stopping.borrow())
    }

    /// Waits until the node starts to shut down. Never returns if the node has not started to serve.
    pub(crate) async fn stopping(&self) {
        match self.is_stopping.get() {
            Some(sender) => drop(sender.subscribe().wait_for(|is_stopping| *is_stopping).await),
            None => std::future::pending().await,
        }
    }
}
