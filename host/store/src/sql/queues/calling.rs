//! Choosing the tickets that go next, and calling them.

use std::{collections::BTreeSet, mem::take};

use loom_journal::Millis;

use super::{
    limits::{Limit, Reached},
    queue::Queue,
    ticket_row::{Stage, TICKET, TicketRow},
};
use crate::{
    sql::values::params,
    traits::{QueueNews, Result},
};

/// How many of one tenant's tickets may be called and not begun. So a queue moves only as fast as nodes take up
/// its work, and the other tenants go on if one tenant's work is not taken up.
const MAX_CALLED: u64 = 32;

/// How many tickets one write wakes, and how many it examines. A sweep does the rest, so that other writes
/// can come between.
const MAX_PER_WRITE: usize = 128;

/// A write may use up its share on tenants that have [`MAX_CALLED`]. A sweep then goes on after this long.
const LOOK_AGAIN_AFTER: Millis = 250;

impl Queue<'_> {
    /// Calls the tickets that the limits allow, and writes the queue's row.
    pub(super) fn close(mut self) -> Result<QueueNews> {
        let mut times = vec![self.state.prune_at];
        if !self.rules.is_paused {
            self.wake_sleepers()?;
            times.push(self.call_tickets()?);
            let sql = "SELECT wake_at FROM tickets INDEXED BY tickets_waking
                WHERE queue = ?1 AND wake_at IS NOT NULL ORDER BY wake_at LIMIT 1";
            times.push(self.db.first(sql, params![self.id], |row| row.get(0))?);
        }
        let due_at = times.into_iter().flatten().min();
        self.write(due_at)?;
        let needs_sweep =
            due_at.is_some_and(|new| self.due_at.is_none_or(|old| new < old || old <= self.now));
        Ok(QueueNews { called: take(&mut self.called), needs_sweep })
    }

    /// Gives a turn to the tickets whose debounce or whose key's rate has run out.
    fn wake_sleepers(&mut self) -> Result<()> {
        let sql = format!(
            "SELECT {TICKET} FROM tickets INDEXED BY tickets_waking
             WHERE queue = ?1 AND wake_at <= ?2 ORDER BY wake_at LIMIT {MAX_PER_WRITE}"
        );
        for ticket in self.db.all(&sql, params![self.id, self.now], TicketRow::read)? {
            if ticket.stage == Stage::Debouncing {
                self.end_debounce(&ticket)?;
            } else {
                let sql = "UPDATE tickets SET turn = wake_at - head_start, wake_at = NULL WHERE key = ?1";
                self.db.run(sql, params![ticket.key])?;
            }
        }
        Ok(())
    }

    /// Returns the time at which more tickets may be called, if time alone can bring that about.
    fn call_tickets(&mut self) -> Result<Option<Millis>> {
        let mut skipped_tenants = self.rules.paused_tenants.clone();
        let mut next_look = self.now.saturating_add(LOOK_AGAIN_AFTER);
        for _ in 0..MAX_PER_WRITE {
            if self.waiting == 0 {
                return Ok(None);
            }
            if let Some(reached) = self.shared_limit_reached()? {
                return Ok(reached.until);
            }
            let Some(ticket) = self.next_in_turn(&skipped_tenants)? else { return Ok(None) };
            let sql = "SELECT count(*) FROM tickets INDEXED BY tickets_called
                WHERE queue = ?1 AND tenant = ?2 AND stage = 1";
            if self.db.count(sql, params![self.id, ticket.tenant])? >= MAX_CALLED {
                self.state.last_tenant.clone_from(&ticket.tenant);
                skipped_tenants.insert(ticket.tenant);
                continue;
            }
            next_look = self.now;
            match self.keyed_limit_reached(&ticket)?.or(self.limit_with_earlier_ticket(&ticket)?) {
                Some(reached) => self.block(&ticket, reached)?,
                None => self.call(ticket)?,
            }
        }
        Ok(Some(next_look))
    }

    /// Returns the ticket with the lowest turn, of the next tenant in the rotation that has one.
    fn next_in_turn(&self, skipped_tenants: &BTreeSet<String>) -> Result<Option<TicketRow>> {
        let first_from = |comparison: &str, tenant: &str| {
            let sql = format!(
                "SELECT {TICKET} FROM tickets INDEXED BY tickets_by_turn
                 WHERE queue = ?1 AND tenant {comparison} ?2 AND turn IS NOT NULL ORDER BY tenant, turn, no LIMIT 1"
            );
            self.db.first(&sql, params![self.id, tenant], TicketRow::read)
        };
        for (comparison, tenant) in [(">", &*self.state.last_tenant), (">=", "")] {
            let mut next = first_from(comparison, tenant)?;
            while let Some(ticket) = next {
                if !skipped_tenants.contains(&ticket.tenant) {
                    return Ok(Some(ticket));
                }
                // A tenant's name that is damaged would be found again and again.
                next = first_from(">", &ticket.tenant)?.filter(|next| next.tenant > ticket.tenant);
            }
        }
        Ok(None)
    }

    /// With two keyed limits, several lanes share a key. A ticket must not pass an earlier one that waits for its key.
    fn limit_with_earlier_ticket(&self, ticket: &TicketRow) -> Result<Option<Reached>> {
        let has_two_keys = self.rules.concurrency.is_some_and(|rule| rule.is_keyed)
            && self.rules.rate.is_some_and(|rule| rule.is_keyed);
        if has_two_keys {
            for limit in [Limit::Concurrency, Limit::Rate] {
                if self.blocks_earlier_ticket(limit.key_of(ticket), ticket)? {
                    return Ok(Some(Reached { limit, until: None }));
                }
            }
        }
        Ok(None)
    }

    fn blocks_earlier_ticket(&self, key: i64, ticket: &TicketRow) -> Result<bool> {
        let sql = "SELECT 1 FROM tickets INDEXED BY tickets_blocked
            WHERE queue = ?1 AND blocked_by = ?2 AND no < ?3 LIMIT 1";
        self.db.exists(sql, params![self.id, key, ticket.no])
    }

    fn block(&self, ticket: &TicketRow, reached: Reached) -> Result<()> {
        let key = reached.limit.key_of(ticket);
        let wake_at = match reached.until {
            Some(until) if !self.blocks_earlier_ticket(key, ticket)? => Some(until),
            _ => None,
        };
        let sql = "UPDATE tickets SET turn = NULL, blocked_by = ?2, wake_at = ?3 WHERE key = ?1";
        self.db.run(sql, params![ticket.key, key, wake_at])?;
        match ticket.blocked_by {
            Some(earlier_key) if earlier_key != key => self.wake_behind(earlier_key),
            _ => Ok(()),
        }
    }

    fn call(&mut self, ticket: TicketRow) -> Result<()> {
        let sql = "UPDATE tickets SET stage = 1, at = ?2, turn = NULL, blocked_by = NULL WHERE key = ?1";
        self.db.run(sql, params![ticket.key, self.now.saturating_sub(self.calls_backdated_by)])?;
        if let Some(key) = ticket.blocked_by {
            self.wake_behind(key)?;
        }
        self.tell_execution(ticket.key)?;
        self.waiting -= 1;
        self.state.places_taken += 1;
        if self.state.breaker.open_until.is_some() {
            self.state.breaker.trial = Some(ticket.key);
        }
        self.state.last_tenant = ticket.tenant;
        Ok(())
    }
}
