//! The queues of flows and tools. [`Queues`](crate::Queues) gives the terms.
//!
//! # Order
//!
//! Tickets that have the same keys form a *lane*. A ticket with no key shares a lane only with the other steps of
//! its execution. A lane calls its tickets in order, and calls the next only when the last has begun. So only a
//! lane's first ticket competes with other lanes. It does so in one of two ways:
//!
//! - It has a `turn`. Tenants go in rotation, and within a tenant the lowest turn goes next. A turn is the time at
//!   which the ticket became ready, less its head start.
//! - It is `blocked_by` a key whose limit is reached. Of the tickets that one key blocks, only the first is woken
//!   when that may have changed. It wakes the next when it moves on.
//!
//! So the cost of a write does not grow with the number of tickets that wait, or with the number of their keys.
//! Only a deployment that changes the limits visits every blocked ticket.
//!
//! A condition such as `stage + 0 < 2` or `wake_at + 0 > ?1` has arithmetic that changes nothing. It keeps
//! PostgreSQL, which has no `INDEXED BY`, from choosing an index other than the one that the query names.
//!
//! # Files
//!
//! Every write opens a [`Queue`], changes its tickets ([`tickets`]), and closes it. Closing a queue calls the
//! tickets that its limits now allow ([`calling`], [`limits`]). [`upkeep`] does what time and dead nodes call for,
//! and [`reports`] only reads.

mod calling;
mod limits;
mod queue;
pub(crate) mod reports;
mod ticket_row;
mod tickets;
pub(crate) mod upkeep;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

use loom_journal::{ExecutionId, Millis};
use queue::Queue;
pub(super) use ticket_row::{HAS_NEWS, ticket_key};

use super::{db::Db, locks::Lock, nodes::TimeSource, values::params};
use crate::traits::{NodeId, QueueChange, QueueNews, Result, TicketAction, TicketFor};

/// Returns the lock that any write to the queue `name` needs.
pub(crate) fn lock(name: &Arc<str>) -> Lock {
    Lock::Queue(name.clone())
}

/// The execution whose ticket a write changes.
#[derive(Clone, Copy)]
pub(super) struct Holder<'a> {
    pub(super) id: &'a ExecutionId,
    pub(super) key: i64,
    pub(super) owner: Option<NodeId>,
}

/// The queues that one write has changed. Each is read once, and is written back by [`close`](Self::close).
pub(super) struct OpenQueues<'a> {
    db: &'a dyn Db,
    time: TimeSource,
    queues: BTreeMap<Arc<str>, Queue<'a>>,
}

impl<'a> OpenQueues<'a> {
    pub(super) fn new(db: &'a dyn Db, time: TimeSource) -> Self {
        Self { db, time, queues: BTreeMap::new() }
    }

    fn open(&mut self, name: &Arc<str>, now: Millis) -> Result<&mut Queue<'a>> {
        Ok(match self.queues.entry(name.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Queue::read(self.db, name, self.time.now(self.db, now)?)?),
        })
    }

    pub(super) fn apply(&mut self, holder: Holder<'_>, change: &QueueChange) -> Result<()> {
        let queue = self.open(&change.queue, change.now)?;
        let key = ticket_key(holder.key, change.ticket);
        match &change.action {
            TicketAction::Join(ticket) => queue.join(key, holder.id, ticket),
            // An admission outlives its node, and an attempt does not.
            TicketAction::Begin => {
                queue.begin(key, holder.owner.filter(|_| change.ticket != TicketFor::Start))
            }
            TicketAction::Dispatch => queue.dispatch(key),
            TicketAction::PutBack(rules) => queue.put_back(key, rules),
            TicketAction::Leave(health) => queue.leave(key, *health),
        }
    }

    pub(super) fn close(self) -> Result<QueueNews> {
        let mut news = QueueNews::default();
        for queue in self.queues.into_values() {
            let QueueNews { called, needs_sweep } = queue.close()?;
            news.called.extend(called);
            news.needs_sweep |= needs_sweep;
        }
        Ok(news)
    }
}

/// Which of an execution's tickets [`withdraw`] deletes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Withdraw {
    All,
    /// A chain that has been admitted keeps its place.
    AllButAdmission,
}

/// Deletes tickets of an execution that has lost its owner. The caller must hold the lock on the whole store.
pub(super) fn withdraw(db: &dyn Db, execution: i64, which: Withdraw) -> Result<()> {
    let sql = "SELECT key, name FROM tickets CROSS JOIN queues
        WHERE key >= (?1 << 32) AND key < ((?1 + 1) << 32) AND id = queue AND (key <> ?2 OR stage <> 2)";
    let kept = if which == Withdraw::All { -1 } else { ticket_key(execution, TicketFor::Start) };
    let tickets: Vec<(i64, Arc<str>)> =
        db.all(sql, params![execution, kept], |row| Ok((row.get(0)?, row.get(1)?)))?;
    for (key, name) in tickets {
        // The caller has no clock, so a sweep calls the next tickets.
        let mut queue = Queue::read(db, &name, 0)?;
        queue.leave(key, None)?;
        queue.write(Some(0))?;
    }
    Ok(())
}

/// Passes the ticket of a chain's admission from the execution `from` to its successor.
pub(super) fn pass_on(db: &dyn Db, from: i64, to: i64) -> Result<()> {
    db.run("UPDATE tickets SET key = ?2 << 32 WHERE key = ?1 << 32", params![from, to])
}

/// Counts the work of the ticket `key` against its rate, now that a worker has claimed it.
pub(crate) fn note_claim(
    db: &dyn Db,
    time: TimeSource,
    name: &Arc<str>,
    key: i64,
    now: Millis,
) -> Result<()> {
    let mut queues = OpenQueues::new(db, time);
    queues.open(name, now)?.note_claim(key)?;
    queues.close().map(drop)
}
