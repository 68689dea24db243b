//! Inserts and reads events, and reads the checkpoints and archive segments that replace compacted events.

use loom_journal::{ExecutionId, Packed, Proof, Record, Sequence};

use super::{
    db::{Db, page_query},
    rows::KEY_BY_ID,
    values::{Cells, params},
};
use crate::traits::Result;

/// The columns that make a [`Record`].
pub(super) const RECORD: &str = "key & 4294967295, timestamp, type, metadata, payload, proof";

/// Inserts events into the log of the execution that has the key `execution`. This does not update its row.
pub(super) fn insert(db: &dyn Db, execution: i64, records: &[Record]) -> Result<()> {
    let sql = "INSERT INTO events VALUES ((?1 << 32) + ?2, ?3, ?4, ?5, ?6, ?7)";
    for Record { sequence, timestamp, event_type, metadata, payload, proof } in records {
        db.run_batched(sql, params![execution, sequence, timestamp, event_type, metadata, payload, proof.0])?;
    }
    Ok(())
}

pub(crate) fn read(db: &dyn Db, id: &ExecutionId, from: Sequence, limit: usize) -> Result<Vec<Record>> {
    let rows =
        format!("FROM events WHERE key >= (({KEY_BY_ID}) << 32) + ?2 AND key < ((({KEY_BY_ID}) + 1) << 32)");
    let sql = page_query(RECORD, &rows, "key", "payload", "?3");
    db.page(&sql, params![id, from, limit], read_record, |record| record.payload.len())
}

/// Reads the columns [`RECORD`]. A damaged column reads as its default, so that the caller finds a damaged
/// event and not a store fault.
pub(super) fn read_record(row: &dyn Cells) -> Result<Record> {
    Ok(Record {
        sequence: row.get(0)?,
        timestamp: row.get(1).unwrap_or_default(),
        event_type: row.get::<String>(2).unwrap_or_default().into(),
        metadata: row.get(3).unwrap_or_default(),
        payload: row.get(4).unwrap_or_default(),
        proof: Proof(row.get(5)?),
    })
}

pub(crate) fn checkpoint(db: &dyn Db, id: &ExecutionId) -> Result<Option<Packed>> {
    let sql = format!("SELECT through, bytes FROM checkpoints WHERE execution = ({KEY_BY_ID})");
    db.first(&sql, params![id], read_packed)
}

pub(crate) fn segment(db: &dyn Db, id: &ExecutionId, at: Sequence) -> Result<Option<Packed>> {
    let sql = format!(
        "SELECT through, bytes FROM archive WHERE execution = ({KEY_BY_ID}) AND through >= ?2 ORDER BY through LIMIT 1"
    );
    db.first(&sql, params![id, at], read_packed)
}

fn read_packed(row: &dyn Cells) -> Result<Packed> {
    Ok(Packed { through: row.get(0)?, bytes: row.get(1)? })
}
