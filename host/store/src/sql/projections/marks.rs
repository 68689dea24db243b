//! Leaves marks on chains, and reads the marked chains.

use std::collections::BTreeMap;

use loom_journal::{ExecutionId, Record, Sequence};

use super::{FIELDS, LOW_BITS, pack, read_values, unpack};
use crate::{
    sql::{
        db::Db,
        events,
        rows::{AFTER_ROW, ROW, read_listed_row},
        values::{Bind, Param, params},
    },
    traits::{
        ChainKey, ChainPosition, MarkedChain, MarkedChains, PAGE_BYTES, ProjectedRow, ProjectionId, Result,
    },
};

/// A column of a query on `executions`: the execution's flow if a projection folds it, and otherwise null.
pub(crate) const PROJECTED_FLOW: &str =
    "(SELECT flow FROM projection_sources WHERE flow = executions.flow LIMIT 1)";

/// The most chains in one batch. Commits may wait behind the transaction that stores their rows.
const MAX_CHAINS: usize = 256;
/// The events of a chain that has more than this many to fold are left for the caller to read.
const FEW_EVENTS: u64 = 128;

const INSERT_MARKS: &str = "INSERT INTO projection_marks SELECT projection, ?1, ?2 FROM projection_sources WHERE flow = ?3 AND type = ?4";

/// Marks the chain of a new execution. That also covers any events that the same transaction adds to its log.
pub(crate) fn mark_start(db: &dyn Db, chain: i64, id: &ExecutionId, flow: &str) -> Result<()> {
    let position = ChainPosition { generation: id.generation(), sequence: Sequence(0) };
    db.run_batched(INSERT_MARKS, params![chain, pack(position), flow, ""])
}

/// Marks a chain for the projections that fold any of the `records` of its execution `id`.
pub(crate) fn mark_events(
    db: &dyn Db,
    chain: i64,
    id: &ExecutionId,
    flow: &str,
    records: &[Record],
) -> Result<()> {
    let last_of_type =
        BTreeMap::from_iter(records.iter().map(|record| (&*record.event_type, record.sequence)));
    for (event_type, sequence) in last_of_type {
        let position = ChainPosition { generation: id.generation(), sequence };
        db.run_batched(INSERT_MARKS, params![chain, pack(position), flow, event_type])?;
    }
    Ok(())
}

/// See [`Projections::is_folded`](crate::Projections::is_folded).
pub(crate) fn is_folded(db: &dyn Db, id: &ExecutionId) -> Result<bool> {
    let sql = "SELECT 1 FROM projection_sources
        WHERE flow = (SELECT flow FROM executions WHERE id = ?1) AND type = '' AND (
            (SELECT scanned < scan_end FROM projections WHERE id = projection)
            OR (SELECT min(position) FROM projection_marks WHERE projection = projection_sources.projection
                AND chain = (SELECT chain FROM executions WHERE id = ?1)) < ?2)";
    let successor = ChainPosition { generation: id.generation() + 1, sequence: Sequence(0) };
    Ok(!db.exists(sql, params![id, pack(successor)])?)
}

