//! Finds the executions that are due, and claims them.

use std::sync::Arc;

use loom_journal::{ExecutionId, Millis};

use super::{
    db::{Db, set_param},
    nodes::{Liveness, dead_nodes},
    queues::{HAS_NEWS, reports, upkeep},
    rows::{AFTER_ROW, ROW, read_row},
    values::{Param, params},
};
use crate::traits::{Claim, ClaimLimits, ClaimingNode, DueExecution, DueWork, Fence, NodeId, READY, Result};

/// Builds a query for each `TENANT/FLOW` that has an execution among `rows` which is due at `?1`. The recursion
/// jumps from one to the next in the index, so it does not read every row.
fn flows_with_due_work(rows: &str) -> String {
    let flow = "tenant || '/' || flow";
    let rows = format!("FROM executions {rows} AND wake_at IS NOT NULL");
    format!(
        "WITH RECURSIVE flows (name) AS (
            SELECT (SELECT {flow} {rows} ORDER BY {flow} LIMIT 1)
            UNION ALL
            SELECT (SELECT {flow} {rows} AND {flow} > name ORDER BY {flow} LIMIT 1) FROM flows WHERE name IS NOT NULL
        )
        SELECT name FROM flows WHERE (SELECT wake_at {rows} AND {flow} = name ORDER BY wake_at LIMIT 1) <= ?1"
    )
}

/// Selects the lowest node above `?1` that owns an execution which has a wake time.
const NEXT_OWNER: &str = "SELECT owner FROM executions INDEXED BY executions_owned
    WHERE wake_at IS NOT NULL AND owner > ?1 ORDER BY owner LIMIT 1";

/// A condition that holds if a node with the labels `?1` may run the execution.
const FITS_LABELS: &str = "(label IS NULL OR ?1 IS NULL OR ?1 LIKE '%,' || label || ',%')";

/// The most starts that one search returns because a debounce has replaced them.
const MAX_REPLACED: usize = 256;

/// A search for due work, and what it has found.
pub(crate) struct DueSearch {
    pub(crate) work: DueWork,
    /// True if the search skipped a row whose id, tenant or flow is damaged.
    pub(crate) has_skipped_damage: bool,
}

/// The arguments of [`Scheduling::find_due`](crate::Scheduling::find_due).
pub(crate) struct DueQuery {
    pub(crate) node: ClaimingNode,
    pub(crate) root: Option<ExecutionId>,
    pub(crate) now: Millis,
    pub(crate) limits: ClaimLimits,
}

pub(crate) fn find_due(db: &dyn Db, liveness: &Liveness, query: &DueQuery) -> Result<DueSearch> {
    let DueQuery { node, root, now, .. } = query;
    let in_family = if root.is_some() { "root = ?1" } else { "?1 IS NULL" };
    let first_wake_time_from = |from: Millis| {
        let sql = format!(
            "SELECT wake_at FROM executions WHERE wake_at >= ?2 AND {in_family} ORDER BY wake_at LIMIT 1"
        );
        db.first(&sql, params![root, from], |row| row.get(0))
    };
    let earliest: Option<Millis> = first_wake_time_from(READY)?;
    let queues = upkeep::find_due(db, liveness, *now)?;
    let work = DueWork {
        earliest,
        upcoming: earliest,
        queues: queues.names,
        next_queue_at: queues.next_at,
        next_chore: if root.is_none() { next_chore(db)? } else { None },
        ..DueWork::default()
    };
    let mut search = DueSearch { work, has_skipped_damage: false };
    if earliest.is_some_and(|time| time <= *now) {
        match root {
            Some(root) => search.add_family(db, liveness, query, root)?,
            None => search.add_every_flow(db, liveness, query)?,
        }
        let sql =
            "SELECT id FROM executions INDEXED BY executions_with_mail WHERE mail > mail_seen AND owner = ?1";
        search.work.with_news = db.all_undamaged(sql, params![node.id], |row| row.get(0))?;
        search.work.upcoming = first_wake_time_from(now + 1)?;
    }
    if queues.exist {
        search.add_called(db, liveness, query)?;
    }
    Ok(search)
}

