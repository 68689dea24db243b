//! Implements [`Requests`].

use std::sync::Arc;

use async_trait::async_trait;
use loom_journal::{ExecutionId, Millis};

use super::backend::SqlStore;
use crate::{
    sql::{locks::Lock, requests},
    traits::{BegunRequest, Posting, Requests, Result, Row},
};

#[async_trait]
impl Requests for SqlStore {
    async fn find_request(&self, id: &ExecutionId, request: &str) -> Result<Option<BegunRequest>> {
        let id = id.clone();
        let request = request.to_owned();
        self.read_small(move |db| requests::find(db, &id, &request)).await
    }

    async fn decide_posted(
        &self,
        id: &ExecutionId,
        posting: Posting,
        verdict: &str,
    ) -> Result<Option<String>> {
        let locks = || vec![Lock::family(id)];
        let id = id.clone();
        let verdict = verdict.to_owned();
        self.write(locks, move |db| requests::decide(db, &id, posting, &verdict)).await
    }

    async fn posted_verdict(&self, id: &ExecutionId, posting: Posting) -> Result<Option<String>> {
        let id = id.clone();
        self.read_small(move |db| requests::verdict(db, &id, posting)).await
    }

    async fn withdraw_posted(&self, id: &ExecutionId, posting: Posting) -> Result<Option<String>> {
        let locks = || vec![Lock::family(id)];
        let id = id.clone();
        self.write(locks, move |db| requests::withdraw(db, &id, posting)).await
    }

    async fn call_path(&self, from: &ExecutionId, to: &ExecutionId) -> Result<Option<Vec<ExecutionId>>> {
        let from = from.clone();
        let to = to.clone();
        self.read_small(move |db| requests::call_path(db, &from, &to)).await
    }

    async fn due_for_pruning(&self, now: Millis, limit: usize) -> Result<Vec<Row>> {
        self.read(move |db| requests::due_for_pruning(db, now, limit)).await
    }

    async fn forget_requests(
        &self,
        id: &ExecutionId,
        requests: Arc<[Arc<str>]>,
        prune_at: Option<Millis>,
    ) -> Result<()> {
        let locks = || vec![Lock::family(id)];
        let id = id.clone();
        self.write(locks, move |db| requests::forget(db, &id, &requests, prune_at)).await
    }
}
