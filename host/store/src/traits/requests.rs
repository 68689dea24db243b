//! What the store keeps about requests beside the logs.
//!
//! A request normally goes straight to its execution's driver. If another process owns the execution, the caller
//! *posts* the request as [mail](crate::MailKind::Request) instead.

use std::sync::Arc;

use async_trait::async_trait;
use loom_journal::{Digest, ExecutionId, Millis, Sequence};

use super::{fault::Result, queries::Row};

/// Finds requests by their ids, decides the fate of posted requests, and follows the calls between chains.
#[async_trait]
pub trait Requests: Send + Sync {
    /// Returns the request with the id `request`, if the chain of `id` has begun to handle it.
    async fn find_request(&self, id: &ExecutionId, request: &str) -> Result<Option<BegunRequest>>;

    /// Records what the owner does with a posted request, unless it has a verdict already. Returns the verdict that
    /// holds, or `None` if the caller has withdrawn the request.
    async fn decide_posted(
        &self,
        id: &ExecutionId,
        posting: Posting,
        verdict: &str,
    ) -> Result<Option<String>>;

    /// Returns the owner's verdict on a posted request, if there is one yet.
    async fn posted_verdict(&self, id: &ExecutionId, posting: Posting) -> Result<Option<String>>;

    /// Withdraws a posted request, unless it has a verdict. Returns that verdict.
    async fn withdraw_posted(&self, id: &ExecutionId, posting: Posting) -> Result<Option<String>>;

    /// If the chain `from` waits for the chain `to` through any number of calls, returns the chains on the way.
    /// The path begins with `from` and ends with `to`.
    async fn call_path(&self, from: &ExecutionId, to: &ExecutionId) -> Result<Option<Vec<ExecutionId>>>;

    /// Returns up to `limit` executions whose [time to be pruned](crate::Change::PruneAt) has come.
    async fn due_for_pruning(&self, now: Millis, limit: usize) -> Result<Vec<Row>>;

    /// Forgets these ids of requests that the execution `id` has handled, and sets when it is next pruned.
    async fn forget_requests(
        &self,
        id: &ExecutionId,
        requests: Arc<[Arc<str>]>,
        prune_at: Option<Millis>,
    ) -> Result<()>;
}

/// A request that a chain has begun to handle.
#[derive(Clone, Debug, PartialEq)]
pub struct BegunRequest {
    /// The execution that took the request.
    pub execution: ExecutionId,
    /// The event of that execution which began the request.
    pub start: Sequence,
    /// The event which holds the reply.
    pub reply: Option<Sequence>,
    /// True if that execution has ended.
    pub has_ended: bool,
}

/// Identifies one posting of a request. A caller that asks again makes another posting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Posting {
    /// When the caller stops waiting.
    pub deadline: Millis,
    /// A random value.
    pub id: Digest,
}

/// One chain waits for another chain's reply.
#[derive(Clone, Debug)]
pub struct CallEdge {
    /// The chain that waits.
    pub source: ExecutionId,
    /// The chain that is called.
    pub target: ExecutionId,
}
