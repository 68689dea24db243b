//! Reading one log in order, from the log's table or from its archive.
//!
//! Compaction moves events to the archive in one transaction, and the archive never changes. So a reader
//! that misses an event in the log finds it in the archive, even if a compaction runs meanwhile.

use std::collections::VecDeque;

use loom_journal::{Chunk, DamagedEvent, Event, Record, Sequence, State, UnpackError};
use loom_store::{PAGE_BYTES, Row, Store};

use super::opener::Opener;
use crate::error::{Error, Result};

/// The most events that one read asks the store for.
pub(super) const PAGE: u64 = 4096;

/// A callback that is shown each event of a fold.
pub type Visit<'a> = Option<&'a mut (dyn FnMut(&Event) + Send)>;

/// A position in a log.
pub struct Reader<'a> {
    store: &'a dyn Store,
    row: &'a Row,
    /// Opens the events that are read.
    pub opener: Opener<'a>,
    /// The first event that has yet to be fetched from the store.
    from: Sequence,
    /// The last event to fetch.
    through: Sequence,
    buffer: VecDeque<Record>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(store: &'a dyn Store, row: &'a Row, opener: Opener<'a>) -> Self {
        Self { store, row, opener, from: Sequence(0), through: row.tip, buffer: VecDeque::new() }
    }

    /// Makes the reader go through the events `from..=through` next.
    pub fn seek(&mut self, from: Sequence, through: Sequence) -> &mut Self {
        self.from = from;
        self.through = through;
        self.buffer.clear();
        self
    }

    /// Makes the reader give only `records`, which the caller has fetched.
    pub(super) fn supply(&mut self, records: impl Iterator<Item = Record>) -> &mut Self {
        self.seek(self.row.tip.next(), self.row.tip).buffer.extend(records);
        self
    }

    /// The next event, as it is stored.
    pub async fn next_stored(&mut self) -> Result<Option<Record>> {
        if self.buffer.is_empty() && self.from <= self.through {
            self.buffer = self.fetch_page().await?;
            self.from.0 += self.buffer.len() as u64;
        }
        Ok(self.buffer.pop_front())
    }

    /// The next event, opened.
    pub async fn next_opened(&mut self) -> Result<Option<Record>> {
        let Some(record) = self.next_stored().await? else { return Ok(None) };
        self.opener.open(record).await.map(Some)
    }

    async fn fetch_page(&self) -> Result<VecDeque<Record>> {
        let id = &self.row.id;
        let from = self.from;
        let count = (self.through.0 + 1 - from.0).min(PAGE) as usize;
        let consecutive = |records: Vec<Record>| -> VecDeque<_> {
            let numbered = records.into_iter().skip_while(|record| record.sequence < from).zip(from.0..);
            let unbroken = numbered.take_while(|(record, expected)| record.sequence.0 == *expected);
            unbroken.take(count).map(|(record, _)| record).collect()
        };
        let unusable = |why| Error::Archive(id.clone(), from, why);
        let mut records = consecutive(self.store.events(id, from, count).await?);
        if records.is_empty()
            && let Some(segment) = self.store.segment(id, from).await?
        {
            records = consecutive(segment.records(id).map_err(unusable)?);
        }
        if !records.is_empty() {
            return Ok(records);
        }
        Err(match self.store.find(id).await? {
            None => Error::no_execution(&id.0),
            Some(row) if from <= row.compacted && from.0 > 0 => unusable(UnpackError::Missing),
            Some(_) => DamagedEvent { sequence: from, reason: "it is missing".into() }.into(),
        })
    }

    /// The state that a fold through `at` can start from, if a compaction has left one.
    pub async fn checkpoint(&self, at: Sequence) -> Result<Option<State>> {
        let row = self.row;
        let key = self.opener.key().map(AsRef::as_ref);
        if row.compacted.0 == 0 || at < row.compacted || (row.wrapped_key.is_some() && key.is_none()) {
            return Ok(None);
        }
        let unusable = |why| Error::Checkpoint(row.id.clone(), row.compacted, why);
        let packed = self.store.checkpoint(&row.id).await?.filter(|packed| packed.through >= row.compacted);
        let packed = packed.ok_or_else(|| unusable(UnpackError::Missing))?;
        if packed.through > at {
            return Ok(None);
        }
        let state = packed.state(&row.id, key).map_err(unusable)?;
        // A checkpoint cannot be masked, so a masked read folds the events instead.
        Ok(if state.is_sensitive && self.opener.is_masked() { None } else { Some(state) })
    }

    /// Folds the log through the event `at`.
    pub async fn fold(&mut self, at: Sequence, mut visit: Visit<'_>) -> Result<State> {
        let mut state = self.checkpoint(at).await?;
        let from = match &state {
            Some(state) if visit.is_none() => state.sequence.next(),
            _ => Sequence(0),
        };
        self.seek(from, at);
        while let Some(record) = self.next_opened().await? {
            let event = record.decode()?;
            if let Some(visit) = &mut visit {
                visit(&event);
            }
            match &mut state {
                Some(state) if event.sequence <= state.sequence => {}
                Some(state) => state.apply(&event)?,
                None => state = Some(State::new(self.row.id.clone(), self.row.flow.clone(), &event)?),
            }
        }
        Ok(state.expect("every log has sequence 0"))
    }

    /// The log through `at` as it is stored, with its chunks.
    pub async fn copy(mut self, at: Sequence) -> Result<(Vec<Record>, Vec<Chunk>)> {
        let mut records = Vec::new();
        self.seek(Sequence(0), at).opener.keep_chunks();
        while let Some(record) = self.next_stored().await? {
            self.opener.open(record.clone()).await?;
            records.push(record);
        }
        Ok((records, self.opener.into_chunks()))
    }

    /// Opens events until they fill a page.
    pub(super) async fn take_page(&mut self) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        let mut bytes = 0;
        while bytes <= PAGE_BYTES
            && let Some(record) = self.next_opened().await?
        {
            bytes += record.payload.len();
            records.push(record);
        }
        Ok(records)
    }
}
