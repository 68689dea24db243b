//! Implements [`EventLog`].

use std::sync::Arc;

use async_trait::async_trait;
use loom_journal::{ChunkAddress, ExecutionId, Millis, Packed, Record, Sequence};

use super::backend::SqlStore;
use crate::{
    sql::{append::Append, chunks, create::Create, db::Db, events},
    traits::{AppendOutcome, Commit, EventLog, NewExecution, Queries, Result},
};

/// Reading this many events takes less time than handing the work to another thread.
const FEW_EVENTS: usize = 32;

#[async_trait]
impl EventLog for SqlStore {
    async fn create(&self, execution: Arc<NewExecution>) -> Result<bool> {
        self.write_batched(Create { new: execution, time: self.liveness.time_source() }).await
    }

    async fn append(&self, commit: Arc<Commit>) -> Result<AppendOutcome> {
        let time = self.liveness.time_source();
        let outcome = self.write_batched(Append { commit: commit.clone(), time }).await?;
        // If the row has vanished, its id may have been damaged while it had an owner. A search for due
        // work would never notice such a row.
        if outcome == AppendOutcome::Fenced
            && commit.creates.is_none()
            && matches!(self.find(&commit.id).await, Ok(None))
        {
            self.set_damaged_rows_aside(Millis::MAX).await;
        }
        Ok(outcome)
    }

    async fn events(&self, id: &ExecutionId, from: Sequence, limit: usize) -> Result<Vec<Record>> {
        let id = id.clone();
        let work = move |db: &dyn Db| events::read(db, &id, from, limit);
        if limit <= FEW_EVENTS { self.read_small(work).await } else { self.read(work).await }
    }

    async fn checkpoint(&self, id: &ExecutionId) -> Result<Option<Packed>> {
        let id = id.clone();
        self.read(move |db| events::checkpoint(db, &id)).await
    }

    async fn segment(&self, id: &ExecutionId, at: Sequence) -> Result<Option<Packed>> {
        let id = id.clone();
        self.read(move |db| events::segment(db, &id, at)).await
    }

    async fn chunks(&self, addresses: Vec<ChunkAddress>) -> Result<Vec<Option<Vec<u8>>>> {
        self.read(move |db| chunks::read(db, &addresses)).await
    }
}
