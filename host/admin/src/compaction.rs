//! Compaction, which moves a log's events to its archive and writes a checkpoint of the state.
//!
//! Domain events of the *kept* types go to the archive too, but a copy of each stays in place in the log.

use std::{collections::BTreeSet, sync::Arc};

use loom_engine::{Engine, Error, Result, history::Redaction};
use loom_journal::{ExecutionId, Packed, Record, Sequence};
use loom_store::{Compaction, Row};

use crate::holds::check_family_not_held;

/// A segment of the archive ends once it has this many events.
const SEGMENT_EVENTS: usize = 4096;
/// A segment also ends once its payloads have more than this many bytes.
const SEGMENT_BYTES: usize = 4 << 20;
/// The size of the largest checkpoint. The databases cannot hold a value of more than a gigabyte.
const MAX_CHECKPOINT_BYTES: usize = 512 << 20;

loom_journal::documents! {
    derive(serde::Deserialize, schemars::JsonSchema);

    /// What a compaction did.
    Compacted {
        /// The execution whose log was compacted.
        execution_id: ExecutionId,
        /// The last event that the log's checkpoint covers, or 0 if the log has no checkpoint.
        through: Sequence,
        /// How many events went to the archive.
        archived: u64,
        /// How many of the archived events also stay in place in the log.
        kept: u64
    }
}

/// What the next compaction of a log would do.
pub(crate) struct CompactionPlan {
    /// The last event that the new checkpoint covers.
    pub(crate) through: Sequence,
    /// The newly archived events that also stay in place.
    kept: Vec<Sequence>,
}

/// Compacts a log as far as possible.
///
/// Events stay in place if their type is in `keep` or in the `keep` of the flow's entry, or if an earlier compaction
/// of this log kept that type.
pub async fn compact(engine: &Engine, id: &str, keep: &[String]) -> Result<Compacted> {
    let catalog = engine.refresh_catalog().await?;
    for event_type in keep {
        catalog.limits.check_kept(event_type).map_err(Error::Invalid)?;
    }
    let mut row = engine.history().locate(id).await?;
    loop {
        check_family_not_held(engine, &row.id).await?;
        let mut types = BTreeSet::from_iter(kept_types(engine, &row).await?);
        types.extend(keep.iter().cloned());
        let types = Vec::from_iter(types);
        let plan = plan_compaction(engine, &row, &types).await?;
        let report = Compacted {
            execution_id: row.id.clone(),
            through: plan.through,
            archived: plan.through.0 - row.compacted.0,
            kept: plan.kept.len() as u64,
        };
        // This reads the current checkpoint. It runs even when there is nothing to archive, so that a damaged
        // checkpoint is reported as an error and not as a success.
        let compaction = Arc::new(build_compaction(engine, &row, plan, types).await?);
        if report.archived == 0 && compaction.kept_types == row.kept_types {
            return Ok(report);
        }
        if engine.storage().retry_store(|| engine.store().compact(compaction.clone())).await? {
            return Ok(report);
        }
        row = engine.history().locate(&row.id.with_generation()).await?;
    }
}

/// Rebuilds a log's checkpoint from its archive.
pub async fn rebuild_checkpoint(engine: &Engine, id: &str) -> Result<Compacted> {
    loop {
        let row = engine.history().locate(id).await?;
        let through = row.compacted;
        let report = Compacted { execution_id: row.id.clone(), through, archived: 0, kept: 0 };
        // With this row, the fold ignores the stored checkpoint and starts from the first event.
        let uncompacted = Row { compacted: Sequence(0), ..row.clone() };
        let state = engine.history().state(&uncompacted, Some(through)).await?;
        let key = engine.keys().key_of(&row).await?;
        let compaction = Compaction {
            checkpoint: Packed::checkpoint(&state, key.as_deref()),
            segments: Vec::new(),
            keep: Vec::new(),
            kept_types: row.kept_types.clone(),
            row,
        };
        if through.0 == 0 || engine.store().compact(Arc::new(compaction)).await? {
            return Ok(report);
        }
    }
}

/// True if `record` is a domain event of one of the kept `types`.
pub(crate) fn is_kept(record: &Record, types: &[String]) -> bool {
    types.iter().any(|kept| *kept == record.event_type) && record.meta().is_ok_and(|meta| meta.domain)
}

/// The types that earlier compactions of `row` kept, and the types in the `keep` of the entry that governs `row`.
pub(crate) async fn kept_types(engine: &Engine, row: &Row) -> Result<Vec<String>> {
    let start = engine.history().outline(row).await?.start;
    let mut types = row.kept_types.clone();
    if let Some(spec) = engine.catalog().spec(&start) {
        types.extend_from_slice(&spec.keep);
    }
    Ok(types)
}

/// Decides where the new checkpoint goes, and which events of the kept `types` lie before it.
///
/// If the log has no kept events, the checkpoint goes at the tip. Otherwise it goes at the last event before the tip
/// that is not kept. Either way, the events that remain in place show where the checkpoint is: at the highest
/// sequence that is missing.
pub(crate) async fn plan_compaction(engine: &Engine, row: &Row, types: &[String]) -> Result<CompactionPlan> {
    let mut reader = engine.history().reader(row, Redaction::Shape).await?;
    reader.seek(row.compacted.next(), row.tip);
    let mut kept = Vec::new();
    if !types.is_empty() {
        while let Some(record) = reader.next_stored().await? {
            if is_kept(&record, types) {
                kept.push(record.sequence);
            }
        }
    }

    let mut through = row.tip;
    if through > row.compacted && (!kept.is_empty() || has_earlier_kept_events(engine, row).await?) {
        // Step back over the tip, and then over any kept events just before it.
        kept.pop_if(|last| *last == through);
        through.0 -= 1;
        while kept.pop_if(|last| *last == through).is_some() {
            through.0 -= 1;
        }
    }
    Ok(CompactionPlan { through, kept })
}

/// True if an earlier compaction left events in place.
async fn has_earlier_kept_events(engine: &Engine, row: &Row) -> Result<bool> {
    let first = engine.store().events(&row.id, Sequence(1), 1).await?;
    Ok(first.first().is_some_and(|record| record.sequence <= row.compacted))
}

/// Builds the archive's new segments and the new checkpoint.
async fn build_compaction(
    engine: &Engine,
    row: &Row,
    plan: CompactionPlan,
    kept_types: Vec<String>,
) -> Result<Compaction> {
    let mut reader = engine.history().reader(row, Redaction::Exact).await?;
    let mut state = reader.fold(row.compacted, None).await?;
    reader.seek(row.compacted.next(), plan.through);
    let mut segments = Vec::new();
    let mut pending = Vec::new();
    let mut pending_bytes = 0;
    while let Some(record) = reader.next_stored().await? {
        state.apply(&reader.opener.open(record.clone()).await?.decode()?)?;
        pending_bytes += record.payload.len();
        pending.push(record);
        if state.sequence == plan.through || pending.len() == SEGMENT_EVENTS || pending_bytes > SEGMENT_BYTES
        {
            segments.push(Packed::segment(&row.id, &std::mem::take(&mut pending)));
            pending_bytes = 0;
        }
    }

    let checkpoint = Packed::checkpoint(&state, reader.opener.key().map(AsRef::as_ref));
    let size = checkpoint.bytes.len();
    if size > MAX_CHECKPOINT_BYTES {
        return Err(Error::Conflict(format!(
            "the checkpoint of {} would be {size} bytes, over the limit of {MAX_CHECKPOINT_BYTES}",
            row.id
        )));
    }
    Ok(Compaction { row: row.clone(), checkpoint, segments, keep: plan.kept, kept_types })
}
