//! Reading the events that a chain's row has yet to fold.

use std::sync::Arc;

use loom_engine::{
    Engine, Error, Result,
    catalog::Projection,
    history::{Opener, Redaction},
    storage::open_text,
};
use loom_journal::{DamagedEvent, ExecutionId, Json, Key, Millis, Record, Sequence, Status};
use loom_store::{ChainPosition, Fault, IndexValue, MarkedChain, PAGE_BYTES, Row};
use serde::Serialize;
use serde_json::value::RawValue;

/// The most events of one chain that a batch reads.
const MAX_EVENTS: u64 = 4096;

/// An event as a projection's code gets it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FoldedEvent {
    #[serde(rename = "type")]
    pub(super) event_type: String,
    payload: Box<RawValue>,
    pub(super) sequence: Sequence,
    timestamp: Millis,
    pub(super) execution_id: ExecutionId,
    flow: Arc<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Arc<str>>,
}

/// The row of one run, and the next events to fold into it.
pub(super) struct Unfolded {
    /// The generation that began the run.
    pub(super) run: u64,
    pub(super) state: Json,
    /// The row's indexed values, unless the row is new.
    pub(super) old_values: Option<Vec<IndexValue>>,
    pub(super) key: Option<Arc<Key>>,
    pub(super) events: Vec<FoldedEvent>,
    /// The first event that has not been read.
    pub(super) next: ChainPosition,
    /// The size of the state and the events.
    pub(super) bytes: usize,
    /// True if the chain has more events after these.
    pub(super) has_more: bool,
}

/// Reads the next events of `chain`, within one run. Returns `None` if the chain needs no row.
pub(super) async fn read(
    engine: &Engine,
    projection: &Projection,
    chain: &mut MarkedChain,
) -> Result<Option<Unfolded>> {
    if chain.head.fault.is_some() {
        // Unlike the store's list, this read fails if the row is damaged.
        engine.store().find(&chain.head.id).await?;
    }
    let head = &chain.head;
    let mut reader = engine.history().reader(head, Redaction::Masked).await?;
    let key = reader.opener.key().cloned();
    let is_erased = head.wrapped_key.is_some() && key.is_none();
    if is_erased || head.is_imported {
        return Ok(None);
    }
    let mut unfolded = Unfolded::new(projection, key.clone());
    if let Some(row) = chain.row.take() {
        let state = open_text(key.as_deref(), row.state).and_then(|text| Json::parse(&text).ok());
        unfolded.state = state.ok_or_else(|| damaged_row(&head.id))?;
        unfolded.bytes = unfolded.state.text().len();
        unfolded.run = row.run;
        unfolded.next = row.next;
        unfolded.old_values = Some(row.values);
    }
    let Some(records) = chain.events.take() else {
        // The future is boxed, so that this rare path adds nothing to the size of the usual one.
        return Box::pin(read_logs(engine, projection, head, unfolded)).await.map(Some);
    };
    for record in records {
        unfolded.add(projection, head, &mut reader.opener, record).await?;
    }
    unfolded.next.sequence = head.tip.next();
    Ok(Some(unfolded))
}

pub(super) fn damaged_row(id: &ExecutionId) -> Error {
    Fault::permanent(format!(
        "the projected row of {id} is damaged, and `loom projection rebuild` replaces it"
    ))
    .into()
}

/// Reads on from `unfolded.next`, through archives and successors.
async fn read_logs(
    engine: &Engine,
    projection: &Projection,
    head: &Row,
    mut unfolded: Unfolded,
) -> Result<Unfolded> {
    let mut log = first_stored_from(engine, head, unfolded.next.generation).await?;
    let mut budget = MAX_EVENTS;
    let mut has_read = false;
    loop {
        if log.id.generation() != unfolded.next.generation {
            unfolded.next = ChainPosition { generation: log.id.generation(), sequence: Sequence(0) };
        }
        let mut reader = engine.history().reader(&log, Redaction::Masked).await?;
        reader.seek(unfolded.next.sequence, log.tip.min(Sequence(unfolded.next.sequence.0 + budget)));
        while unfolded.bytes <= PAGE_BYTES || !has_read {
            let Some(record) = reader.next_stored().await? else { break };
            unfolded.next.sequence = record.sequence.next();
            unfolded.add(projection, &log, &mut reader.opener, record).await?;
            budget = budget.saturating_sub(1);
            has_read = true;
        }
        let is_head = log.id == head.id;
        let is_cut_short = unfolded.next.sequence <= log.tip;
        unfolded.has_more = !is_head || is_cut_short;
        if is_head || is_cut_short || budget == 0 {
            return Ok(unfolded);
        }

        let has_continued = log.listing.status == Status::Continued;
        log = first_stored_from(engine, head, log.id.generation() + 1).await?;
        // An entity goes on after a cancellation with the state that it had, and so does its row.
        if !has_continued && engine.history().outline(&log).await?.start.entity.is_none() {
            if has_read {
                return Ok(unfolded);
            }
            unfolded = Unfolded { run: log.id.generation(), ..Unfolded::new(projection, unfolded.key) };
        }
    }
}

/// The first execution from `generation` on that has not been pruned, in the chain of `head`.
async fn first_stored_from(engine: &Engine, head: &Row, generation: u64) -> Result<Row> {
    for generation in generation..head.id.generation() {
        match engine.history().locate(&format!("{}~{generation}", head.id.chain())).await {
            Err(Error::NotFound(_)) => {}
            found => return found,
        }
    }
    Ok(head.clone())
}

impl Unfolded {
    fn new(projection: &Projection, key: Option<Arc<Key>>) -> Self {
        Self {
            run: 0,
            state: projection.initial.clone(),
            old_values: None,
            key,
            events: Vec::new(),
            next: ChainPosition::default(),
            bytes: projection.initial.text().len(),
            has_more: false,
        }
    }

    /// Adds `record`, which is an event of `log`, if the projection folds its type.
    async fn add(
        &mut self,
        projection: &Projection,
        log: &Row,
        opener: &mut Opener<'_>,
        record: Record,
    ) -> Result<()> {
        if projection.events.binary_search_by(|listed| listed.as_str().cmp(&record.event_type)).is_err() {
            return Ok(());
        }
        let record = opener.open(record).await?;
        let id = record.meta()?.id;
        let Record { sequence, timestamp, event_type, payload, .. } = record;
        self.bytes += payload.len();
        let damaged = |error: serde_json::Error| DamagedEvent { sequence, reason: error.to_string() };
        self.events.push(FoldedEvent {
            event_type: event_type.into(),
            payload: RawValue::from_string(payload).map_err(damaged)?,
            sequence,
            timestamp,
            execution_id: log.id.clone(),
            flow: log.flow.clone(),
            id,
        });
        Ok(())
    }
}
