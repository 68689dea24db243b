//! Reading an execution's row, which may be damaged.

use loom_journal::{ExecutionId, Fingerprint, Link, Status, payload::Reason};

use super::{Cell, Cells, values::FromCell};
use crate::{BLOCKED, Fault, Listing, Result, Row, Seal};

pub(super) const ROW: &str = "id, flow, status, waiting_on, wake_at, tip, started_at, updated_at, module, reason, code, step,
    compacted, forked_from, forked_at, imported, legal_hold, link, subject, family_key, shredded, kept_types, label, fault";
/// How many columns that is.
pub(super) const AFTER_ROW: usize = 24;

/// Reads on past a damaged cell, and remembers the first.
struct Salvager<'a> {
    cells: &'a dyn Cells,
    damage: Option<Fault>,
}

impl Salvager<'_> {
    fn try_get<T: FromCell>(&mut self, at: usize) -> Option<T> {
        self.cells.get(at).map_err(|fault| self.damage.get_or_insert(fault)).ok()
    }

    fn get<T: FromCell + Default>(&mut self, at: usize) -> T {
        self.try_get(at).unwrap_or_default()
    }

    /// A name keeps what is left of it, so that a person can tell which row this is.
    fn name(&mut self, at: usize) -> std::sync::Arc<str> {
        self.try_get(at).unwrap_or_else(|| match self.cells.cell(at) {
            Ok(Cell::Blob(bytes)) => String::from_utf8_lossy(bytes).into(),
            _ => "".into(),
        })
    }
}

/// What can be read of the columns [`ROW`], and why that is not everything.
pub(super) fn salvage(cells: &dyn Cells) -> (Row, Option<Fault>) {
    let mut cells = Salvager { cells, damage: None };
    let row = Row {
        id: ExecutionId(cells.name(0)),
        flow: cells.name(1),
        module: Fingerprint(cells.name(8)),
        listing: Listing {
            status: cells.try_get(2).unwrap_or(Status::Suspended),
            waiting_on: cells.get(3),
            wake_at: cells.get(4),
            reason: cells.get::<Option<String>>(9).as_deref().and_then(Reason::named),
            code: cells.get(10),
            step: cells.get(11),
        },
        tip: cells.get(5),
        started_at: cells.get(6),
        updated_at: cells.get(7),
        compacted: cells.get(12),
        forked_from: cells.get::<Option<_>>(13).zip(cells.get(14)),
        is_imported: cells.get(15),
        hold: cells.get(16),
        link: Link(cells.get::<Vec<u8>>(17).try_into().unwrap_or_default()),
        seal: cells.get::<Option<_>>(18).zip(cells.get(19)).map(|(subject, key)| Seal { subject, key }),
        is_shredded: cells.get(20),
        kept_types: cells.get::<Option<String>>(21).unwrap_or_default().lines().map(Into::into).collect(),
        label: cells.get(22),
        fault: cells.get(23),
    };
    (row, cells.damage)
}

/// A row that something will act on. A damaged one is a permanent fault.
pub(super) fn row(cells: &dyn Cells) -> Result<Row> {
    match salvage(cells) {
        (row, None) => Ok(row),
        (row, Some(fault)) => {
            Err(Fault::permanent(format!("{}, in the execution {}", fault.message(), row.id)))
        }
    }
}

/// A row of a list. A damaged one is listed as blocked, so that it hides no other row, and so that
/// no deletion or erasure takes it for one that has ended.
pub(super) fn listed_row(cells: &dyn Cells) -> Result<Row> {
    let (row, damage) = salvage(cells);
    let Some(fault) = damage else { return Ok(row) };
    let listing = Listing {
        waiting_on: Some(BLOCKED.into()),
        reason: Some(Reason::Blocked),
        ..Listing::idle(Status::Suspended)
    };
    Ok(Row { listing, is_imported: false, fault: Some(fault.to_string().into()), ..row })
}
