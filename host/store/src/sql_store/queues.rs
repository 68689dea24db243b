//! Implements [`Queues`].

use std::sync::Arc;

use async_trait::async_trait;
use loom_journal::{ExecutionId, Millis};

use super::backend::SqlStore;
use crate::{
    sql::queues::{self, reports, upkeep},
    traits::{QueueRules, QueueSize, QueueWait, Queues, Result, Ticket, WaitScope},
};

#[async_trait]
impl Queues for SqlStore {
    async fn advance_queue(&self, rules: Arc<QueueRules>, now: Millis) -> Result<()> {
        let lock = queues::lock(&rules.queue);
        let liveness = self.liveness.clone();
        self.write(|| vec![lock], move |db| upkeep::advance(db, &liveness, &rules, now)).await
    }

    async fn called_tickets(&self, id: &ExecutionId) -> Result<Vec<Ticket>> {
        let id = id.clone();
        self.read_small(move |db| reports::called(db, &id)).await
    }

    async fn queue_waits(&self, scope: WaitScope, now: Millis, limit: usize) -> Result<Vec<QueueWait>> {
        let liveness = self.liveness.clone();
        self.read(move |db| reports::waits(db, &liveness, &scope, now, limit)).await
    }

    async fn queue_sizes(&self, now: Millis) -> Result<Vec<QueueSize>> {
        self.read(move |db| reports::sizes(db, now)).await
    }
}
