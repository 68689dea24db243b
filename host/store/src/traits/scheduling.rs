//! Which executions and attempts may run, and on which node.

use std::collections::HashMap;

use async_trait::async_trait;
use loom_journal::{ExecutionId, Millis, Usage};

use super::{
    event_log::Fence,
    fault::Result,
    mailbox::MailNo,
    nodes::{ClaimingNode, NodeId},
    queries::Row,
};

/// Hands due executions to nodes, and keeps the counts behind rate limits, concurrency limits and budgets.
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

    /// Makes `node` the owner of an execution that is due at `now`. Returns `None` if the execution is
    /// not due, another live node owns it, or `node` lacks its label.
    async fn claim(&self, id: &ExecutionId, node: &ClaimingNode, now: Millis) -> Result<Option<Claim>>;

    /// Lists an execution as blocked, for the reason `why`. The execution loses its owner, and is not due
    /// until it next gets mail. This does nothing unless `node` owns the execution or could claim it at
    /// `now`.
    async fn set_aside(&self, id: &ExecutionId, node: NodeId, now: Millis, why: &str) -> Result<()>;

    /// Grants a permit for one attempt at a throttled tool, if the tool's limits allow it.
    async fn acquire_permit(&self, request: PermitRequest) -> Result<PermitOutcome>;

    /// Stops counting an attempt against its tool's concurrency. This does nothing if the permit was not
    /// granted.
    async fn release_permit(&self, id: PermitId) -> Result<()>;

    /// Returns what each of these budget accounts has spent.
    async fn spent(&self, accounts: Vec<String>) -> Result<Vec<Usage>>;
}

/// How many claimable executions [`Scheduling::find_due`] may return for each tenant.
#[derive(Clone, Debug, Default)]
pub struct ClaimLimits {
    /// The limit of each tenant that is not in `overrides`. Executions with no tenant count as the tenant
    /// `""`.
    pub per_tenant: usize,
    /// The tenants that have a different limit.
    pub overrides: HashMap<String, usize>,
}

impl ClaimLimits {
    /// Gives every tenant the same limit.
    pub fn per_tenant(per_tenant: usize) -> Self {
        Self { per_tenant, overrides: HashMap::new() }
    }

    /// Returns the limit of `tenant`.
    pub fn limit_of(&self, tenant: &str) -> usize {
        self.overrides.get(tenant).copied().unwrap_or(self.per_tenant)
    }
}

/// The result of [`Scheduling::find_due`]. All fields come from one snapshot.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DueWork {
    /// The executions that are due and have no live owner.
    pub claimable: Vec<ExecutionId>,
    /// The executions that the asking node owns, and that have mail which it has not seen.
    pub with_unseen_mail: Vec<ExecutionId>,
    /// The earliest wake time, whichever node owns the execution.
    pub earliest: Option<Millis>,
    /// The earliest wake time that is still in the future.
    pub upcoming: Option<Millis>,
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
}

/// Identifies the permit for one attempt at a throttled tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PermitId(pub i64);

/// Asks whether an attempt at a throttled tool may begin.
#[derive(Clone, Debug)]
pub struct PermitRequest {
    /// The caller chooses this id, so that the store can recognise a repeated request.
    pub id: PermitId,
    /// The tool's name.
    pub tool: String,
    /// The node that would run the attempt.
    pub node: NodeId,
    /// The current time.
    pub now: Millis,
    /// A count and a period in milliseconds. At most that many attempts may begin in any such period.
    pub rate: Option<(u32, u64)>,
    /// At most this many attempts may run at once on live nodes.
    pub concurrency: Option<u32>,
}

/// The answer to a [`PermitRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PermitOutcome {
    /// The attempt is counted, and may begin.
    Granted,
    /// The rate limit allows no attempt before this time.
    TooSoon(Millis),
    /// The concurrency limit is reached. Another attempt must end first.
    TooMany,
}
