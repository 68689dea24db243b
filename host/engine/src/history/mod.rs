//! Finding executions, and reading their logs back.
//!
//! A read gives the same events wherever compaction has put them and however their values are stored.
//! Nothing here writes to the store or runs a guest.

mod opener;
mod reader;

use std::sync::Arc;

use loom_journal::{ExecutionId, Json, Record, Sequence, State, Status};
use loom_store::{PAGE_BYTES, Row, Store};
pub use opener::{Opener, Redaction};
use reader::PAGE;
pub use reader::{Reader, Visit};

use crate::{
    error::{Error, Result},
    storage::{Keys, Storage},
};

/// Read access to every execution in the store.
pub struct History {
    storage: Arc<Storage>,
    keys: Arc<Keys>,
}

/// Returns `at`, or the tip of the log if there is none. A sequence past the tip is an error.
pub fn check_sequence(row: &Row, at: Option<Sequence>) -> Result<Sequence> {
    match at {
        Some(at) if at > row.tip => {
            Err(Error::NotFound(format!("{} has only events 0 to {}", row.id, row.tip)))
        }
        Some(at) => Ok(at),
        None => Ok(row.tip),
    }
}

impl History {
    pub(crate) fn new(storage: Arc<Storage>, keys: Arc<Keys>) -> Self {
        Self { storage, keys }
    }

    fn store(&self) -> &dyn Store {
        self.storage.store()
    }

    /// The execution that `id` refers to, which is the latest of its chain unless `id` ends in a generation.
    /// `ID~0` is the first execution of a chain, and `NAME~` is the chain that the branch `NAME` names.
    pub async fn locate(&self, id: &str) -> Result<Row> {
        let found = match ExecutionId::from(id).split_generation() {
            (first, Some(0)) => self.store().find(&first.into()).await?,
            (_, Some(_)) => self.store().find(&id.into()).await?,
            _ if let Some(name) = id.strip_suffix('~') => {
                let chain = self.branch(name).await?.ok_or_else(|| Error::no_branch(name))?;
                self.store().find_head(&chain).await?
            }
            (_, None) => self.store().find_head(&id.into()).await?,
        };
        found.ok_or_else(|| Error::no_execution(id))
    }

    /// The latest execution of the chain that `id` belongs to.
    pub async fn head(&self, id: &str) -> Result<Row> {
        let row = self.locate(id).await?;
        Ok(self.store().find_head(&row.id).await?.unwrap_or(row))
    }

    /// The latest execution of the run that the execution `id` belongs to. It is the head of the chain, unless the
    /// chain's id has run anew since.
    pub async fn head_of_run(&self, id: &ExecutionId) -> Result<Row> {
        let head = self.head(&id.0).await?;
        if !self.has_run_anew(&head, id).await? {
            return Ok(head);
        }
        let mut row = self.locate(&id.with_generation()).await?;
        while row.listing.status == Status::Continued {
            row = self.locate(&row.id.successor().0).await?;
        }
        Ok(row)
    }

    /// The next execution of the chain after `row`, if there is one. This skips an entity's pruned executions.
    pub async fn successor_of(&self, row: &Row) -> Result<Option<ExecutionId>> {
        if !row.has_successor() {
            return Ok(None);
        }
        let next = row.id.successor();
        if self.store().find(&next).await?.is_some() {
            return Ok(Some(next));
        }
        let with_generation = |number: u64| ExecutionId(format!("{}~{number}", row.id.chain()).into());
        // The oldest executions are pruned first, so a binary search finds the end of the gap.
        let mut pruned = next.generation();
        let mut stored = self.head(&row.id.0).await?.id.generation();
        while pruned + 1 < stored {
            let middle = pruned.midpoint(stored);
            match self.store().find(&with_generation(middle)).await? {
                Some(_) => stored = middle,
                None => pruned = middle,
            }
        }
        Ok(Some(with_generation(stored)))
    }

    /// Refuses the execution `id` if its chain's id has run anew since. A command would reach the new run instead.
    pub async fn check_is_latest_run(&self, id: &ExecutionId) -> Result<()> {
        if self.has_run_anew(&self.head(&id.0).await?, id).await? {
            let earlier = id.with_generation();
            return Err(Error::Conflict(format!(
                "{earlier} has ended, and {} has run anew since",
                id.chain()
            )));
        }
        Ok(())
    }

