//! Which executions may run, and on which node.

use std::sync::Arc;

use async_trait::async_trait;
use loom_journal::{ExecutionId, Millis, Usage};

use super::{
    event_log::Fence,
    fault::Result,
    mailbox::MailNo,
    nodes::{ClaimingNode, NodeId},
    queries::Row,
    queues::Ticket,
};

/// Hands due executions to nodes, and keeps the counts behind budgets.
#[async_trait]
pub trait Scheduling: Send + Sync {
    /// Finds the executions that `node` could work on at `now`. With a `root`, it searches only that
    /// family. If a due row is too damaged to identify, the store sets it aside.
    async fn find_due(
        &self,
        node: &ClaimingNode,
        root: Option<&ExecutionId>,
        now: Millis,
        limits: &ClaimLimits,
    ) -> Result<DueWork>;

    /// Returns the executions that `node` owns and that are due at `now`.
    async fn find_owned_due(&self, node: NodeId, now: Millis) -> Result<Vec<ExecutionId>>;

    /// Makes `node` the owner of an execution that is due at `now` or has a called ticket. Returns `None` if
    /// the execution is neither, another live node owns it, or `node` lacks its label.
    async fn claim(&self, id: &ExecutionId, node: &ClaimingNode, now: Millis) -> Result<Option<Claim>>;

    /// Like [`claim`](Self::claim), but the execution need not be due.
    async fn claim_even_if_idle(&self, id: &ExecutionId, node: &ClaimingNode) -> Result<Option<Claim>>;

    /// Lists an execution as blocked, for the reason `why`. The execution loses its owner, and is not due
    /// until it next gets mail. It keeps no ticket, except that of an admission which has begun.
    ///
    /// This does nothing unless `node` owns the execution or could claim it at
    /// `now`.
    async fn set_aside(&self, id: &ExecutionId, node: NodeId, now: Millis, why: &str) -> Result<()>;

    /// Returns what each of these budget accounts has spent.
    async fn spent(&self, accounts: Vec<String>) -> Result<Vec<Usage>>;
}

/// Says how many claimable executions [`Scheduling::find_due`] may return for a tenant and a flow. Executions
/// with no tenant count as the tenant `""`.
#[derive(Clone)]
pub struct ClaimLimits(Arc<LimitOfFlow>);

type LimitOfFlow = dyn Fn(&str, &str) -> usize + Send + Sync;

impl ClaimLimits {
    /// `limit` takes the tenant and the flow.
    pub fn new(limit: impl Fn(&str, &str) -> usize + Send + Sync + 'static) -> Self {
        Self(Arc::new(limit))
    }

    /// Gives each flow of each tenant the same limit.
    pub fn per_flow(limit: usize) -> Self {
        Self::new(move |_, _| limit)
    }

    /// Returns the limit of one tenant's executions of `flow`.
    pub fn limit_of(&self, tenant: &str, flow: &str) -> usize {
        (self.0)(tenant, flow)
    }
}

/// An execution that a node may claim.
#[derive(Clone, Debug, PartialEq)]
pub struct DueExecution {
    /// The execution's id.
    pub id: ExecutionId,
    /// The name of its flow.
    pub flow: Arc<str>,
    /// True if it is due because a queue has called one of its steps. Such an execution holds a place that
    /// others wait for, so it is returned whatever the limits are.
    pub has_called_step: bool,
}

/// The result of [`Scheduling::find_due`]. All fields come from one snapshot.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DueWork {
    /// The executions that are due or have a called ticket, and that have no live owner.
    pub claimable: Vec<DueExecution>,
    /// True if the limits may have left out some claimable executions.
    pub has_more: bool,
    /// The executions that the asking node owns, and that have unseen mail or a called ticket.
    pub with_news: Vec<ExecutionId>,
    /// The earliest wake time, whichever node owns the execution.
    pub earliest: Option<Millis>,
    /// The earliest wake time that is still in the future.
    pub upcoming: Option<Millis>,
    /// The queues that must be [advanced](crate::Queues::advance_queue), whichever families wait in them.
    pub queues: Vec<Arc<str>>,
    /// The next time at which a queue must be advanced.
    pub next_queue_at: Option<Millis>,
    /// The earliest time at which a task expires, a schedule is due or an entity's past is pruned. A search in
    /// one family leaves this out.
    pub next_chore: Option<Millis>,
}

impl DueWork {
    /// The next time at which to search again, if nothing is written meanwhile.
    pub fn next_search(&self) -> Option<Millis> {
        self.upcoming.into_iter().chain(self.next_queue_at).min()
    }
}

/// The right to append to one execution's log.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// The fence that the new owner's commits must carry.
    pub fence: Fence,
    /// The execution's row.
    pub row: Row,
    /// The number of the chain's latest mail.
    pub mail: MailNo,
    /// True if the previous owner died without releasing the execution.
    pub interrupted: bool,
    /// The execution's tickets.
    pub tickets: Vec<Ticket>,
}
