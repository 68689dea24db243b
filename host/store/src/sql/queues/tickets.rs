//! What executions do to their tickets: join, begin, put back and leave.

use loom_journal::ExecutionId;

use super::{
    queue::Queue,
    ticket_row::{Stage, TICKET, TicketRow},
};
use crate::{
    sql::values::params,
    traits::{AttemptHealth, DebounceRule, NewTicket, NodeId, QueueRules, Result},
};

impl Queue<'_> {
    fn ticket(&self, key: i64) -> Result<Option<TicketRow>> {
        self.db.first(&format!("SELECT {TICKET} FROM tickets WHERE key = ?1"), params![key], TicketRow::read)
    }

    pub(super) fn join(&mut self, key: i64, id: &ExecutionId, ticket: &NewTicket) -> Result<()> {
        self.update_rules(&ticket.rules)?;
        // The store cannot tell that a commit with no events is a repeat, and applies its changes again.
        if self.ticket(key)?.is_some() {
            return Ok(());
        }
        let concurrency_key = ticket.concurrency_key.unwrap_or_default().0;
        let rate_key = ticket.rate_key.unwrap_or_default().0;
        let has_key = ticket.concurrency_key.is_some() || ticket.rate_key.is_some();
        let lane = if has_key { concurrency_key ^ rate_key } else { key >> 32 };
        let mut stage = Stage::Waiting;
        let mut at = self.now;
        let mut wake_at = None;
        if let Some(debounce) = &ticket.debounce {
            stage = Stage::Debouncing;
            at = self.replace_earlier(debounce, id)?;
            wake_at = Some(self.now.saturating_add(debounce.period).min(at.saturating_add(debounce.max)));
        }
        self.state.last_no += 1;
        self.db.run(
            "INSERT INTO tickets
                (key, queue, tenant, stage, no, at, head_start, lane, concurrency_key, rate_key, debounce_key, wake_at)
                VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)",
            params![
                key,
                self.id,
                id.tenant().unwrap_or_default(),
                stage as u8,
                self.state.last_no,
                at,
                ticket.head_start,
                lane,
                concurrency_key,
                rate_key,
                ticket.debounce.map(|debounce| debounce.key.0),
                wake_at,
            ],
        )?;
        if stage == Stage::Waiting {
            self.waiting += 1;
            self.give_turn(lane)?;
        }
        Ok(())
    }

    /// Makes the start `id` replace the start that waits under the same key. Returns when their burst began.
    fn replace_earlier(&mut self, debounce: &DebounceRule, id: &ExecutionId) -> Result<u64> {
        // A ticket whose wait is over has earned its run, even if no node has looked at the queue since.
        let sql =
            "UPDATE tickets INDEXED BY tickets_debouncing SET stage = 4, wake_at = NULL, replaced_by = ?4
            WHERE queue = ?1 AND debounce_key = ?2 AND stage = 3 AND wake_at + 0 > ?3 RETURNING key, at";
        let replaced = self.db.all(sql, params![self.id, debounce.key.0, self.now, id], |row| {
            Ok((row.get::<i64>(0)?, row.get::<u64>(1)?))
        })?;
        let mut began_at = self.now;
        for (key, at) in replaced {
            self.tell_execution(key)?;
            began_at = began_at.min(at);
        }
        Ok(began_at)
    }

    /// Moves a ticket whose debounce is over to the end of its lane.
    pub(super) fn end_debounce(&mut self, ticket: &TicketRow) -> Result<()> {
        self.state.last_no += 1;
        self.waiting += 1;
        let sql = "UPDATE tickets SET stage = 0, no = ?2, at = ?3, wake_at = NULL WHERE key = ?1";
        self.db.run(sql, params![ticket.key, self.state.last_no, self.now])?;
        self.give_turn(ticket.lane)
    }

    pub(super) fn begin(&mut self, key: i64, node: Option<NodeId>) -> Result<()> {
        let Some(ticket) = self.ticket(key)?.filter(|ticket| ticket.stage == Stage::Called) else {
            return Ok(());
        };
        self.db.run("UPDATE tickets SET stage = 2, node = ?2 WHERE key = ?1", params![key, node])?;
        self.count_against_rate(&ticket)?;
        self.give_turn(ticket.lane)?;
        self.wake_behind_rate(&ticket)
    }

    pub(super) fn dispatch(&mut self, key: i64) -> Result<()> {
        let Some(ticket) = self.ticket(key)?.filter(|ticket| ticket.stage == Stage::Called) else {
            return Ok(());
        };
        let unclaimed = self.rules.rate.map(|_| true);
        self.db
            .run("UPDATE tickets SET stage = 2, unclaimed = ?2 WHERE key = ?1", params![key, unclaimed])?;
        self.give_turn(ticket.lane)
    }

    pub(super) fn note_claim(&mut self, key: i64) -> Result<()> {
        let sql = "UPDATE tickets SET unclaimed = NULL WHERE key = ?1 AND unclaimed + 0 = 1";
        if self.db.run_and_count(sql, params![key])? == 1
            && let Some(ticket) = self.ticket(key)?
        {
            self.count_against_rate(&ticket)?;
            self.wake_behind_rate(&ticket)?;
        }
        Ok(())
    }

    pub(super) fn put_back(&mut self, key: i64, rules: &QueueRules) -> Result<()> {
        self.update_rules(rules)?;
        let Some(ticket) = self.ticket(key)?.filter(|ticket| ticket.stage == Stage::Called) else {
            return Ok(());
        };
        self.db.run("UPDATE tickets SET stage = 0, turn = at - head_start WHERE key = ?1", params![key])?;
        self.waiting += 1;
        self.free_place(&ticket, None)?;
        self.wake_behind_rate(&ticket)
    }

    pub(super) fn leave(&mut self, key: i64, health: Option<AttemptHealth>) -> Result<()> {
        let Some(ticket) = self.ticket(key)? else { return Ok(()) };
        let sql = "DELETE FROM tickets WHERE key = ?1 RETURNING unclaimed IS NOT NULL";
        if self.db.first(sql, params![key], |row| row.get(0))? == Some(true) {
            self.wake_behind_rate(&ticket)?;
        }
        match ticket.stage {
            Stage::Waiting => {
                self.waiting = self.waiting.saturating_sub(1);
                self.give_turn(ticket.lane)?;
                ticket.blocked_by.map_or(Ok(()), |key| self.wake_behind(key))
            }
            Stage::Called => {
                self.give_turn(ticket.lane)?;
                self.free_place(&ticket, None)?;
                self.wake_behind_rate(&ticket)
            }
            Stage::Begun => self.free_place(&ticket, health),
            Stage::Debouncing | Stage::Replaced => Ok(()),
        }
    }

    fn free_place(&mut self, ticket: &TicketRow, health: Option<AttemptHealth>) -> Result<()> {
        self.state.places_taken = self.state.places_taken.saturating_sub(1);
        self.tell_breaker(ticket, health);
        if self.rules.concurrency.is_some_and(|rule| rule.is_keyed) {
            self.wake_behind(ticket.concurrency_key)?;
        }
        Ok(())
    }

    /// A called ticket reserves part of its key's rate. This wakes whoever waits for that reservation to end.
    fn wake_behind_rate(&self, ticket: &TicketRow) -> Result<()> {
        if self.rules.rate.is_some_and(|rule| rule.is_keyed) {
            self.wake_behind(ticket.rate_key)?;
        }
        Ok(())
    }

    /// Gives a turn to the first ticket of `lane`, unless it has one, is blocked, or has been called.
    fn give_turn(&self, lane: i64) -> Result<()> {
        let sql = "UPDATE tickets SET turn = ?3 - head_start
            WHERE key = (SELECT key FROM tickets INDEXED BY tickets_in_lane
                WHERE queue = ?1 AND lane = ?2 AND stage + 0 < 2 ORDER BY no LIMIT 1)
            AND stage - 0 = 0 AND turn IS NULL AND blocked_by IS NULL";
        self.db.run(sql, params![self.id, lane, self.now])
    }

    /// Gives a turn to the first of the tickets that `key` blocks.
    pub(super) fn wake_behind(&self, key: i64) -> Result<()> {
        let sql = "UPDATE tickets SET turn = ?3 - head_start, wake_at = NULL
            WHERE key = (SELECT key FROM tickets INDEXED BY tickets_blocked
                WHERE queue = ?1 AND blocked_by = ?2 ORDER BY no LIMIT 1)
            AND turn IS NULL";
        self.db.run(sql, params![self.id, key, self.now])
    }

    /// Notes that the execution which holds the ticket `key` has news.
    pub(super) fn tell_execution(&mut self, key: i64) -> Result<()> {
        let sql = "SELECT id FROM executions WHERE key = ?1 >> 32";
        self.called.extend(self.db.all_undamaged(sql, params![key], |row| row.get::<ExecutionId>(0))?);
        Ok(())
    }
}
