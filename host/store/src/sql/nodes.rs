//! Which nodes are alive: by a lock that the OS frees when one dies, or by leases.
//!
//! A node with a lease is alive for as long as it has a row. Other nodes remove a row whose time
//! has passed, and a node whose row is gone never gets it back. So a renewal that succeeds, however
//! late, proves that nothing of that node's has been taken over. Each statement here stands alone,
//! so a node that stalls between two holds no lock.

use loom_journal::Millis;

use super::{Db, FORMAT_VERSION, params};
use crate::{NodeId, Renewal, Result, sqlite::Locks};

pub(super) enum Nodes {
    Local(Locks),
    /// Of this many milliseconds.
    Leased(u64),
}

impl Nodes {
    pub(super) fn is_alive(&self, db: &dyn Db, node: NodeId) -> Result<bool> {
        match self {
            Self::Local(locks) => Ok(locks.is_alive(node)?),
            Self::Leased(_) => db.exists("SELECT 1 FROM nodes WHERE id = ?1", params![node]),
        }
    }

    /// As a [list](super::listed).
    pub(super) fn alive(&self, db: &dyn Db) -> Result<String> {
        Ok(super::listed(match self {
            Self::Local(locks) => locks.alive()?,
            Self::Leased(_) => db.all("SELECT id FROM nodes", &[], |row| row.get(0))?,
        }))
    }
}

pub(super) fn join(db: &dyn Db, node: NodeId, lease: u64) -> Result<()> {
    let sql = "INSERT INTO nodes (id, lease, expires_at, pid, client, format)
        VALUES (?1, ?2, ?3, ?4, coalesce(/*pg current_setting('application_name'), */ NULL, NULL), ?5)";
    db.run(sql, params![node, lease, db.now()? + lease, u64::from(std::process::id()), FORMAT_VERSION])
}

pub(super) fn renew(db: &dyn Db, node: NodeId) -> Result<Option<Renewal>> {
    let now = db.now()?;
    if db.count(
        "UPDATE nodes SET expires_at = ?2 + lease, suspected_at = NULL WHERE id = ?1",
        params![node, now],
    )? == 0
    {
        return Ok(None);
    }
    // In two steps, with time for two renewals between. If it was the database that was away, all can make one.
    let sql = "UPDATE nodes SET suspected_at = ?1 WHERE id IN (
        SELECT id FROM nodes WHERE expires_at - lease / 2 <= ?1 AND suspected_at IS NULL /*pg FOR UPDATE SKIP LOCKED */)";
    db.run(sql, params![now])?;
    let sql = "DELETE FROM nodes WHERE id IN (
        SELECT id FROM nodes WHERE expires_at <= ?1 AND suspected_at + lease / 3 <= ?1 /*pg FOR UPDATE SKIP LOCKED */) RETURNING client";
    let expelled: Vec<Option<String>> = db.all(sql, params![now], |row| row.document(0))?;
    // One that stalled half way through sending a commit would hold its locks for good.
    let sql = "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
        WHERE application_name = ?1 AND usename = current_user AND xact_start < now() - interval '500 ms'";
    expelled.iter().flatten().try_for_each(|client| db.run(sql, params![client]))?;
    let has_expelled = !expelled.is_empty();
    let others: Vec<Millis> =
        db.all_sound("SELECT expires_at FROM nodes WHERE id <> ?1", params![node], |row| row.get(0))?;
    Ok(Some(Renewal {
        now,
        others: others.len() as u64,
        has_expelled,
        may_expel: others.iter().any(|end| *end <= now),
    }))
}

pub(super) fn leave(db: &dyn Db, node: NodeId) -> Result<()> {
    db.run("DELETE FROM nodes WHERE id = ?1", params![node])
}
