//! Reading a log back, wherever compaction has put it and however its values are stored.
//!
//! Events move to the archive in one transaction, and the archive never changes. So a reader that
//! misses an event in the log finds it there, however the two race.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use loom_journal::{Address, Chunk, Damaged, Event, Key, Record, Reference, Sequence, State, Unusable};
use loom_store::{PAGE_BYTES, Row, Store};

use crate::{Engine, Error, Result, host::Host};

const PAGE: u64 = 4096;

/// Is shown each event of a fold.
pub type Visit<'a> = Option<&'a mut (dyn FnMut(&Event) + Send)>;

/// How much of a log's values a reader gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sight {
    /// All of them, or an error if they are erased.
    Exact,
    /// All that have not been erased.
    Revealed,
    /// Those, less the sensitive fields.
    Masked,
    /// None that is sealed. It needs no key.
    Shape,
}

/// Turns stored events into plain ones.
pub(crate) struct Opener<'a> {
    store: Option<&'a dyn Store>,
    pub(crate) key: Option<Arc<Key>>,
    is_masked: bool,
    /// Whether it is known that the log has no subject.
    is_plain: bool,
    /// With no store, where chunks are read from.
    supplied: BTreeMap<Address, Vec<u8>>,
    /// If it is set, every chunk that has been read.
    used: Option<BTreeMap<Address, Vec<u8>>>,
}

impl Opener<'_> {
    /// For the events of an export.
    pub(crate) fn detached(key: Option<Arc<Key>>, chunks: Vec<Chunk>) -> Self {
        let supplied = chunks.into_iter().map(|chunk| (chunk.address, chunk.bytes)).collect();
        Self { store: None, key, is_masked: false, is_plain: false, supplied, used: Some(BTreeMap::new()) }
    }

    pub(crate) async fn open(&mut self, mut record: Record) -> Result<Record> {
        if self.is_plain && record.is_sealed() {
            return Err(Damaged {
                sequence: record.sequence,
                reason: "it is sealed, and its row has no key".into(),
            }
            .into());
        }
        record.unseal(self.key.as_deref())?;
        let mut reference = Reference::of(&record.payload);
        while let Some(level) = &mut reference {
            let chunks = match self.store {
                Some(store) => store.chunks(level.addresses.clone()).await?,
                None => level.addresses.iter().map(|address| self.supplied.get(address).cloned()).collect(),
            };
            if let Some(used) = &mut self.used {
                used.extend(
                    level.addresses.iter().zip(&chunks).filter_map(|(at, bytes)| Some((*at, bytes.clone()?))),
                );
            }
            let resolved = level.resolve(chunks, self.key.as_deref());
            if let Some(payload) = resolved.map_err(|reason| Damaged { sequence: record.sequence, reason })? {
                (record.payload, reference) = (payload, None);
            }
        }
        if self.is_masked {
            record.mask()?;
        }
        Ok(record)
    }

    /// The chunks that have been read, and so checked.
    pub(crate) fn into_chunks(self) -> Vec<Chunk> {
        self.used.into_iter().flatten().map(|(address, bytes)| Chunk { address, bytes }).collect()
    }
}

/// A place in a log.
pub(crate) struct Reader<'a> {
    store: &'a dyn Store,
    row: &'a Row,
    pub(crate) opener: Opener<'a>,
    /// What has yet to be read from the store.
    unread: (Sequence, Sequence),
    buffer: VecDeque<Record>,
}

impl Host {
    /// One that is at the start, and goes to the tip.
    pub(crate) async fn reader<'a>(&'a self, row: &'a Row, sight: Sight) -> Result<Reader<'a>> {
        let key = match sight {
            Sight::Shape => None,
            Sight::Exact => self.key_of(row).await?,
            _ => self
                .key_of(row)
                .await
                .or_else(|error| if let Error::Erased(_) = error { Ok(None) } else { Err(error) })?,
        };
        let (store, is_masked) = (&*self.store, sight == Sight::Masked);
        let opener = Opener {
            store: Some(store),
            key,
            is_masked,
            is_plain: row.seal.is_none(),
            supplied: BTreeMap::new(),
            used: None,
        };
        Ok(Reader { store, row, opener, unread: (Sequence(0), row.tip), buffer: VecDeque::new() })
    }
}

