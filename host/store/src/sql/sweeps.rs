//! Finding what is due.

use std::sync::Arc;

use loom_journal::{ExecutionId, Millis};

use super::{Db, Param, listed, nodes::Nodes, params};
use crate::*;

/// What a sweep has found.
pub(super) struct Swept {
    pub(super) due: Due,
    /// True if it passed over a row whose id or tenant is damaged.
    pub(super) has_met_damage: bool,
}

pub(super) fn due(
    db: &dyn Db,
    nodes: &Nodes,
    node: &Claimant,
    root: Option<&ExecutionId>,
    now: Millis,
    room: &Room,
) -> Result<Swept> {
    let (index, family) = if root.is_some() { ("root", "root = ?1") } else { ("tenant", "?1 IS NULL") };
    let wake_from = |from: Millis| {
        let sql = format!(
            "SELECT wake_at FROM executions WHERE wake_at >= ?2 AND {family} ORDER BY wake_at LIMIT 1"
        );
        db.one(&sql, params![root, from], |row| row.get(0))
    };
    let earliest: Option<Millis> = wake_from(READY)?;
    if earliest.is_none_or(|time| time > now) {
        let due = Due { earliest, upcoming: earliest, ..Due::default() };
        return Ok(Swept { due, has_met_damage: false });
    }
    let mut has_met_damage = false;
    let mut names = |sql: &str, params: &[Param<'_>]| {
        db.all_sound(sql, params, |row| row.get::<Arc<str>>(0).inspect_err(|_| has_met_damage = true))
    };

    // Tenant by tenant, so that one's backlog hides no other's work.
    let tenants = "WITH RECURSIVE tenants (name) AS (
            SELECT (SELECT tenant FROM executions INDEXED BY executions_due_by_tenant WHERE wake_at IS NOT NULL ORDER BY tenant LIMIT 1)
            UNION ALL SELECT (SELECT tenant FROM executions INDEXED BY executions_due_by_tenant
                WHERE wake_at IS NOT NULL AND tenant > name ORDER BY tenant LIMIT 1) FROM tenants WHERE name IS NOT NULL
        ) SELECT name FROM tenants WHERE (SELECT wake_at FROM executions INDEXED BY executions_due_by_tenant
            WHERE wake_at IS NOT NULL AND tenant = name ORDER BY wake_at LIMIT 1) <= ?1";
    let unowned = format!(
        "SELECT id FROM executions INDEXED BY executions_due_by_{index} WHERE tenant = ?2 AND wake_at <= ?3 AND {family}
         AND (owner IS NULL OR ?4 NOT LIKE '%,' || owner || ',%') AND (label IS NULL OR ?5 IS NULL OR ?5 LIKE '%,' || label || ',%')
         ORDER BY wake_at LIMIT ?6"
    );
    let (mut claimable, labels, alive) = (Vec::new(), node.labels.as_deref().map(listed), nodes.alive(db)?);
    let tenants = match root {
        Some(root) => vec![root.tenant().unwrap_or_default().into()],
        None => names(tenants, params![now])?,
    };
    for name in tenants {
        let ids = names(&unowned, params![root, name, now, alive, labels, room.of(&name)])?;
        claimable.extend(ids.into_iter().map(ExecutionId));
    }
    let mailed = "SELECT id FROM executions INDEXED BY executions_due WHERE wake_at = 0 AND owner = ?1 AND mail > mail_seen";
    let mailed = names(mailed, params![node.id])?.into_iter().map(ExecutionId).collect();
    let due = Due { claimable, mailed, earliest, upcoming: wake_from(now + 1)? };
    Ok(Swept { due, has_met_damage })
}

pub(super) fn owned(db: &dyn Db, node: NodeId, now: Millis) -> Result<Vec<ExecutionId>> {
    let sql = "SELECT id FROM executions INDEXED BY executions_due WHERE wake_at <= ?2 AND owner = ?1";
    db.all_sound(sql, params![node, now], |row| row.get(0))
}
