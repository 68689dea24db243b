//! Implements [`Tasks`].

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use futures_util::future::try_join_all;
use loom_journal::{ExecutionId, FrameNo, Millis};

use super::backend::SqlStore;
use crate::{
    postgres::WriteRoute,
    sql::{
        locks::Lock,
        queues,
        tasks::{self, HeldTask},
    },
    traits::{ClaimedTask, Result, Task, TaskBacklog, TaskClaim, TaskEnd, TaskHandle, Tasks},
};

impl SqlStore {
    /// Counts a claim against its tool's rate. This is a write of its own, because it needs the queue's lock.
    async fn count_claim(
        &self,
        HeldTask { claimed, rate_queue }: HeldTask,
        now: Millis,
    ) -> Result<ClaimedTask> {
        if let Some(queue) = rate_queue {
            let lock = queues::lock(&queue);
            let time = self.liveness.time_source();
            let key = claimed.task.handle.key;
            self.write(|| vec![lock], move |db| queues::note_claim(db, time, &queue, key, now)).await?;
        }
        Ok(claimed)
    }
}

#[async_trait]
impl Tasks for SqlStore {
    async fn claim_tasks(&self, claim: Arc<TaskClaim>) -> Result<Vec<ClaimedTask>> {
        let now = claim.now;
        let probe = claim.clone();
        let Some(first_turn) = self.read_small(move |db| tasks::first_turn(db, &probe)).await? else {
            return Ok(Vec::new());
        };
        let held =
            self.write_via(|| WriteRoute::Claims, move |db| tasks::claim(db, &claim, first_turn)).await?;
        try_join_all(held.into_iter().map(|held| self.count_claim(held, now))).await
    }

    async fn find_task(&self, handle: TaskHandle) -> Result<Option<Task>> {
        self.read_small(move |db| tasks::find(db, handle)).await
    }

    async fn extend_task(&self, task: &Task, until: Millis, progress: Option<String>) -> Result<bool> {
        let handle = task.handle;
        let until = until.min(task.times_out_at);
        let locks = || vec![Lock::family(&task.execution)];
        self.write(locks, move |db| tasks::extend(db, handle, until, progress.as_deref())).await
    }

    async fn excuse_task(&self, task: &Task, until: Millis) -> Result<()> {
        let handle = task.handle;
        self.write(|| vec![Lock::family(&task.execution)], move |db| tasks::excuse(db, handle, until)).await
    }

    async fn return_task(&self, task: &Task, turn: Millis) -> Result<()> {
        let handle = task.handle;
        self.write(|| vec![Lock::family(&task.execution)], move |db| tasks::put_back(db, handle, turn)).await
    }

    async fn end_task(&self, end: Arc<TaskEnd>) -> Result<bool> {
        let lock = Lock::family(&end.mail.to);
        self.write(|| vec![lock], move |db| tasks::end(db, &end)).await
    }

    async fn recall_task(&self, id: &ExecutionId, frame: FrameNo, interrupts: bool) -> Result<bool> {
        let locks = || vec![Lock::family(id)];
        let id = id.clone();
        self.write(locks, move |db| tasks::recall(db, &id, frame, interrupts)).await
    }

    async fn expired_tasks(&self, now: Millis, limit: usize) -> Result<Vec<Task>> {
        self.read(move |db| tasks::expired(db, now, limit)).await
    }

    async fn task_queues(&self) -> Result<BTreeSet<String>> {
        self.read(tasks::queues).await
    }

    async fn task_backlog(&self, queue: &str) -> Result<TaskBacklog> {
        let queue = queue.to_owned();
        self.read(move |db| tasks::backlog(db, &queue)).await
    }
}