impl<'a> Reader<'a> {
    /// Has it read the events `from..=through` next.
    pub(crate) fn seek(&mut self, from: Sequence, through: Sequence) -> &mut Self {
        (self.unread, self.buffer) = ((from, through), VecDeque::new());
        self
    }

    /// The next event, as it is stored.
    pub(crate) async fn stored(&mut self) -> Result<Option<Record>> {
        if self.buffer.is_empty() && self.unread.0 <= self.unread.1 {
            self.buffer = self.page().await?;
            self.unread.0.0 += self.buffer.len() as u64;
        }
        Ok(self.buffer.pop_front())
    }

    /// The next event, opened.
    pub(crate) async fn next(&mut self) -> Result<Option<Record>> {
        let Some(record) = self.stored().await? else { return Ok(None) };
        self.opener.open(record).await.map(Some)
    }

    async fn page(&self) -> Result<VecDeque<Record>> {
        let (store, id, (from, through)) = (self.store, &self.row.id, self.unread);
        let count = (through.0 + 1 - from.0).min(PAGE) as usize;
        let consecutive = |records: Vec<Record>| -> VecDeque<_> {
            let wanted = records.into_iter().skip_while(|record| record.sequence < from).zip(from.0..);
            wanted.take_while(|(record, at)| record.sequence.0 == *at).take(count).map(|it| it.0).collect()
        };
        let mut records = consecutive(store.events(id, from, count).await?);
        let unusable = |why| Error::Archive(id.clone(), from, why);
        if records.is_empty()
            && let Some(segment) = store.segment(id, from).await?
        {
            records = consecutive(segment.records(id).map_err(unusable)?);
        }
        match records.is_empty() {
            false => Ok(records),
            true => Err(match store.find(id).await? {
                None => Error::no_execution(&id.0),
                Some(row) if from <= row.compacted && from.0 > 0 => unusable(Unusable::Missing),
                Some(_) => Damaged { sequence: from, reason: "it is missing".into() }.into(),
            }),
        }
    }

    /// The state that a fold through `at` can start from, if a compaction has left one.
    pub(crate) async fn checkpoint(&self, at: Sequence) -> Result<Option<State>> {
        let (row, key) = (self.row, self.opener.key.as_deref());
        if row.compacted.0 == 0 || at < row.compacted || (row.seal.is_some() && key.is_none()) {
            return Ok(None);
        }
        let unusable = |why| Error::Checkpoint(row.id.clone(), row.compacted, why);
        let packed = self.store.checkpoint(&row.id).await?.filter(|packed| packed.through >= row.compacted);
        let state = match packed.ok_or_else(|| unusable(Unusable::Missing))? {
            packed if packed.through > at => return Ok(None),
            packed => packed.state(&row.id, key).map_err(unusable)?,
        };
        Ok(Some(state).filter(|state| !(state.is_sensitive && self.opener.is_masked)))
    }

    /// Folds the log through the event `at`.
    pub(crate) async fn fold(&mut self, at: Sequence, mut visit: Visit<'_>) -> Result<State> {
        let mut state = self.checkpoint(at).await?;
        self.seek(
            state.as_ref().filter(|_| visit.is_none()).map_or(Sequence(0), |state| state.sequence.next()),
            at,
        );
        while let Some(record) = self.next().await? {
            let event = record.decode()?;
            visit.iter_mut().for_each(|visit| visit(&event));
            match &mut state {
                Some(state) if event.sequence <= state.sequence => {}
                Some(state) => state.apply(&event)?,
                None => state = Some(State::new(self.row.id.clone(), self.row.flow.clone(), &event)?),
            }
        }
        Ok(state.expect("every log has sequence 0"))
    }