fn next_chore(db: &dyn Db) -> Result<Option<Millis>> {
    let sql = "SELECT min(expires_at) FROM tasks WHERE expires_at IS NOT NULL
        UNION ALL SELECT min(due_at) FROM schedules WHERE due_at IS NOT NULL
        UNION ALL SELECT min(prune_at) FROM executions WHERE prune_at IS NOT NULL";
    Ok(db.all_undamaged(sql, &[], |row| row.get::<Option<Millis>>(0))?.into_iter().flatten().min())
}

impl DueSearch {
    /// Adds up to `limit` of the executions that `rows` selects, earliest first. `rows` follows `FROM executions`.
    /// Its parameters are the labels, the time, the limit, and then `more_params`.
    fn add_claimable(
        &mut self,
        db: &dyn Db,
        query: &DueQuery,
        rows: &str,
        more_params: &[Param<'_>],
        limit: usize,
    ) -> Result<()> {
        let sql = format!(
            "SELECT id, flow FROM executions {rows} AND wake_at <= ?2 AND {FITS_LABELS} ORDER BY wake_at LIMIT ?3"
        );
        let labels = query.node.labels.as_deref().map(set_param);
        let params = [&params![labels, query.now, limit][..], more_params].concat();
        let found = db.all_undamaged(&sql, &params, |row| {
            let execution =
                row.get(0).and_then(|id| Ok(DueExecution { id, flow: row.get(1)?, has_called_step: false }));
            execution.inspect_err(|_| self.has_skipped_damage = true)
        })?;
        self.work.has_more |= found.len() == limit;
        self.work.claimable.extend(found);
        Ok(())
    }

    fn add_family(
        &mut self,
        db: &dyn Db,
        liveness: &Liveness,
        query: &DueQuery,
        root: &ExecutionId,
    ) -> Result<()> {
        let rows = "INDEXED BY executions_due_by_root
            WHERE root = ?4 AND (owner IS NULL OR ?5 NOT LIKE '%,' || owner || ',%')";
        let limit = query.limits.limit_of(root.tenant().unwrap_or_default(), "");
        self.add_claimable(db, query, rows, params![root, liveness.live_nodes(db)?], limit)
    }

    fn add_every_flow(&mut self, db: &dyn Db, liveness: &Liveness, query: &DueQuery) -> Result<()> {
        for node in dead_nodes(db, liveness, NEXT_OWNER)? {
            self.add_flows_of(db, query, Some(node))?;
        }
        self.add_flows_of(db, query, None)
    }

    /// Adds the executions that have this `owner`. Each flow of each tenant gets a query of its own, so that no
    /// backlog hides other work.
    fn add_flows_of(&mut self, db: &dyn Db, query: &DueQuery, owner: Option<NodeId>) -> Result<()> {
        let rows = |owner_param: &str| match owner {
            Some(_) => format!("INDEXED BY executions_owned WHERE owner = {owner_param}"),
            None => format!("INDEXED BY executions_unowned WHERE owner IS NULL AND {owner_param} IS NULL"),
        };
        let flows =
            db.all_undamaged(&flows_with_due_work(&rows("?2")), params![query.now, owner], |row| {
                row.get::<Arc<str>>(0).inspect_err(|_| self.has_skipped_damage = true)
            })?;
        let rows = rows("?4") + " AND tenant || '/' || flow = ?5";
        for name in flows {
            let (tenant, flow) = name.split_once('/').unwrap_or_default();
            self.add_claimable(db, query, &rows, params![owner, name], query.limits.limit_of(tenant, flow))?;
        }
        Ok(())
    }

    /// Adds the executions whose tickets have been called or replaced.
    fn add_called(&mut self, db: &dyn Db, liveness: &Liveness, query: &DueQuery) -> Result<()> {
        let labels = query.node.labels.as_deref().map(set_param);
        let live_nodes = liveness.live_nodes(db)?;
        let called = ("tickets_called CROSS JOIN executions WHERE stage = 1", usize::MAX);
        let replaced = format!("tickets_replaced CROSS JOIN executions WHERE stage = 4 AND {FITS_LABELS}");
        for (rows, limit) in [called, (&replaced, MAX_REPLACED)] {
            let sql = format!(
                "SELECT id, flow, tickets.key & 4294967295 > 0, owner,
                    {FITS_LABELS} AND (owner IS NULL OR ?2 NOT LIKE '%,' || owner || ',%')
                 FROM tickets INDEXED BY {rows} AND executions.key = tickets.key >> 32 AND (?3 IS NULL OR root = ?3)
                 ORDER BY no LIMIT ?4"
            );
            let found = db.all_undamaged(&sql, params![labels, live_nodes, query.root, limit], |row| {
                let id: ExecutionId = row.get(0).inspect_err(|_| self.has_skipped_damage = true)?;
                let may_claim = row.get::<bool>(4)?;
                if row.get::<Option<NodeId>>(3)? == Some(query.node.id) {
                    self.work.with_news.push(id);
                } else if may_claim {
                    let flow = row.text_or_empty(1)?.unwrap_or_default().into();
                    self.work.claimable.push(DueExecution { id, flow, has_called_step: row.get(2)? });
                }
                self.work.earliest = Some(READY);
                Ok(())
            })?;
            self.work.has_more |= found.len() == limit;
        }
        Ok(())
    }
}

pub(crate) fn find_owned_due(db: &dyn Db, node: NodeId, now: Millis) -> Result<Vec<ExecutionId>> {
    let sql = "SELECT id FROM executions INDEXED BY executions_owned WHERE wake_at <= ?2 AND owner = ?1";
    db.all_undamaged(sql, params![node, now], |row| row.get(0))
}

/// A claim declares no [`Lock`](super::locks::Lock). It takes the database's lock on the row, and skips
/// a row that another transaction is changing.
pub(crate) fn claim(
    db: &dyn Db,
    liveness: &Liveness,
    id: &ExecutionId,
    node: &ClaimingNode,
    due_by: Option<Millis>,
) -> Result<Option<Claim>> {
    let sql = format!(
        "SELECT {ROW}, owner, fence, mail, key FROM executions
         WHERE id = ?2 AND (wake_at + 0 <= ?3 OR ?3 IS NULL OR {HAS_NEWS}) AND {FITS_LABELS} /*pg FOR UPDATE SKIP LOCKED */"
    );
    let labels = node.labels.as_deref().map(set_param);
    let found = db.first(&sql, params![labels, id, due_by], |cells| {
        let other_owner = cells.get::<Option<NodeId>>(AFTER_ROW)?.filter(|owner| *owner != node.id);
        let fence = Fence(cells.get::<u64>(AFTER_ROW + 1)? + 1);
        let mail = cells.get(AFTER_ROW + 2)?;
        let interrupted = other_owner.is_some();
        let claim = Claim { fence, row: read_row(cells)?, mail, interrupted, tickets: Vec::new() };
        Ok((other_owner, cells.get(AFTER_ROW + 3)?, claim))
    })?;
    let Some((other_owner, key, claim)) = found else { return Ok(None) };
    if let Some(owner) = other_owner
        && liveness.is_alive(db, owner)?
    {
        return Ok(None);
    }
    let sql = "UPDATE executions SET owner = ?2, fence = ?3, fault = NULL WHERE id = ?1";
    db.run(sql, params![id, node.id, claim.fence])?;
    Ok(Some(Claim { tickets: reports::of_execution(db, key)?, ..claim }))
}
