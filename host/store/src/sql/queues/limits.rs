//! Whether a queue's limits allow another ticket, and the counts behind that.

use loom_journal::Millis;

use super::{
    queue::{BreakerState, Queue},
    ticket_row::TicketRow,
};
use crate::{
    sql::values::params,
    traits::{AttemptHealth, RateRule, Result},
};

/// The rows that a rate no longer counts are deleted at most this often.
pub(super) const PRUNE_EVERY: Millis = 10_000;

/// A limit that is reached.
#[derive(Clone, Copy)]
pub(super) struct Reached {
    pub(super) limit: Limit,
    /// When the limit allows another ticket. It is `None` if another ticket must first begin or leave.
    pub(super) until: Option<Millis>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Limit {
    Breaker,
    Concurrency,
    Rate,
}

impl Limit {
    /// The key that `ticket` has for this limit.
    pub(super) fn key_of(self, ticket: &TicketRow) -> i64 {
        if self == Self::Rate { ticket.rate_key } else { ticket.concurrency_key }
    }
}

impl Queue<'_> {
    /// Returns the limit that holds back every ticket, whatever its keys, if there is one.
    pub(super) fn shared_limit_reached(&self) -> Result<Option<Reached>> {
        let breaker = &self.state.breaker;
        if let Some(until) = breaker.open_until
            && (until > self.now || breaker.trial.is_some())
        {
            return Ok(Some(Reached { limit: Limit::Breaker, until: (until > self.now).then_some(until) }));
        }
        if self.rules.concurrency.is_some_and(|rule| !rule.is_keyed && self.state.places_taken >= rule.limit)
        {
            return Ok(Some(Reached { limit: Limit::Concurrency, until: None }));
        }
        match self.rules.rate {
            Some(rule) if !rule.is_keyed => self.rate_reached(rule, None),
            _ => Ok(None),
        }
    }

    /// Returns the limit that is reached for one of the keys of `ticket`, if there is one.
    pub(super) fn keyed_limit_reached(&self, ticket: &TicketRow) -> Result<Option<Reached>> {
        if let Some(rule) = self.rules.concurrency.filter(|rule| rule.is_keyed) {
            let sql = "SELECT count(*) FROM tickets INDEXED BY tickets_with_place
                WHERE queue = ?1 AND concurrency_key = ?2 AND stage + 0 IN (1, 2)";
            if self.db.count(sql, params![self.id, ticket.concurrency_key])? >= rule.limit {
                return Ok(Some(Reached { limit: Limit::Concurrency, until: None }));
            }
        }
        match self.rules.rate {
            Some(rule) if rule.is_keyed => self.rate_reached(rule, Some(ticket)),
            _ => Ok(None),
        }
    }

    /// Checks the rate for the key of `ticket`, or the rate of the whole queue. A called ticket may begin at any
    /// moment, and so may a task that waits for a worker. So each counts as if it had just begun.
    fn rate_reached(&self, rule: RateRule, ticket: Option<&TicketRow>) -> Result<Option<Reached>> {
        let called = "SELECT count(*) FROM tickets INDEXED BY tickets_called WHERE queue = ?1 AND stage = 1";
        let reserved = match ticket {
            // A key belongs to one tenant, and a tenant has few called tickets.
            Some(ticket) => {
                let sql = format!("{called} AND tenant = ?2 AND rate_key = ?3");
                self.db.count(&sql, params![self.id, ticket.tenant, ticket.rate_key])?
            }
            None => self.db.count(called, params![self.id])?,
        };
        let key = ticket.map_or(0, |ticket| ticket.rate_key);
        let sql = "SELECT count(*) FROM tickets INDEXED BY tickets_unclaimed
            WHERE queue = ?1 AND rate_key = ?2 AND unclaimed IS NOT NULL";
        let unclaimed = self.db.count(sql, params![self.id, key])?;
        let unreserved = rule.count.saturating_sub(reserved + unclaimed);
        if unreserved == 0 {
            return Ok(Some(Reached { limit: Limit::Rate, until: None }));
        }
        // The rate allows another once a whole period has passed since the begin that many places back.
        let sql = "SELECT at FROM begins WHERE name = ?1 AND key = ?2
            AND no = (SELECT no FROM begins WHERE name = ?1 AND key = ?2 ORDER BY no DESC LIMIT 1) + 1 - ?3";
        let name = &self.rules.counted_as;
        // A damaged row is ignored, or it would stop the queue for ever.
        let began_at =
            self.db.all_undamaged(sql, params![name, key, unreserved], |row| row.get::<Millis>(0))?;
        let until =
            began_at.first().map(|at| at.saturating_add(rule.period)).filter(|until| *until > self.now);
        Ok(until.map(|until| Reached { limit: Limit::Rate, until: Some(until) }))
    }

    pub(super) fn count_against_rate(&mut self, ticket: &TicketRow) -> Result<()> {
        let Some(rule) = self.rules.rate else { return Ok(()) };
        let key = if rule.is_keyed { ticket.rate_key } else { 0 };
        self.state.prune_at.get_or_insert(self.now.saturating_add(rule.period).saturating_add(PRUNE_EVERY));
        let sql = "INSERT INTO begins VALUES (?1, ?2,
            1 + coalesce((SELECT no FROM begins WHERE name = ?1 AND key = ?2 ORDER BY no DESC LIMIT 1), 0), ?3)";
        self.db.run(sql, params![self.rules.counted_as, key, self.now])
    }

    /// Tells the breaker that `ticket` has given up its place.
    pub(super) fn tell_breaker(&mut self, ticket: &TicketRow, health: Option<AttemptHealth>) {
        let Some(rule) = self.rules.breaker else { return };
        let breaker = &mut self.state.breaker;
        let was_trial = breaker.trial.take_if(|trial| *trial == ticket.key).is_some();
        // An attempt that began before the breaker opened says nothing about the service since.
        if breaker.open_until.is_some() && !was_trial {
            return;
        }
        match health {
            None => {}
            Some(AttemptHealth::Answered) => *breaker = BreakerState::default(),
            Some(AttemptHealth::Failed) => {
                breaker.failures += 1;
                if breaker.failures >= rule.failures {
                    breaker.open_until = Some(self.now.saturating_add(rule.cooldown));
                }
            }
        }
    }
}
