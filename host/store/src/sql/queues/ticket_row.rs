//! A ticket's row.

use loom_journal::FrameNo;

use crate::{
    sql::values::Cells,
    traits::{Fault, Result, TicketFor},
};

/// The columns that make a [`TicketRow`].
pub(super) const TICKET: &str =
    "tickets.key, stage, no, lane, concurrency_key, rate_key, blocked_by, tickets.tenant";

/// The index of the first column that a query selects after [`TICKET`].
pub(super) const AFTER_TICKET: usize = 8;

/// A condition on a row of `executions`. It holds if one of the execution's tickets has been called or replaced.
pub(crate) const HAS_NEWS: &str = "(SELECT 1 FROM tickets INDEXED BY tickets_with_news WHERE stage + 0 IN (1, 4)
    AND tickets.key >= (executions.key << 32) AND tickets.key < ((executions.key + 1) << 32) LIMIT 1) IS NOT NULL";

/// The queries spell these as numbers, because a partial index serves only a query that repeats its condition.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// 0
    Waiting,
    /// 1
    Called,
    /// 2
    Begun,
    /// 3
    Debouncing,
    /// 4
    Replaced,
}

pub(super) struct TicketRow {
    pub(super) key: i64,
    pub(super) stage: Stage,
    pub(super) no: i64,
    pub(super) lane: i64,
    pub(super) concurrency_key: i64,
    pub(super) rate_key: i64,
    pub(super) blocked_by: Option<i64>,
    pub(super) tenant: String,
}

impl TicketRow {
    pub(super) fn read(row: &dyn Cells) -> Result<Self> {
        let stage = match row.get::<i64>(1)? {
            0 => Stage::Waiting,
            1 => Stage::Called,
            2 => Stage::Begun,
            3 => Stage::Debouncing,
            4 => Stage::Replaced,
            _ => return Err(Fault::permanent("a ticket's `stage` is damaged")),
        };
        Ok(Self {
            key: row.get(0)?,
            stage,
            no: row.get(2)?,
            lane: row.get(3)?,
            concurrency_key: row.get(4)?,
            rate_key: row.get(5)?,
            blocked_by: row.get(6)?,
            tenant: row.text_or_empty(7)?.unwrap_or_default(),
        })
    }

    pub(super) fn purpose(&self) -> TicketFor {
        match self.key as u32 {
            0 => TicketFor::Start,
            low_bits => TicketFor::Step(FrameNo(low_bits - 1)),
        }
    }
}

pub(crate) fn ticket_key(execution: i64, purpose: TicketFor) -> i64 {
    match purpose {
        TicketFor::Start => execution << 32,
        TicketFor::Step(frame) => (execution << 32) + 1 + i64::from(frame.0),
    }
}
