//! All that a driver can use, and all that it can ask of its node.

use std::sync::Arc;

use loom_journal::ExecutionId;
use tokio::runtime::Handle;

use super::{FreshExecution, RequestLines};
use crate::{
    capacity::{Capacity, Parties},
    catalog::Deployments,
    guest::Modules,
    history::History,
    notify::Notifier,
    public_url::PublicUrl,
    storage::{Keys, Storage},
    tools::ToolAdmission,
};

/// The services that all the drivers of a node share. None of them can start a driver.
pub(crate) struct DriverContext {
    pub(crate) storage: Arc<Storage>,
    pub(crate) keys: Arc<Keys>,
    pub(crate) history: History,
    pub(crate) deployments: Deployments,
    pub(crate) modules: Arc<Modules>,
    pub(crate) tools: Arc<ToolAdmission>,
    pub(crate) capacity: Arc<Capacity>,
    pub(crate) notifier: Arc<Notifier>,
    pub(crate) request_lines: RequestLines,
    /// The runtime that the engine was made on. Its threads share their tasks, which a caller's thread may not do.
    pub(crate) shared_threads: Handle,
    /// How many events of one execution may wait for a commit.
    pub(crate) max_batch: usize,
    /// Drops a flow's instance at every syscall, to show that the flow replays.
    pub(crate) evict_always: bool,
    pub(crate) public_url: PublicUrl,
}

/// Something that a driver has done, and that may give its node work.
pub(crate) enum WakeUp {
    /// A commit has created this child or successor, and this node owns it.
    Created(Box<FreshExecution>),
    /// A commit has failed, but an earlier try may have created this execution as this node's.
    MaybeCreated(ExecutionId),
    /// A commit has created an execution that any node may claim, or has left work for a sweep of the queues.
    Unowned,
    /// A commit has mailed this execution.
    Mail(ExecutionId),
    /// A commit has called a ticket of this execution.
    Called(ExecutionId),
    /// An execution only waits, so it no longer counts towards the node's load.
    Parked(Parked),
    /// That execution counts again.
    Unparked(Parked),
}

/// An execution that only waits, and is kept in memory.
#[derive(Clone, Copy)]
pub(crate) struct Parked {
    pub(crate) parties: Parties,
    /// True if the execution will go on by itself in a moment, or when an attempt ends.
    pub(crate) is_under_way: bool,
}

/// A driver's view of its node.
pub(crate) trait Supervisor: Send + Sync {
    /// Acts on a wake-up. It must not block.
    fn handle(self: Arc<Self>, wake_up: WakeUp);

    /// True if the node is shutting down.
    fn is_draining(&self) -> bool;

    /// True if a new execution of `parties` that asks for `label` should be left for any node to claim.
    /// `pending` counts the other executions that the same commit creates for this node.
    fn leaves_unowned(&self, parties: Parties, label: Option<&str>, pending: usize) -> bool;
}
