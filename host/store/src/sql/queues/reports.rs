//! Reading tickets and queues.

use std::sync::Arc;

use loom_journal::{ExecutionId, Millis};

use super::{
    limits::{Limit, Reached},
    queue::Queue,
    ticket_row::{AFTER_TICKET, Stage, TICKET, TicketRow},
};
use crate::{
    sql::{
        db::Db,
        nodes::Liveness,
        rows::KEY_BY_ID,
        values::{Cells, params},
    },
    traits::{KeyHash, Obstacle, QueueSize, QueueWait, Result, Ticket, TicketFor, TicketStage, WaitScope},
};

/// A chain that holds a place is taken to be under way if it is due within this time.
const SOON: Millis = 60_000;

/// A node that is running takes up a called ticket within this time.
const TAKEN_UP_WITHIN: Millis = 2000;

/// Returns all the tickets of the execution that has this key.
pub(crate) fn of_execution(db: &dyn Db, execution: i64) -> Result<Vec<Ticket>> {
    select_tickets(db, execution, "WHERE true")
}

/// See [`Queues::called_tickets`](crate::Queues::called_tickets).
pub(crate) fn called(db: &dyn Db, id: &ExecutionId) -> Result<Vec<Ticket>> {
    match db.first(KEY_BY_ID, params![id], |row| row.get(0))? {
        Some(key) => select_tickets(db, key, "INDEXED BY tickets_with_news WHERE stage + 0 IN (1, 4)"),
        None => Ok(Vec::new()),
    }
}

fn select_tickets(db: &dyn Db, execution: i64, filter: &str) -> Result<Vec<Ticket>> {
    let sql = format!(
        "SELECT {TICKET}, (SELECT name FROM queues WHERE id = queue), replaced_by FROM tickets {filter}
         AND key >= (?1 << 32) AND key < ((?1 + 1) << 32) ORDER BY key"
    );
    db.all(&sql, params![execution], |row| {
        let ticket = TicketRow::read(row)?;
        let stage = match ticket.stage {
            Stage::Waiting | Stage::Debouncing => TicketStage::Waiting,
            Stage::Called => TicketStage::Called(KeyHash(ticket.concurrency_key)),
            Stage::Begun => TicketStage::Begun,
            Stage::Replaced => TicketStage::Replaced(row.get(AFTER_TICKET + 1)?),
        };
        Ok(Ticket { purpose: ticket.purpose(), queue: row.get(AFTER_TICKET)?, stage })
    })
}

/// A ticket whose work has not begun.
struct WaitingTicket {
    row: TicketRow,
    execution: ExecutionId,
    queue: Arc<str>,
    wake_at: Option<Millis>,
}

fn read_waiting(row: &dyn Cells) -> Result<WaitingTicket> {
    Ok(WaitingTicket {
        row: TicketRow::read(row)?,
        execution: row.get(AFTER_TICKET)?,
        queue: row.get(AFTER_TICKET + 1)?,
        wake_at: row.get(AFTER_TICKET + 2)?,
    })
}

/// See [`Queues::queue_waits`](crate::Queues::queue_waits).
pub(crate) fn waits(
    db: &dyn Db,
    liveness: &Liveness,
    scope: &WaitScope,
    now: Millis,
    limit: usize,
) -> Result<Vec<QueueWait>> {
    let columns = format!("{TICKET}, id, (SELECT name FROM queues WHERE queues.id = queue), tickets.wake_at");
    let of_executions = |condition: &str, from: &str, to: &str| {
        let sql = format!(
            "SELECT {columns} FROM executions CROSS JOIN tickets WHERE {condition} AND stage <> 2
             AND tickets.key >= (executions.key << 32) AND tickets.key < ((executions.key + 1) << 32) LIMIT ?3"
        );
        db.all_undamaged(&sql, params![from, to, limit], read_waiting)
    };
    let tickets = match scope {
        WaitScope::Execution(id) => of_executions("id BETWEEN ?1 AND ?2", &id.0, &id.0)?,
        WaitScope::Family(root) => {
            let mut tickets = of_executions("id BETWEEN ?1 AND ?2", &root.0, &root.0)?;
            // A child's id continues with `/`, and a successor's with `~` and a digit.
            for (from, to) in [("/", "0"), ("~0", "~:")] {
                tickets.extend(of_executions(
                    "id > ?1 AND id < ?2",
                    &format!("{root}{from}"),
                    &format!("{root}{to}"),
                )?);
            }
            tickets
        }
        WaitScope::Queue(name) => {
            let sql = format!(
                "SELECT {columns} FROM tickets INDEXED BY tickets_waiting CROSS JOIN executions
                 WHERE queue = ?1 AND stage = 0 AND executions.key = tickets.key >> 32 ORDER BY no LIMIT ?2"
            );
            db.all_undamaged(&sql, params![Queue::read(db, name, now)?.id, limit], read_waiting)?
        }
    };
    let explain = |ticket: WaitingTicket| Queue::read(db, &ticket.queue, now)?.explain(liveness, ticket);
    tickets.into_iter().take(limit).map(explain).collect()
}

