//! What queues need from a sweep: acting on the time and on new rules, and freeing places that nobody uses.

use std::sync::Arc;

use loom_journal::Millis;

use super::{limits::PRUNE_EVERY, queue::Queue};
use crate::{
    sql::{
        db::Db,
        nodes::{Liveness, dead_nodes},
        values::params,
    },
    traits::{QueueRules, Result},
};

/// A step loses its call if no node has taken up its execution in this time. Otherwise an execution that no
/// process runs would stop the tool for everybody. The step joins the queue again when its execution next runs.
const CALL_LAPSES_AFTER: Millis = 60_000;

/// A step that is called in place of one whose call has lapsed gets only this long. A process that has stopped may
/// have left many steps behind.
const NEXT_CALL_LAPSES_AFTER: Millis = 2_000;

const MAX_PRUNED_PER_WRITE: u64 = 1000;

/// Selects the lowest node above `?1` that runs an attempt which holds a place.
const NEXT_NODE: &str =
    "SELECT node FROM tickets INDEXED BY tickets_on_node WHERE node > ?1 ORDER BY node LIMIT 1";

/// The queues that need [`advance`].
pub(crate) struct DueQueues {
    pub(crate) names: Vec<Arc<str>>,
    /// The next time at which one will.
    pub(crate) next_at: Option<Millis>,
    /// False if the store has no queue, and so no ticket.
    pub(crate) exist: bool,
}

pub(crate) fn find_due(db: &dyn Db, liveness: &Liveness, now: Millis) -> Result<DueQueues> {
    let sql = "SELECT name, due_at,
            deployment < (SELECT coalesce(max(version), 0) FROM deployments) AND (waiting > 0 OR
                (SELECT 1 FROM tickets INDEXED BY tickets_debouncing WHERE queue = id AND stage = 3 LIMIT 1) IS NOT NULL),
            CASE WHEN waiting > 0 THEN (SELECT min(at) FROM tickets INDEXED BY tickets_called
                WHERE queue = id AND stage = 1 AND key & 4294967295 > 0) END
        FROM queues ORDER BY id";
    let mut due = DueQueues { names: Vec::new(), next_at: None, exist: false };
    db.all_undamaged(sql, &[], |row| {
        due.exist = true;
        let has_old_rules = row.get::<bool>(2)?;
        let lapses_at = row.get::<Option<Millis>>(3)?.map(|called_at| called_at + CALL_LAPSES_AFTER);
        let due_at = row.get::<Option<Millis>>(1)?.into_iter().chain(lapses_at).min();
        if has_old_rules || due_at.is_some_and(|time| time <= now) {
            due.names.push(row.get(0)?);
        } else {
            due.next_at = due.next_at.into_iter().chain(due_at).min();
        }
        Ok(())
    })?;
    if due.exist {
        for node in dead_nodes(db, liveness, NEXT_NODE)? {
            let sql = "SELECT name FROM queues
                WHERE id IN (SELECT queue FROM tickets INDEXED BY tickets_on_node WHERE node = ?1)";
            due.names.extend(db.all_undamaged(sql, params![node], |row| row.get::<Arc<str>>(0))?);
        }
    }
    due.names.sort();
    due.names.dedup();
    Ok(due)
}

/// See [`Queues::advance_queue`](crate::Queues::advance_queue).
pub(crate) fn advance(db: &dyn Db, liveness: &Liveness, rules: &QueueRules, now: Millis) -> Result<()> {
    let mut queue = Queue::read(db, &rules.queue, liveness.time_source().now(db, now)?)?;
    queue.update_rules(rules)?;
    for node in dead_nodes(db, liveness, NEXT_NODE)? {
        let sql = "SELECT key FROM tickets INDEXED BY tickets_on_node WHERE node = ?1 AND queue = ?2";
        for key in db.all(sql, params![node, queue.id], |row| row.get(0))? {
            queue.leave(key, None)?;
        }
    }
    queue.end_lapsed_calls(liveness)?;
    queue.prune_begins()?;
    queue.close().map(drop)
}

impl Queue<'_> {
    fn end_lapsed_calls(&mut self, liveness: &Liveness) -> Result<()> {
        let sql = "SELECT key FROM tickets INDEXED BY tickets_called
            WHERE queue = ?1 AND stage = 1 AND key & 4294967295 > 0 AND at + ?2 <= ?3";
        for key in self.db.all(sql, params![self.id, CALL_LAPSES_AFTER, self.now], |row| row.get::<i64>(0))? {
            // The lock on the row keeps a node from claiming the execution and beginning the step meanwhile.
            let sql = "UPDATE executions SET wake_at = 0 WHERE key = (SELECT key FROM executions
                WHERE key = ?1 >> 32 AND (owner IS NULL OR ?2 NOT LIKE '%,' || owner || ',%')
                /*pg FOR UPDATE SKIP LOCKED */)";
            if self.db.run_and_count(sql, params![key, liveness.live_nodes(self.db)?])? == 1 {
                self.leave(key, None)?;
                self.calls_backdated_by = CALL_LAPSES_AFTER - NEXT_CALL_LAPSES_AFTER;
            } else {
                // The step has an owner, which is waiting for room on its node.
                self.db.run("UPDATE tickets SET at = ?2 WHERE key = ?1", params![key, self.now])?;
            }
        }
        Ok(())
    }

    /// Deletes the rows that the rate no longer counts, so that no key's hash outlasts its use.
    fn prune_begins(&mut self) -> Result<()> {
        if self.state.prune_at.is_none_or(|time| time > self.now) {
            return Ok(());
        }
        let name = &self.rules.counted_as;
        let period = self.rules.rate.map_or(0, |rule| rule.period);
        let sql = "DELETE FROM begins WHERE (name, key, no) IN
            (SELECT name, key, no FROM begins INDEXED BY begins_by_age WHERE name = ?1 AND at <= ?2 ORDER BY at LIMIT ?3)";
        let pruned = self
            .db
            .run_and_count(sql, params![name, self.now.saturating_sub(period), MAX_PRUNED_PER_WRITE])?;
        if pruned < MAX_PRUNED_PER_WRITE {
            let sql = "SELECT at FROM begins INDEXED BY begins_by_age WHERE name = ?1 ORDER BY at LIMIT 1";
            let oldest = self.db.all_undamaged(sql, params![name], |row| row.get::<Millis>(0))?.pop();
            self.state.prune_at = oldest.map(|at| at.saturating_add(period).saturating_add(PRUNE_EVERY));
        }
        Ok(())
    }
}
