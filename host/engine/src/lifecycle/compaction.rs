//! Moving a log's events to its archive, behind a checkpoint.

use std::sync::Arc;

use loom_journal::{Body, ExecutionId, Packed, Record, Sequence};
use loom_store::{Compaction, Row};

use crate::{
    Engine, Error, Limits, Result,
    history::{load, walk},
};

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

impl Limits {
    pub(crate) fn check_kept(&self, event_type: &str) -> std::result::Result<(), String> {
        if Body::KERNEL_TYPES.contains(&event_type) {
            return Err(format!(
                "{event_type} is a kernel event, which cannot be kept in place; the checkpoint has its fold"
            ));
        }
        self.check_name("a kept event type", event_type)
    }
}

pub(super) fn is_kept(record: &Record, types: &[String]) -> bool {
    types.iter().any(|kept| *kept == record.event_type) && record.meta().is_ok_and(|meta| meta.domain)
}

impl Engine {
    /// Compacts a log as far as it can. Events of the types in `keep`, or in its entry's, stay in place.
    pub async fn compact(&self, id: &str, keep: &[String]) -> Result<Compacted> {
        let catalog = self.host.refresh_catalog().await?;
        keep.iter().try_for_each(|it| catalog.limits.check_kept(it)).map_err(Error::Invalid)?;
        let mut row = self.locate(id).await?;
        let keep = [keep, &self.kept_types(&row).await?].concat();
        loop {
            self.check_unheld(&row.id).await?;
            let (through, kept) = self.plan_compaction(&row, &keep).await?;
            let (execution_id, archived) = (row.id.clone(), through.0 - row.compacted.0);
            let compacted = Compacted { execution_id, through, archived, kept: kept.len() as u64 };
            if archived == 0 {
                // A damaged checkpoint is not to pass for a job well done.
                return self.state(&row, Some(through)).await.map(|_| compacted);
            }
            let compaction = Arc::new(self.pack(&row, through, kept).await?);
            if self.host.persist(|| self.store().compact(compaction.clone())).await {
                return Ok(compacted);
            }
            row = self.locate(&row.id.exactly()).await?;
        }
    }

    /// Writes a log's checkpoint again, from its archive.
    pub async fn rebuild_checkpoint(&self, id: &str) -> Result<Compacted> {
        loop {
            let row = self.locate(id).await?;
            let (execution_id, through) = (row.id.clone(), row.compacted);
            self.check_unheld(&row.id).await?;
            let state = self.state(&Row { compacted: Sequence(0), ..row.clone() }, Some(through)).await?;
            let (checkpoint, segments, keep) = (Packed::checkpoint(&state), Vec::new(), Vec::new());
            if through.0 == 0
                || self.store().compact(Arc::new(Compaction { row, checkpoint, segments, keep })).await?
            {
                return Ok(Compacted { execution_id, through, archived: 0, kept: 0 });
            }
        }
    }

    /// The `keep` of the entry that governs `row`.
    pub(super) async fn kept_types(&self, row: &Row) -> Result<Vec<String>> {
        let start = self.state(row, Some(Sequence(0))).await?.start;
        Ok(self.host.catalog().spec(&start).map(|spec| spec.keep.clone()).unwrap_or_default())
    }

    /// Whether an earlier compaction left events in place.
    pub(super) async fn has_kept_events(&self, row: &Row) -> Result<bool> {
        let first = self.store().events(&row.id, Sequence(1), 1).await?;
        Ok(first.first().is_some_and(|record| record.sequence <= row.compacted))
    }

    /// Where the new checkpoint goes, and the events below it that are kept.
    ///
    /// With none kept it is at the tip. Otherwise it is at the last event before the tip that is not
    /// kept, so that what is left of the log shows where it is: at the highest missing sequence.
    pub(super) async fn plan_compaction(
        &self,
        row: &Row,
        keep: &[String],
    ) -> Result<(Sequence, Vec<Sequence>)> {
        let (mut kept, mut through) = (Vec::new(), row.tip);
        if !keep.is_empty() {
            let note = |records: Vec<Record>| {
                kept.extend(
                    records.iter().filter(|record| is_kept(record, keep)).map(|record| record.sequence),
                );
                Ok(())
            };
            walk(self.store(), &row.id, (row.compacted.next(), row.tip), note).await?;
        }
        if through > row.compacted && (!kept.is_empty() || self.has_kept_events(row).await?) {
            kept.pop_if(|last| *last == through);
            through.0 -= 1;
            while kept.pop_if(|last| *last == through).is_some() {
                through.0 -= 1;
            }
        }
        Ok((through, kept))
    }

    async fn pack(&self, row: &Row, through: Sequence, keep: Vec<Sequence>) -> Result<Compaction> {
        let (mut state, mut segments) = (load(self.store(), row, row.compacted, None).await?, Vec::new());
        let archive = |records: Vec<Record>| {
            records.iter().try_for_each(|record| state.apply(&record.decode()?))?;
            segments.push(Packed::segment(&row.id, &records));
            Ok(())
        };
        walk(self.store(), &row.id, (row.compacted.next(), through), archive).await?;
        Ok(Compaction { row: row.clone(), checkpoint: Packed::checkpoint(&state), segments, keep })
    }
}
