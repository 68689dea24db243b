//! Moving a log's events to its archive, behind a checkpoint.

use std::{collections::BTreeSet, sync::Arc};

use loom_engine::{Engine, Error, Result, history::Redaction};
use loom_journal::{ExecutionId, Packed, Record, Sequence};
use loom_store::{Compaction, Row};

use crate::holds::check_unheld;

/// A segment ends at whichever of these comes first.
const SEGMENT_EVENTS: usize = 4096;
const SEGMENT_BYTES: usize = 4 << 20;
/// Databases hold no value over a gigabyte.
const MAX_CHECKPOINT: usize = 512 << 20;

loom_journal::documents! {
    derive(serde::Deserialize, schemars::JsonSchema);

    /// What a compaction did.
    Compacted {
        /// The log.
        execution_id: ExecutionId,
        /// The last event that its checkpoint covers, or 0 if it has none.
        through: Sequence,
        /// How many events went to the archive.
        archived: u64,
        /// How many of those also stay in place.
        kept: u64
    }
}

pub(crate) fn is_kept(record: &Record, types: &[String]) -> bool {
    types.iter().any(|kept| *kept == record.event_type) && record.meta().is_ok_and(|meta| meta.domain)
}

/// Compacts a log as far as it can. Events of the types in `keep`, or in its entry's, stay in place.
pub async fn compact(engine: &Engine, id: &str, keep: &[String]) -> Result<Compacted> {
    let catalog = engine.refresh_catalog().await?;
    keep.iter().try_for_each(|it| catalog.limits.check_kept(it)).map_err(Error::Invalid)?;
    let mut row = engine.history().locate(id).await?;
    loop {
        check_unheld(engine, &row.id).await?;
        let types = Vec::from_iter(BTreeSet::from_iter([keep, &kept_types(engine, &row).await?].concat()));
        let (through, kept) = plan_compaction(engine, &row, &types).await?;
        let (execution_id, archived) = (row.id.clone(), through.0 - row.compacted.0);
        let compacted = Compacted { execution_id, through, archived, kept: kept.len() as u64 };
        // Even with nothing to archive, as a damaged checkpoint is not to pass for a job well done.
        let compaction = Arc::new(pack(engine, &row, through, kept, types).await?);
        let is_idle = archived == 0 && compaction.kept_types == row.kept_types;
        if is_idle || engine.storage().retry_store(|| engine.store().compact(compaction.clone())).await? {
            return Ok(compacted);
        }
        row = engine.history().locate(&row.id.exactly()).await?;
    }
}

/// Writes a log's checkpoint again, from its archive.
pub async fn rebuild_checkpoint(engine: &Engine, id: &str) -> Result<Compacted> {
    loop {
        let row = engine.history().locate(id).await?;
        let (execution_id, through, kept_types) = (row.id.clone(), row.compacted, row.kept_types.clone());
        let state =
            engine.history().state(&Row { compacted: Sequence(0), ..row.clone() }, Some(through)).await?;
        let checkpoint = Packed::checkpoint(&state, engine.keys().key_of(&row).await?.as_deref());
        let compaction = Compaction { row, checkpoint, segments: Vec::new(), keep: Vec::new(), kept_types };
        if through.0 == 0 || engine.store().compact(Arc::new(compaction)).await? {
            return Ok(Compacted { execution_id, through, archived: 0, kept: 0 });
        }
    }
}

/// What earlier compactions of `row` were told to keep, and the `keep` of the entry that governs it.
pub(crate) async fn kept_types(engine: &Engine, row: &Row) -> Result<Vec<String>> {
    let (start, catalog) = (engine.history().outline(row).await?.start, engine.catalog());
    Ok([&row.kept_types[..], catalog.spec(&start).map_or(&[], |spec| &spec.keep)].concat())
}

/// Whether an earlier compaction left events in place.
async fn has_kept_events(engine: &Engine, row: &Row) -> Result<bool> {
    let first = engine.store().events(&row.id, Sequence(1), 1).await?;
    Ok(first.first().is_some_and(|record| record.sequence <= row.compacted))
}

/// Where the new checkpoint goes, and the events below it that are kept.
///
/// With none kept it is at the tip. Otherwise it is at the last event before the tip that is not
/// kept, so that what is left of the log shows where it is: at the highest missing sequence.
pub(crate) async fn plan_compaction(
    engine: &Engine,
    row: &Row,
    keep: &[String],
) -> Result<(Sequence, Vec<Sequence>)> {
    let (mut kept, mut through) = (Vec::new(), row.tip);
    let mut reader = engine.history().reader(row, Redaction::Shape).await?;
    reader.seek(row.compacted.next(), row.tip);
    while !keep.is_empty()
        && let Some(record) = reader.next_stored().await?
    {
        kept.extend(is_kept(&record, keep).then_some(record.sequence));
    }
    if through > row.compacted && (!kept.is_empty() || has_kept_events(engine, row).await?) {
        kept.pop_if(|last| *last == through);
        through.0 -= 1;
        while kept.pop_if(|last| *last == through).is_some() {
            through.0 -= 1;
        }
    }
    Ok((through, kept))
}

async fn pack(
    engine: &Engine,
    row: &Row,
    through: Sequence,
    keep: Vec<Sequence>,
    kept_types: Vec<String>,
) -> Result<Compaction> {
    let mut reader = engine.history().reader(row, Redaction::Exact).await?;
    let mut state = reader.fold(row.compacted, None).await?;
    let (mut segments, mut records, mut bytes) = (Vec::new(), Vec::new(), 0);
    reader.seek(row.compacted.next(), through);
    while let Some(record) = reader.next_stored().await? {
        state.apply(&reader.opener.open(record.clone()).await?.decode()?)?;
        bytes += record.payload.len();
        records.push(record);
        if state.sequence == through || records.len() == SEGMENT_EVENTS || bytes > SEGMENT_BYTES {
            segments.push(Packed::segment(&row.id, &std::mem::take(&mut records)));
            bytes = 0;
        }
    }
    let checkpoint = Packed::checkpoint(&state, reader.opener.key().map(AsRef::as_ref));
    if checkpoint.bytes.len() > MAX_CHECKPOINT {
        let size = checkpoint.bytes.len();
        return Err(Error::Conflict(format!(
            "the checkpoint of {} would be {size} bytes, over the limit of {MAX_CHECKPOINT}",
            row.id
        )));
    }
    Ok(Compaction { row: row.clone(), checkpoint, segments, keep, kept_types })
}
