//! A node's settings.

use std::sync::Arc;

use loom_manifest::{Size, Span};

/// How a node uses its machine. No setting here changes what a flow sees.
#[derive(Clone, Debug)]
pub struct Config {
    /// How many instances of flows may exist at once.
    pub flow_slots: usize,
    /// How many attempts may run at once.
    pub tool_slots: usize,
    /// How much memory the instances of parked flows may hold.
    pub resident_memory: Size,
    /// How often the node checks the store for what other processes have done.
    pub poll: Span,
    /// How many events of one execution may wait for a commit.
    pub batch: usize,
    /// Drops a flow's instance at every syscall, to show that the flow replays.
    pub evict_always: bool,
    /// The node runs the flows that ask for one of these labels, and the flows that ask for none.
    pub labels: Arc<[String]>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            flow_slots: 1000,
            tool_slots: 256,
            resident_memory: Size(1 << 30),
            poll: Span(25),
            batch: 4096,
            evict_always: false,
            labels: Arc::default(),
        }
    }
}

impl Config {
    /// True if this node cannot run a flow that asks for `label`.
    pub(crate) fn lacks_label(&self, label: &str) -> bool {
        !self.labels.iter().any(|own| own == label)
    }
}
