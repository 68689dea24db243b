//! A node's settings.

use std::sync::Arc;

use loom_manifest::{Size, Span};

use crate::public_url::PublicUrl;

/// Hardly any instance is smaller than this.
const SMALLEST_INSTANCE: u64 = 1 << 20;

/// How a node uses its machine. No setting here changes what a flow sees.
#[derive(Clone, Debug)]
pub struct Config {
    /// How many instances of flows may exist at once, and how many executions the node works on at once.
    pub flow_slots: usize,
    /// How many attempts may run at once, however little they use.
    pub tool_slots: usize,
    /// How many of them may have a WebAssembly instance. Each instance reserves address space and kernel mappings
    /// when the node starts, so no amount of memory lifts this limit.
    pub max_tool_instances: usize,
    /// How much memory the running attempts may use.
    pub tool_memory: Size,
    /// How many connections and folders the running attempts may have open.
    pub tool_descriptors: u64,
    /// How many CPUs the attempts that compute may keep busy.
    pub tool_cpus: u64,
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
    /// The address at which people can open approval links.
    pub public_url: PublicUrl,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            flow_slots: 1000,
            tool_slots: 100_000,
            max_tool_instances: 4096,
            tool_memory: Size(2 << 30),
            tool_descriptors: 768,
            tool_cpus: 64,
            resident_memory: Size(1 << 30),
            poll: Span(25),
            batch: 4096,
            evict_always: false,
            labels: Arc::default(),
            public_url: PublicUrl::default(),
        }
    }
}

impl Config {
    /// How many of the running attempts may have a WebAssembly instance.
    pub fn tool_instances(&self) -> usize {
        let in_memory = (self.tool_memory.0 / SMALLEST_INSTANCE).max(1) as usize;
        in_memory.min(self.max_tool_instances).min(self.tool_slots)
    }

    /// True if this node cannot run a flow that asks for `label`.
    pub(crate) fn lacks_label(&self, label: &str) -> bool {
        !self.labels.iter().any(|own| own == label)
    }
}
