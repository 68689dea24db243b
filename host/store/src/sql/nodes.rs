//! Tells which nodes are alive, either by file locks or by leases.
//!
//! A node with a lease is alive for as long as it has a row. Other nodes delete a row whose lease has
//! expired, and a node never gets a deleted row back. So a renewal that succeeds, however late, proves
//! that no other node has taken over any of this node's executions.
//!
//! On PostgreSQL the lease statements run outside any transaction, so a node that stalls between two of
//! them holds no lock.

use loom_journal::Millis;

use super::{
    db::{Db, set_param},
    formats::FORMAT_VERSION,
    values::params,
};
use crate::{
    node_locks::NodeLocks,
    traits::{LeaseRenewal, NodeId, Result},
};

/// How a store tells whether a node is alive.
pub(crate) enum Liveness {
    /// Each node holds a lock, which is released when the node dies.
    Locks(NodeLocks),
    /// Each node holds a lease of this many milliseconds.
    Leases(u64),
}

impl Liveness {
    /// Nodes that hold leases may be on different machines, so only the database's clock is common to them.
    pub(crate) fn time_source(&self) -> TimeSource {
        match self {
            Self::Locks(_) => TimeSource::Caller,
            Self::Leases(_) => TimeSource::Database,
        }
    }

    pub(super) fn is_alive(&self, db: &dyn Db, node: NodeId) -> Result<bool> {
        match self {
            Self::Locks(locks) => Ok(locks.is_alive(node)?),
            Self::Leases(_) => db.exists("SELECT 1 FROM nodes WHERE id = ?1", params![node]),
        }
    }

    /// Returns the ids of the live nodes, as a [`set_param`].
    pub(super) fn live_nodes(&self, db: &dyn Db) -> Result<String> {
        let ids = match self {
            Self::Locks(locks) => locks.live_ids()?,
            Self::Leases(_) => db.all("SELECT id FROM nodes", &[], |row| row.get(0))?,
        };
        Ok(set_param(ids))
    }
}

/// Whose clock the queues go by.
#[derive(Clone, Copy)]
pub(crate) enum TimeSource {
    Caller,
    Database,
}

impl TimeSource {
    pub(super) fn now(self, db: &dyn Db, callers_time: Millis) -> Result<Millis> {
        match self {
            Self::Caller => Ok(callers_time),
            Self::Database => db.now(),
        }
    }
}

/// Returns the dead nodes among those that a table names. `next_node` selects the lowest such node above `?1`.
pub(super) fn dead_nodes(db: &dyn Db, liveness: &Liveness, next_node: &str) -> Result<Vec<NodeId>> {
    let mut dead = Vec::new();
    let mut last = NodeId(i64::MIN);
    while let Some(node) = db.first(next_node, params![last], |row| row.get(0))? {
        if !liveness.is_alive(db, node)? {
            dead.push(node);
        }
        last = node;
    }
    Ok(dead)
}

/// Gives a new node a lease of `lease` milliseconds.
pub(crate) fn grant_lease(db: &dyn Db, node: NodeId, lease: u64) -> Result<()> {
    let sql = "INSERT INTO nodes (id, lease, expires_at, pid, client, format)
        VALUES (?1, ?2, ?3, ?4, coalesce(/*pg current_setting('application_name'), */ NULL, NULL), ?5)";
    db.run(sql, params![node, lease, db.now()? + lease, u64::from(std::process::id()), FORMAT_VERSION])
}

pub(crate) fn renew_lease(db: &dyn Db, node: NodeId) -> Result<Option<LeaseRenewal>> {
    let now = db.now()?;
    let sql = "UPDATE nodes SET expires_at = ?2 + lease, suspected_at = NULL WHERE id = ?1";
    if db.run_and_count(sql, params![node, now])? == 0 {
        return Ok(None);
    }
    let has_expelled = expel_expired(db, now)?;
    let sql = "SELECT expires_at FROM nodes WHERE id <> ?1";
    let expiries: Vec<Millis> = db.all_undamaged(sql, params![node], |row| row.get(0))?;
    Ok(Some(LeaseRenewal {
        now,
        others: expiries.len() as u64,
        has_expelled,
        may_expel: expiries.iter().any(|expiry| *expiry <= now),
    }))
}

/// Deletes the rows of the nodes whose leases have expired. Returns true if it deleted any.
///
/// A node is first marked as suspected, and is expelled only after there has been time for two renewals.
/// So if the database itself was unreachable, every node gets a chance to renew.
fn expel_expired(db: &dyn Db, now: Millis) -> Result<bool> {
    let sql = "UPDATE nodes SET suspected_at = ?1 WHERE id IN (
        SELECT id FROM nodes WHERE expires_at - lease / 2 <= ?1 AND suspected_at IS NULL /*pg FOR UPDATE SKIP LOCKED */)";
    db.run(sql, params![now])?;
    let sql = "DELETE FROM nodes WHERE id IN (
        SELECT id FROM nodes WHERE expires_at <= ?1 AND suspected_at + lease / 3 <= ?1 /*pg FOR UPDATE SKIP LOCKED */) RETURNING client";
    let expelled_clients: Vec<Option<String>> = db.all(sql, params![now], |row| row.text_or_empty(0))?;

    // A node that stalled while it sent a commit would otherwise hold that transaction's locks for ever.
    let sql = "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
        WHERE application_name = ?1 AND usename = current_user AND xact_start < now() - interval '500 ms'";
    for client in expelled_clients.iter().flatten() {
        db.run(sql, params![client])?;
    }
    Ok(!expelled_clients.is_empty())
}

pub(crate) fn release_lease(db: &dyn Db, node: NodeId) -> Result<()> {
    db.run("DELETE FROM nodes WHERE id = ?1", params![node])
}
