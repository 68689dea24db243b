//! The hosts that share a store.

use std::{any::Any, sync::Arc};

use loom_journal::Millis;

/// Names a running host. It is positive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub i64);

/// A node's membership.
pub struct Node {
    /// Its name.
    pub id: NodeId,
    /// For how many milliseconds it is alive unless it renews, if the store cannot see it die.
    pub lease: Option<u64>,
    /// Whatever else shows others that it is alive.
    pub proof_of_life: Box<dyn Any + Send + Sync>,
}

/// A node that looks for work.
#[derive(Clone, Debug)]
pub struct Claimant {
    /// Its name.
    pub id: NodeId,
    /// Its labels, of lower-case letters, digits, `-` and `.`. None stands for all.
    pub labels: Option<Arc<[String]>>,
}

/// A lease has been extended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Renewal {
    /// The database's time.
    pub now: Millis,
    /// How many other nodes there are.
    pub others: u64,
    /// Whether some node's executions have just become free.
    pub has_expelled: bool,
    /// Whether some lease has run out, and its node has a last chance to renew it.
    pub may_expel: bool,
}

/// A moment in a store's life, for [`Store::changed`](crate::Store::changed). The default is before any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark(pub(crate) u64);