    /// True if `head` belongs to a later run of its chain than the execution `id` does.
    async fn has_run_anew(&self, head: &Row, id: &ExecutionId) -> Result<bool> {
        Ok(head.id != *id
            && self.outline(head).await?.first_of_run().split_generation() > id.split_generation())
    }

    /// The state of the execution `id` after its first event.
    pub(crate) async fn first_state(&self, id: &ExecutionId) -> Result<State> {
        self.state(&self.locate(&id.with_generation()).await?, Some(Sequence(0))).await
    }

    /// The chain that a branch names. A tenant's branches begin with the tenant's name, as its ids do.
    pub async fn branch(&self, name: &str) -> Result<Option<ExecutionId>> {
        Ok(self.store().branches(Some(name), None).await?.pop().map(|(_, id)| id))
    }

    /// A reader that goes from the first event of `row` to its tip.
    pub async fn reader<'a>(&'a self, row: &'a Row, redaction: Redaction) -> Result<Reader<'a>> {
        let key = match redaction {
            Redaction::Shape => None,
            Redaction::Exact => self.keys.key_of(row).await?,
            Redaction::Revealed | Redaction::Masked => match self.keys.key_of(row).await {
                Err(Error::Erased(_)) => None,
                key => key?,
            },
        };
        Ok(Reader::new(self.store(), row, Opener::new(self.store(), row, key, redaction)))
    }

    /// The exact state of an execution, at its tip or just after the event `at`.
    pub async fn state(&self, row: &Row, at: Option<Sequence>) -> Result<State> {
        self.fold(row, at, Redaction::Exact, None).await
    }

    /// Like [`state`](Self::state), with a choice of redaction. `visit` is shown every event, archived or not.
    pub async fn fold(
        &self,
        row: &Row,
        at: Option<Sequence>,
        redaction: Redaction,
        visit: Visit<'_>,
    ) -> Result<State> {
        self.reader(row, redaction).await?.fold(check_sequence(row, at)?, visit).await
    }

    /// The state after the first event, without any sealed value.
    pub async fn outline(&self, row: &Row) -> Result<State> {
        self.fold(row, Some(Sequence(0)), Redaction::Shape, None).await
    }

    /// The input with which `state` has continued as new, if its successor is in the store.
    pub async fn successors_input(&self, state: &State, redaction: Redaction) -> Result<Option<Json>> {
        if state.status != Status::Continued {
            return Ok(None);
        }
        let Some(row) = self.store().find(&state.id.successor()).await? else { return Ok(None) };
        Ok(Some(self.fold(&row, Some(Sequence(0)), redaction, None).await?.start.input))
    }

    /// Up to `limit` consecutive events from `from` on, archived or not. The list is empty only past the tip.
    pub async fn events(
        &self,
        row: &Row,
        from: Sequence,
        limit: u64,
        redaction: Redaction,
    ) -> Result<Vec<Record>> {
        let Some(last) = from.0.saturating_add(limit.min(PAGE)).checked_sub(1) else { return Ok(Vec::new()) };
        self.reader(row, redaction).await?.seek(from, row.tip.min(Sequence(last))).take_page().await
    }

    /// Like [`events`](Self::events), but it skips the events that are only in the archive.
    pub async fn events_in_place(
        &self,
        row: &Row,
        from: Sequence,
        limit: u64,
        redaction: Redaction,
    ) -> Result<Vec<Record>> {
        let mut reader = self.reader(row, redaction).await?;
        let records =
            self.store().events(&row.id, from.min(row.tip.next()), limit.min(PAGE) as usize).await?;
        reader.supply(records.into_iter().filter(|record| record.sequence <= row.tip)).take_page().await
    }

    /// The events of one type among the next few thousand from `from` on, and the sequence to go on from.
    /// Events of other types are not opened, as they may be far larger.
    pub async fn events_of_type(
        &self,
        row: &Row,
        from: Sequence,
        event_type: &str,
        redaction: Redaction,
    ) -> Result<(Vec<Record>, Sequence)> {
        let mut reader = self.reader(row, redaction).await?;
        reader.seek(from, row.tip.min(Sequence(from.0.saturating_add(PAGE))));
        let mut records = Vec::new();
        let mut next = from;
        let mut bytes = 0;
        while bytes <= PAGE_BYTES
            && let Some(record) = reader.next_stored().await?
        {
            next = record.sequence.next();
            if record.event_type == event_type {
                let record = reader.opener.open(record).await?;
                bytes += record.payload.len();
                records.push(record);
            }
        }
        Ok((records, next))
    }
}
