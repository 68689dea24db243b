//! Reading a log back, wherever compaction has put it.
//!
//! Events move to the archive in one transaction, and the archive never changes. So a reader that
//! misses an event in the log finds it there, however the two race.

use loom_journal::{Event, ExecutionId, Record, Sequence, State, Unusable};
use loom_store::{Row, Store};

use crate::{Engine, Error, Result};

const PAGE: u64 = 4096;

/// Is shown each event of a fold.
pub type Visit<'a> = Option<&'a mut (dyn FnMut(&Event) + Send)>;

/// Some of the events `from..=through` of `id`, in order: at least one, if that range has any.
pub(crate) async fn page(
    store: &dyn Store,
    id: &ExecutionId,
    from: Sequence,
    through: Sequence,
) -> Result<Vec<Record>> {
    let count = (through.0 + 1).saturating_sub(from.0).min(PAGE) as usize;
    if count == 0 {
        return Ok(Vec::new());
    }
    let consecutive = |records: Vec<Record>| -> Vec<_> {
        let wanted = records.into_iter().skip_while(|record| record.sequence < from).zip(from.0..);
        wanted.take_while(|(record, at)| record.sequence.0 == *at).take(count).map(|it| it.0).collect()
    };
    let mut records = consecutive(store.events(id, from, count).await?);
    let unusable = |why| Error::Unreadable(format!("the archive of {id}, at event {from},"), why);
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
            Some(_) => loom_journal::Damaged { sequence: from, reason: "it is missing".into() }.into(),
        }),
    }
}

/// Shows `visit` the events `from..=through` of `id`, a page at a time.
pub(crate) async fn walk(
    store: &dyn Store,
    id: &ExecutionId,
    (mut from, through): (Sequence, Sequence),
    mut visit: impl FnMut(Vec<Record>) -> Result<()>,
) -> Result<()> {
    while from <= through {
        let records = page(store, id, from, through).await?;
        from.0 += records.len() as u64;
        visit(records)?;
    }
    Ok(())
}

/// The state that a fold through `at` can start from, if a compaction has left one.
async fn checkpoint(store: &dyn Store, row: &Row, at: Sequence) -> Result<Option<State>> {
    if row.compacted.0 == 0 || at < row.compacted {
        return Ok(None);
    }
    let unusable =
        |why| Error::Unreadable(format!("the checkpoint of {}, at event {},", row.id, row.compacted), why);
    let packed = store.checkpoint(&row.id).await?.filter(|packed| packed.through >= row.compacted);
    match packed.ok_or_else(|| unusable(Unusable::Missing))? {
        packed if packed.through > at => Ok(None),
        packed => packed.state(&row.id).map(Some).map_err(unusable),
    }
}

/// Folds a log through the event `at`.
pub(crate) async fn load(store: &dyn Store, row: &Row, at: Sequence, mut visit: Visit<'_>) -> Result<State> {
    let mut state = checkpoint(store, row, at).await?;
    let from = state.as_ref().filter(|_| visit.is_none()).map_or(Sequence(0), |state| state.sequence.next());
    let fold = |records: Vec<Record>| {
        for record in records {
            let event = record.decode()?;
            visit.iter_mut().for_each(|visit| visit(&event));
            match &mut state {
                Some(state) if event.sequence <= state.sequence => {}
                Some(state) => state.apply(&event)?,
                None => state = Some(State::new(row.id.clone(), row.flow.clone(), &event)?),
            }
        }
        Ok(())
    };
    walk(store, &row.id, (from, at), fold).await?;
    Ok(state.expect("every log has sequence 0"))
}

pub(crate) fn check_sequence(row: &Row, at: Option<Sequence>) -> Result<Sequence> {
    let beyond = || Error::NotFound(format!("{} has only events 0 to {}", row.id, row.tip));
    Some(at.unwrap_or(row.tip)).filter(|at| *at <= row.tip).ok_or_else(beyond)
}

impl Engine {
    /// The state of an execution, now or just after the event `at`.
    pub async fn state(&self, row: &Row, at: Option<Sequence>) -> Result<State> {
        self.fold(row, at, None).await
    }

    /// The same, showing `visit` every event on the way, archived or not.
    pub async fn fold(&self, row: &Row, at: Option<Sequence>, visit: Visit<'_>) -> Result<State> {
        load(self.store(), row, check_sequence(row, at)?, visit).await
    }

    /// Up to `limit` consecutive events from `from` on, archived or not. Empty only past the tip.
    pub async fn history(&self, row: &Row, from: Sequence, limit: u64) -> Result<Vec<Record>> {
        let Some(last) = from.0.saturating_add(limit).checked_sub(1) else { return Ok(Vec::new()) };
        page(self.store(), &row.id, from, row.tip.min(Sequence(last))).await
    }

    /// The events of `row` through `at`.
    pub(crate) async fn whole_history(&self, row: &Row, at: Sequence) -> Result<Vec<Record>> {
        let mut all = Vec::new();
        let add = |records| {
            all.extend(records);
            Ok(())
        };
        walk(self.store(), &row.id, (Sequence(0), at), add).await?;
        Ok(all)
    }
}