/// See [`Projections::marked_chains`](crate::Projections::marked_chains).
pub(crate) fn read(db: &dyn Db, id: ProjectionId, from: ChainKey) -> Result<Option<MarkedChains>> {
    let sql =
        "SELECT revision, events FROM projections WHERE id = ?1 AND signature IS NOT NULL AND fault IS NULL";
    let found = db.first(sql, params![id.0], |row| Ok((row.get(0)?, row.get::<String>(1)?)))?;
    let Some((revision, event_types)) = found else { return Ok(None) };

    let sql = format!(
        "SELECT chain, max(position) FROM projection_marks WHERE projection = ?1 AND chain >= ?2
        GROUP BY chain ORDER BY chain LIMIT {MAX_CHAINS}"
    );
    let marks = db.all(&sql, params![id.0, from.0], |row| Ok((row.get::<i64>(0)?, row.get::<i64>(1)?)))?;

    let sql = format!(
        "SELECT {ROW}, key FROM executions WHERE key = (SELECT coalesce(head, key) FROM executions WHERE key = ?1)"
    );
    let mut chains = Vec::new();
    let mut head_keys = Vec::new();
    let runs = Vec::from_iter(marks.iter().map(|(chain, _)| vec![chain.bind()]));
    db.for_each_row_of_runs(&sql, &runs, &mut |run, row| {
        let (chain, mark) = marks[run];
        let head = read_listed_row(row)?;
        chains.push(MarkedChain { key: ChainKey(chain), mark: unpack(mark), head, row: None, events: None });
        head_keys.push(row.get::<i64>(AFTER_ROW)?);
        Ok(())
    })?;

    add_rows(db, id, &mut chains)?;
    add_events(db, &event_types, &mut chains, &head_keys)?;
    Ok(Some(MarkedChains { revision, chains }))
}

/// Adds each chain's latest row. If the states are large, this leaves out the last chains.
fn add_rows(db: &dyn Db, id: ProjectionId, chains: &mut Vec<MarkedChain>) -> Result<()> {
    let sql = format!(
        "SELECT key, next, state, {FIELDS} FROM projection_rows
        WHERE projection = ?1 AND key >= (?2 << 32) AND key < ((?2 + 1) << 32) ORDER BY key DESC LIMIT 1"
    );
    let runs = Vec::from_iter(chains.iter().map(|chain| vec![int(id.0), int(chain.key.0)]));
    let mut bytes = 0;
    let mut kept = chains.len();
    db.for_each_row_of_runs(&sql, &runs, &mut |run, row| {
        if bytes > PAGE_BYTES {
            kept = kept.min(run);
            return Ok(());
        }
        let state: String = row.get(2)?;
        bytes += state.len();
        chains[run].row = Some(ProjectedRow {
            run: (row.get::<i64>(0)? & LOW_BITS) as u64,
            next: unpack(row.get(1)?),
            state,
            values: read_values(row, 3)?,
        });
        Ok(())
    })?;
    chains.truncate(kept);
    Ok(())
}

fn add_events(db: &dyn Db, event_types: &str, chains: &mut [MarkedChain], head_keys: &[i64]) -> Result<()> {
    let mut runs = Vec::new();
    let mut chain_of_run = Vec::new();
    for (index, (chain, head_key)) in chains.iter_mut().zip(head_keys).enumerate() {
        let head = &chain.head;
        let next = chain.row.as_ref().map(|row| row.next).unwrap_or_default();
        let is_in_log = head.compacted.0 == 0 || next.sequence > head.compacted;
        if next.generation == head.id.generation() && is_in_log && head.tip.0 < next.sequence.0 + FEW_EVENTS {
            let key_of = |sequence: Sequence| int((head_key << 32) + sequence.0 as i64);
            runs.push(vec![key_of(next.sequence), key_of(head.tip), event_types.bind()]);
            chain_of_run.push(index);
            chain.events = Some(Vec::new());
        }
    }
    // `replace` is the one test for a part of a text that both databases have.
    let sql = format!(
        "SELECT {} FROM events WHERE key >= ?1 AND key <= ?2 AND replace(?3, type, '') <> ?3 ORDER BY key",
        events::RECORD
    );
    let mut bytes = 0;
    db.for_each_row_of_runs(&sql, &runs, &mut |run, row| {
        let events = &mut chains[chain_of_run[run]].events;
        match events {
            Some(records) if bytes <= PAGE_BYTES => {
                let record = events::read_record(row)?;
                bytes += record.payload.len();
                records.push(record);
            }
            _ => *events = None,
        }
        Ok(())
    })
}

fn int(value: i64) -> Param<'static> {
    Param::Int(Some(value))
}
