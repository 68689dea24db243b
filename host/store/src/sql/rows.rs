//! Finds and reads an execution's row, which may be damaged.

use std::sync::Arc;

use loom_journal::{ExecutionId, Fingerprint, Link, Status, payload::SuspendReason};

use super::{
    db::Db,
    values::{Cell, Cells, FromCell, params},
};
use crate::traits::{BLOCKED, Fault, Listing, MailNo, Result, Row, WrappedKey};

/// The columns that make a [`Row`].
pub(super) const ROW: &str = "id, flow, status, waiting_on, wake_at, tip, started_at, updated_at, module, reason, code, step,
    compacted, forked_from, forked_at, imported, legal_hold, link, subject, family_key, shredded, kept_types, label, fault,
    head IS NOT NULL";
/// The index of the first column that a query selects after [`ROW`].
pub(super) const AFTER_ROW: usize = 25;

/// Selects the key of the execution whose id is `?1`.
pub(super) const KEY_BY_ID: &str = "SELECT key FROM executions WHERE id = ?1";
/// Selects the key of the head of the chain that the execution `?1` belongs to.
const HEAD_KEY_BY_ID: &str =
    "SELECT coalesce(head, key) FROM executions WHERE key = (SELECT chain FROM executions WHERE id = ?1)";

pub(crate) fn find(db: &dyn Db, id: &ExecutionId) -> Result<Option<Row>> {
    db.first(&format!("SELECT {ROW} FROM executions WHERE id = ?1"), params![id], read_row)
}

pub(crate) fn find_head(db: &dyn Db, id: &ExecutionId) -> Result<Option<Row>> {
    db.first(&format!("SELECT {ROW} FROM executions WHERE key = ({HEAD_KEY_BY_ID})"), params![id], read_row)
}

/// What the mailbox needs to know about the latest execution of a chain.
pub(super) struct ChainHead {
    pub(super) id: ExecutionId,
    pub(super) key: i64,
    /// The key of the chain's first execution.
    pub(super) chain: i64,
    pub(super) status: Status,
    /// The number of the chain's latest mail.
    pub(super) mail: MailNo,
    pub(super) is_imported: bool,
    pub(super) subject: Option<String>,
}

pub(super) fn chain_head(db: &dyn Db, id: &ExecutionId) -> Result<Option<ChainHead>> {
    let sql = format!(
        "SELECT id, key, chain, status, mail, imported, subject FROM executions WHERE key = ({HEAD_KEY_BY_ID})"
    );
    db.first(&sql, params![id], |row| {
        Ok(ChainHead {
            id: row.get(0)?,
            key: row.get(1)?,
            chain: row.get(2)?,
            status: row.get(3)?,
            mail: row.get(4)?,
            is_imported: row.get(5)?,
            subject: row.get(6)?,
        })
    })
}

/// Reads the columns `subject, family_key`, which begin at `first`.
pub(super) fn read_wrapped_key(cells: &dyn Cells, first: usize) -> Result<Option<WrappedKey>> {
    let subject: Option<_> = cells.get(first)?;
    let key: Option<_> = cells.get(first + 1)?;
    Ok(subject.zip(key).map(|(subject, key)| WrappedKey { subject, key }))
}

/// Reads a row that the caller will act on. A damaged row is a permanent fault.
pub(super) fn read_row(cells: &dyn Cells) -> Result<Row> {
    let LenientRow { row, damage } = read_row_leniently(cells);
    match damage {
        None => Ok(row),
        Some(fault) => Err(Fault::permanent(format!("{}, in the execution {}", fault.message(), row.id))),
    }
}

/// Reads a row for a list. A damaged row is listed as blocked, so that it hides no other row, and so
/// that no deletion or erasure mistakes it for an execution that has ended.
pub(super) fn read_listed_row(cells: &dyn Cells) -> Result<Row> {
    let LenientRow { row, damage } = read_row_leniently(cells);
    let Some(fault) = damage else { return Ok(row) };
    let listing = Listing {
        waiting_on: Some(BLOCKED.into()),
        reason: Some(SuspendReason::Blocked),
        ..Listing::idle(Status::Suspended)
    };
    Ok(Row { listing, is_imported: false, fault: Some(fault.to_string().into()), ..row })
}

/// A row whose damaged columns have been replaced with defaults.
pub(super) struct LenientRow {
    pub(super) row: Row,
    /// The fault of the first damaged column.
    damage: Option<Fault>,
}

/// Reads as much of the columns [`ROW`] as it can.
pub(super) fn read_row_leniently(cells: &dyn Cells) -> LenientRow {
    let mut reader = LenientReader { cells, damage: None };
    let row = Row {
        id: ExecutionId(reader.lossy_text(0)),
        flow: reader.lossy_text(1),
        module: Fingerprint(reader.lossy_text(8)),
        listing: Listing {
            status: reader.try_get(2).unwrap_or(Status::Suspended),
            waiting_on: reader.get(3),
            wake_at: reader.get(4),
            reason: reader.get::<Option<String>>(9).as_deref().and_then(SuspendReason::from_name),
            code: reader.get(10),
            step: reader.get(11),
        },
        tip: reader.get(5),
        started_at: reader.get(6),
        updated_at: reader.get(7),
        compacted: reader.get(12),
        forked_from: reader.get::<Option<_>>(13).zip(reader.get(14)),
        is_imported: reader.get(15),
        legal_hold: reader.get(16),
        tip_hash: Link(reader.get::<Vec<u8>>(17).try_into().unwrap_or_default()),
        wrapped_key: match (reader.get(18), reader.get(19)) {
            (Some(subject), Some(key)) => Some(WrappedKey { subject, key }),
            _ => None,
        },
        is_shredded: reader.get(20),
        kept_types: reader.get::<Option<String>>(21).unwrap_or_default().lines().map(Into::into).collect(),
        label: reader.get(22),
        fault: reader.get(23),
        is_first_of_several: reader.get(24),
    };
    LenientRow { row, damage: reader.damage }
}

/// Continues after a damaged column, and remembers the first fault.
struct LenientReader<'a> {
    cells: &'a dyn Cells,
    damage: Option<Fault>,
}

impl LenientReader<'_> {
    fn try_get<T: FromCell>(&mut self, column: usize) -> Option<T> {
        match self.cells.get(column) {
            Ok(value) => Some(value),
            Err(fault) => {
                self.damage.get_or_insert(fault);
                None
            }
        }
    }

    fn get<T: FromCell + Default>(&mut self, column: usize) -> T {
        self.try_get(column).unwrap_or_default()
    }

    /// Keeps the readable part of a damaged name, so that a person can tell which row this is.
    fn lossy_text(&mut self, column: usize) -> Arc<str> {
        self.try_get(column).unwrap_or_else(|| match self.cells.cell(column) {
            Ok(Cell::Blob(bytes)) => String::from_utf8_lossy(bytes).into(),
            _ => "".into(),
        })
    }
}
