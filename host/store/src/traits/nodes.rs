//! The nodes that share a store.

use std::{any::Any, sync::Arc};

use async_trait::async_trait;
use loom_journal::Millis;
use tokio::sync::broadcast;

use super::fault::Result;

/// Tracks which nodes are alive, and tells a node when others may have work for it.
#[async_trait]
pub trait NodeRegistry: Send + Sync {
    /// Registers a new node. If the membership has no lease, the node is alive until the membership
    /// is dropped or the process dies.
    async fn register_node(&self) -> Result<Membership>;

    /// Extends a node's lease by the lease's length, and expels the nodes whose leases have expired.
    /// Returns `None` if `node` itself has been expelled. An expelled node never gets its lease back.
    async fn renew_lease(&self, node: NodeId) -> Result<Option<LeaseRenewal>>;

    /// Gives up a node's lease.
    async fn release_lease(&self, node: NodeId) -> Result<()>;

    /// Sends one line of text to the other nodes. Delivery is not guaranteed.
    fn broadcast(&self, line: String);

    /// Subscribes to the lines that other nodes broadcast. Returns `None` if this store carries none.
    fn listen(&self) -> Option<broadcast::Receiver<String>>;

    /// Waits until something may have been written, or a node may have died, since the call that
    /// returned `cursor`. This saves polling an idle store. A store that cannot tell returns at once.
    async fn wait_for_activity(&self, cursor: ActivityCursor) -> ActivityCursor;
}

/// Identifies a node. The number is positive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub i64);

/// A node's registration with the store.
pub struct Membership {
    /// The node's id.
    pub id: NodeId,
    /// For how many milliseconds the node counts as alive after each renewal. It is `None` if the store
    /// can see a node die, and so needs no lease.
    pub lease: Option<u64>,
    /// Shows other nodes that a node with no lease is alive, until it is dropped.
    pub liveness_guard: Box<dyn Any + Send + Sync>,
}

/// A node that looks for executions to claim.
#[derive(Clone, Debug)]
pub struct ClaimingNode {
    /// The node's id.
    pub id: NodeId,
    /// The node's labels, which consist of lower-case letters, digits, `-` and `.`. `None` matches every
    /// label.
    pub labels: Option<Arc<[String]>>,
}

/// What a node learns when it renews its lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaseRenewal {
    /// The time by the database's clock.
    pub now: Millis,
    /// The number of other nodes.
    pub others: u64,
    /// True if this renewal expelled a node. That node's executions can then be claimed.
    pub has_expelled: bool,
    /// True if another node's lease has expired, and that node has a last chance to renew it.
    pub may_expel: bool,
}

/// A position in a store's activity, for [`NodeRegistry::wait_for_activity`]. The default comes before
/// all activity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ActivityCursor(pub(crate) u64);
