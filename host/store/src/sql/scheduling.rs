//! Finds the executions that are due, and claims them.

use std::sync::Arc;

use loom_journal::{ExecutionId, Millis};

use super::{
    db::{Db, set_param},
    nodes::Liveness,
    rows::{AFTER_ROW, ROW, read_row},
    values::{Param, params},
};
use crate::traits::{Claim, ClaimLimits, ClaimingNode, DueWork, Fence, NodeId, READY, Result};

/// Selects the tenants that have an execution which is due at `?1`. The recursion jumps from one tenant
/// to the next in the index, so it does not read every row.
const TENANTS_WITH_DUE_WORK: &str = "WITH RECURSIVE tenants (name) AS (
        SELECT (SELECT tenant FROM executions INDEXED BY executions_due_by_tenant WHERE wake_at IS NOT NULL ORDER BY tenant LIMIT 1)
        UNION ALL SELECT (SELECT tenant FROM executions INDEXED BY executions_due_by_tenant
            WHERE wake_at IS NOT NULL AND tenant > name ORDER BY tenant LIMIT 1) FROM tenants WHERE name IS NOT NULL
    ) SELECT name FROM tenants WHERE (SELECT wake_at FROM executions INDEXED BY executions_due_by_tenant
        WHERE wake_at IS NOT NULL AND tenant = name ORDER BY wake_at LIMIT 1) <= ?1";

/// The result of [`find_due`].
pub(crate) struct DueSearch {
    pub(crate) work: DueWork,
    /// True if the search skipped a row whose id or tenant is damaged.
    pub(crate) has_skipped_damage: bool,
}

pub(crate) fn find_due(
    db: &dyn Db,
    liveness: &Liveness,
    node: &ClaimingNode,
    root: Option<&ExecutionId>,
    now: Millis,
    limits: &ClaimLimits,
) -> Result<DueSearch> {
    let index = if root.is_some() { "root" } else { "tenant" };
    let in_family = if root.is_some() { "root = ?1" } else { "?1 IS NULL" };
    let first_wake_time_from = |from: Millis| {
        let sql = format!(
            "SELECT wake_at FROM executions WHERE wake_at >= ?2 AND {in_family} ORDER BY wake_at LIMIT 1"
        );
        db.first(&sql, params![root, from], |row| row.get(0))
    };
    let earliest: Option<Millis> = first_wake_time_from(READY)?;
    if earliest.is_none_or(|time| time > now) {
        let work = DueWork { earliest, upcoming: earliest, ..DueWork::default() };
        return Ok(DueSearch { work, has_skipped_damage: false });
    }

    let mut has_skipped_damage = false;
    let mut read_names = |sql: &str, params: &[Param<'_>]| {
        db.all_undamaged(sql, params, |row| row.get::<Arc<str>>(0).inspect_err(|_| has_skipped_damage = true))
    };
    let claimable_sql = format!(
        "SELECT id FROM executions INDEXED BY executions_due_by_{index} WHERE tenant = ?2 AND wake_at <= ?3 AND {in_family}
         AND (owner IS NULL OR ?4 NOT LIKE '%,' || owner || ',%') AND (label IS NULL OR ?5 IS NULL OR ?5 LIKE '%,' || label || ',%')
         ORDER BY wake_at LIMIT ?6"
    );
    let labels = node.labels.as_deref().map(set_param);
    let live_nodes = liveness.live_nodes(db)?;
    let tenants = match root {
        Some(root) => vec![root.tenant().unwrap_or_default().into()],
        None => read_names(TENANTS_WITH_DUE_WORK, params![now])?,
    };
    // Each tenant gets a query of its own, so that one tenant's backlog hides no other tenant's work.
    let mut claimable = Vec::new();
    for tenant in tenants {
        let limit = limits.limit_of(&tenant);
        let ids = read_names(&claimable_sql, params![root, tenant, now, live_nodes, labels, limit])?;
        claimable.extend(ids.into_iter().map(ExecutionId));
    }

    let sql = "SELECT id FROM executions INDEXED BY executions_due WHERE wake_at = 0 AND owner = ?1 AND mail > mail_seen";
    let with_unseen_mail = read_names(sql, params![node.id])?.into_iter().map(ExecutionId).collect();
    let upcoming = first_wake_time_from(now + 1)?;
    Ok(DueSearch { work: DueWork { claimable, with_unseen_mail, earliest, upcoming }, has_skipped_damage })
}

pub(crate) fn find_owned_due(db: &dyn Db, node: NodeId, now: Millis) -> Result<Vec<ExecutionId>> {
    let sql = "SELECT id FROM executions INDEXED BY executions_due WHERE wake_at <= ?2 AND owner = ?1";
    db.all_undamaged(sql, params![node, now], |row| row.get(0))
}

/// A claim declares no [`Lock`](super::locks::Lock). It takes the database's lock on the row, and skips
/// a row that another transaction is changing.
pub(crate) fn claim(
    db: &dyn Db,
    liveness: &Liveness,
    id: &ExecutionId,
    node: &ClaimingNode,
    now: Millis,
) -> Result<Option<Claim>> {
    let sql = format!(
        "SELECT {ROW}, owner, fence, mail FROM executions WHERE id = ?1 AND wake_at + 0 <= ?2
         AND (label IS NULL OR ?3 IS NULL OR ?3 LIKE '%,' || label || ',%') /*pg FOR UPDATE SKIP LOCKED */"
    );
    let labels = node.labels.as_deref().map(set_param);
    let found = db.first(&sql, params![id, now, labels], |cells| {
        let other_owner = cells.get::<Option<NodeId>>(AFTER_ROW)?.filter(|owner| *owner != node.id);
        let fence = Fence(cells.get::<u64>(AFTER_ROW + 1)? + 1);
        let mail = cells.get(AFTER_ROW + 2)?;
        Ok((other_owner, Claim { fence, row: read_row(cells)?, mail, interrupted: other_owner.is_some() }))
    })?;
    let Some((other_owner, claim)) = found else { return Ok(None) };
    if let Some(owner) = other_owner
        && liveness.is_alive(db, owner)?
    {
        return Ok(None);
    }
    let sql = "UPDATE executions SET owner = ?2, fence = ?3, fault = NULL WHERE id = ?1";
    db.run(sql, params![id, node.id, claim.fence])?;
    Ok(Some(claim))
}