/// An execution that holds a place.
struct PlaceHolder {
    id: ExecutionId,
    is_under_way: bool,
}

impl Queue<'_> {
    fn explain(&self, liveness: &Liveness, ticket: WaitingTicket) -> Result<QueueWait> {
        let WaitingTicket { row, execution, wake_at, .. } = ticket;
        let purpose = row.purpose();
        let wait = |obstacle, until, is_moving| QueueWait { execution, purpose, obstacle, until, is_moving };
        match row.stage {
            Stage::Called | Stage::Begun | Stage::Replaced => return Ok(wait(Obstacle::Node, None, true)),
            _ if self.rules.pauses(&row.tenant) => return Ok(wait(Obstacle::Pause, None, false)),
            Stage::Debouncing => return Ok(wait(Obstacle::Debounce, wake_at, false)),
            Stage::Waiting => {}
        }
        let reached = self.keyed_limit_reached(&row)?.or(self.shared_limit_reached()?);
        let holder = self.place_holder(liveness, &row, reached)?;
        let until = reached.and_then(|reached| reached.until);
        // An attempt always ends, and a step's call lapses. An admitted chain may wait for days.
        let is_moving = until.is_none()
            && (purpose != TicketFor::Start || holder.as_ref().is_none_or(|holder| holder.is_under_way));
        let obstacle = match reached.map(|reached| reached.limit) {
            Some(Limit::Breaker) => Obstacle::Breaker,
            Some(Limit::Rate) => Obstacle::Rate,
            Some(Limit::Concurrency) => Obstacle::Concurrency(holder.map(|holder| holder.id)),
            None => Obstacle::EarlierTickets,
        };
        Ok(wait(obstacle, until, is_moving))
    }

    /// Returns one of the executions that `ticket` waits for. It is one that is under way, if any is.
    fn place_holder(
        &self,
        liveness: &Liveness,
        ticket: &TicketRow,
        reached: Option<Reached>,
    ) -> Result<Option<PlaceHolder>> {
        let waits_for_place = reached.is_some_and(|reached| reached.limit == Limit::Concurrency);
        let is_keyed = self.rules.concurrency.is_some_and(|rule| rule.is_keyed);
        let holders = match (waits_for_place, is_keyed) {
            (true, true) => {
                "tickets_with_place CROSS JOIN executions WHERE stage + 0 IN (1, 2) AND concurrency_key = ?2"
            }
            (true, false) => {
                "tickets_with_place CROSS JOIN executions WHERE stage + 0 IN (1, 2) AND ?2 IS NOT NULL"
            }
            (false, _) => "tickets_called CROSS JOIN executions WHERE stage = 1 AND ?2 IS NOT NULL",
        };
        let sql = format!(
            "SELECT id, at > ?3 OR (SELECT 1 FROM executions AS member INDEXED BY executions_due_by_root
                WHERE member.root = executions.root AND member.wake_at <= ?4
                AND ?5 LIKE '%,' || member.owner || ',%' LIMIT 1) IS NOT NULL
             FROM tickets INDEXED BY {holders} AND queue = ?1 AND executions.key = tickets.key >> 32 LIMIT 32"
        );
        let recently = self.now.saturating_sub(TAKEN_UP_WITHIN);
        let live_nodes = liveness.live_nodes(self.db)?;
        let holders = self.db.all_undamaged(
            &sql,
            params![self.id, ticket.concurrency_key, recently, self.now + SOON, live_nodes],
            |row| Ok(PlaceHolder { id: row.get(0)?, is_under_way: row.get(1)? }),
        )?;
        Ok(holders.into_iter().min_by_key(|holder| !holder.is_under_way))
    }
}

/// See [`Queues::queue_sizes`](crate::Queues::queue_sizes).
pub(crate) fn sizes(db: &dyn Db, now: Millis) -> Result<Vec<QueueSize>> {
    let mut names =
        db.all_undamaged("SELECT name FROM queues ORDER BY id", &[], |row| row.get::<Arc<str>>(0))?;
    names.sort();
    let size_of = |name: Arc<str>| {
        let queue = Queue::read(db, &name, now)?;
        let sql = "SELECT at FROM tickets INDEXED BY tickets_waiting WHERE queue = ?1 AND stage = 0 ORDER BY no LIMIT 1";
        Ok(QueueSize {
            queue: name,
            waiting: queue.waiting,
            waiting_earlier: queue.state.samples.earlier,
            oldest_at: db.all_undamaged(sql, params![queue.id], |row| row.get(0))?.pop(),
            running: queue.state.places_taken,
            breaker_open_until: queue.state.breaker.open_until,
        })
    };
    names.into_iter().map(size_of).collect()
}