    /// The log through `at` as it is stored, with its chunks.
    pub(crate) async fn copy(mut self, at: Sequence) -> Result<(Vec<Record>, Vec<Chunk>)> {
        let mut records = Vec::new();
        self.seek(Sequence(0), at).opener.used = Some(BTreeMap::new());
        while let Some(record) = self.stored().await? {
            self.opener.open(record.clone()).await?;
            records.push(record);
        }
        Ok((records, self.opener.into_chunks()))
    }

    async fn take_page(&mut self) -> Result<Vec<Record>> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        while bytes <= PAGE_BYTES
            && let Some(record) = self.next().await?
        {
            bytes += record.payload.len();
            records.push(record);
        }
        Ok(records)
    }
}

pub(crate) fn check_sequence(row: &Row, at: Option<Sequence>) -> Result<Sequence> {
    let beyond = || Error::NotFound(format!("{} has only events 0 to {}", row.id, row.tip));
    Some(at.unwrap_or(row.tip)).filter(|at| *at <= row.tip).ok_or_else(beyond)
}

impl Engine {
    /// The exact state of an execution, now or just after the event `at`.
    pub async fn state(&self, row: &Row, at: Option<Sequence>) -> Result<State> {
        self.fold(row, at, Sight::Exact, None).await
    }

    /// As much of that as `sight` gets, showing `visit` every event on the way, archived or not.
    pub async fn fold(
        &self,
        row: &Row,
        at: Option<Sequence>,
        sight: Sight,
        visit: Visit<'_>,
    ) -> Result<State> {
        self.host.reader(row, sight).await?.fold(check_sequence(row, at)?, visit).await
    }

    /// The state after sequence 0, less whatever is sealed.
    pub async fn outline(&self, row: &Row) -> Result<State> {
        self.fold(row, Some(Sequence(0)), Sight::Shape, None).await
    }

    /// Up to `limit` consecutive events from `from` on, archived or not. Empty only past the tip.
    pub async fn history(&self, row: &Row, from: Sequence, limit: u64, sight: Sight) -> Result<Vec<Record>> {
        let Some(last) = from.0.saturating_add(limit.min(PAGE)).checked_sub(1) else { return Ok(Vec::new()) };
        self.host.reader(row, sight).await?.seek(from, row.tip.min(Sequence(last))).take_page().await
    }

    /// The events of one type among the next few thousand from `from` on, and where to go on from.
    /// No other is opened, which may be far larger.
    pub async fn events_of_type(
        &self,
        row: &Row,
        (from, event_type): (Sequence, &str),
        sight: Sight,
    ) -> Result<(Vec<Record>, Sequence)> {
        let (mut reader, mut records, mut next, mut bytes) =
            (self.host.reader(row, sight).await?, Vec::new(), from, 0);
        reader.seek(from, row.tip.min(Sequence(from.0.saturating_add(PAGE))));
        while bytes <= PAGE_BYTES
            && let Some(record) = reader.stored().await?
        {
            next = record.sequence.next();
            if record.event_type == event_type {
                records.push(reader.opener.open(record).await?);
                bytes += records[records.len() - 1].payload.len();
            }
        }
        Ok((records, next))
    }

    /// Like [`history`](Self::history), but passing over those that are only in the archive.
    pub async fn events_in_place(
        &self,
        row: &Row,
        from: Sequence,
        limit: u64,
        sight: Sight,
    ) -> Result<Vec<Record>> {
        let mut reader = self.host.reader(row, sight).await?;
        let records =
            self.store().events(&row.id, from.min(row.tip.next()), limit.min(PAGE) as usize).await?;
        reader
            .seek(row.tip.next(), row.tip)
            .buffer
            .extend(records.into_iter().filter(|it| it.sequence <= row.tip));
        reader.take_page().await
    }
}
