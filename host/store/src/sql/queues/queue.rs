//! A queue's own row: its rules, its counts and its breaker.

use std::sync::Arc;

use loom_journal::{Digest, ExecutionId, Millis};
use serde::{Deserialize, Serialize};

use crate::{
    sql::{db::Db, values::params},
    traits::{QueueRules, Result},
};

/// How often a queue notes its size, so that a report can tell whether it grows.
const SAMPLE_EVERY: Millis = 60_000;

/// A queue, for the length of one read or write.
pub(super) struct Queue<'a> {
    pub(super) db: &'a dyn Db,
    pub(super) id: i64,
    pub(super) now: Millis,
    pub(super) rules: QueueRules,
    /// The number of tickets that wait for their turn.
    pub(super) waiting: u64,
    pub(super) state: QueueState,
    /// The time that the row holds as `due_at`.
    pub(super) due_at: Option<Millis>,
    /// The executions whose tickets this write has called or replaced.
    pub(super) called: Vec<ExecutionId>,
    /// This write stores its calls as made this much earlier, so that they lapse sooner.
    pub(super) calls_backdated_by: Millis,
}

/// The part of the row that no query searches. It is stored as JSON.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct QueueState {
    /// The `no` of the latest ticket.
    pub(super) last_no: i64,
    /// The number of tickets that have been called or have begun.
    pub(super) places_taken: u64,
    /// The tenant whose turn in the rotation came last.
    pub(super) last_tenant: String,
    /// When to delete the rows of `begins` that the rate no longer counts.
    pub(super) prune_at: Option<Millis>,
    pub(super) breaker: BreakerState,
    pub(super) samples: Samples,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct BreakerState {
    /// How many attempts in a row have failed.
    pub(super) failures: u64,
    /// If the breaker is open, the end of its cooldown.
    pub(super) open_until: Option<Millis>,
    /// The key of the one ticket that has been called since the cooldown ended.
    pub(super) trial: Option<i64>,
}

/// The last two samples of the number of waiting tickets.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Samples {
    latest_at: Millis,
    latest: u64,
    pub(super) earlier: u64,
}

impl Samples {
    /// Takes the samples that have fallen due. The queue has had `waiting` tickets since its last write.
    fn catch_up(&mut self, now: Millis, waiting: u64) {
        let missed = now.saturating_sub(self.latest_at) / SAMPLE_EVERY;
        if missed > 0 {
            self.earlier = if missed == 1 { self.latest } else { waiting };
            self.latest = waiting;
            self.latest_at = if missed == 1 { self.latest_at + SAMPLE_EVERY } else { now };
        }
    }
}

impl<'a> Queue<'a> {
    /// Reads the queue `name`. A queue that has no row is empty, and is paused until it is given its rules.
    pub(super) fn read(db: &'a dyn Db, name: &Arc<str>, now: Millis) -> Result<Self> {
        let mut queue = Self {
            db,
            id: Digest::of(&[name.as_bytes()]).0 as i64,
            now,
            // If the stored rules are damaged, the queue stands still until a sweep supplies them again.
            rules: QueueRules { queue: name.clone(), is_paused: true, ..QueueRules::default() },
            waiting: 0,
            state: QueueState::default(),
            due_at: None,
            called: Vec::new(),
            calls_backdated_by: 0,
        };
        let mut is_state_damaged = false;
        let sql = "SELECT waiting, due_at, rules, state FROM queues WHERE id = ?1";
        db.first(sql, params![queue.id], |row| {
            match row.get(0) {
                Ok(waiting) => queue.waiting = waiting,
                Err(_) => is_state_damaged = true,
            }
            queue.due_at = row.get(1).unwrap_or_default();
            if let Ok(rules) = serde_json::from_str(&row.text_or_empty(2)?.unwrap_or_default()) {
                queue.rules = rules;
            }
            match serde_json::from_str(&row.text_or_empty(3)?.unwrap_or_default()) {
                Ok(state) => queue.state = state,
                Err(_) => is_state_damaged = true,
            }
            Ok(())
        })?;
        if is_state_damaged {
            queue.recount()?;
        }
        queue.state.samples.catch_up(now, queue.waiting);
        Ok(queue)
    }

    /// Rebuilds the counts from the tickets.
    fn recount(&mut self) -> Result<()> {
        let sql = "SELECT
            (SELECT count(*) FROM tickets INDEXED BY tickets_waiting WHERE queue = ?1 AND stage = 0),
            (SELECT count(*) FROM tickets INDEXED BY tickets_with_place WHERE queue = ?1 AND stage + 0 IN (1, 2)),
            (SELECT coalesce(max(no), 0) FROM tickets INDEXED BY tickets_in_lane WHERE queue = ?1 AND stage + 0 < 2)";
        let db = self.db;
        db.first(sql, params![self.id], |row| {
            self.waiting = row.get(0)?;
            self.state.places_taken = row.get(1)?;
            self.state.last_no = row.get(2)?;
            Ok(())
        })?;
        Ok(())
    }

    /// Takes `rules`, unless the queue has those of a later deployment.
    pub(super) fn update_rules(&mut self, rules: &QueueRules) -> Result<()> {
        if rules.deployment <= self.rules.deployment {
            return Ok(());
        }
        if rules.concurrency != self.rules.concurrency || rules.rate != self.rules.rate {
            let sql = "UPDATE tickets INDEXED BY tickets_blocked
                SET turn = at - head_start, blocked_by = NULL, wake_at = NULL
                WHERE queue = ?1 AND blocked_by IS NOT NULL";
            self.db.run(sql, params![self.id])?;
        }
        if rules.breaker != self.rules.breaker {
            self.state.breaker = BreakerState::default();
        }
        let counted_as = self.rules.counted_as.clone();
        self.rules = rules.clone();
        // A queue whose flow or tool is gone still has to delete what its rate has counted.
        if rules.counted_as.is_empty() {
            self.rules.counted_as = counted_as;
        }
        Ok(())
    }

    pub(super) fn write(&self, due_at: Option<Millis>) -> Result<()> {
        let sql = "INSERT INTO queues VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
            ON CONFLICT (id) DO UPDATE SET deployment = ?3, waiting = ?4, due_at = ?5, rules = ?6, state = ?7";
        let rules = serde_json::to_string(&self.rules).expect("the rules have only string keys");
        let state = serde_json::to_string(&self.state).expect("the state has only string keys");
        let name = &self.rules.queue;
        self.db.run(sql, params![self.id, name, self.rules.deployment, self.waiting, due_at, rules, state])
    }
}
