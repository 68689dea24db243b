//! Implements [`LogLifecycle`].

use std::sync::Arc;

use async_trait::async_trait;
use loom_journal::ExecutionId;

use super::backend::SqlStore;
use crate::{
    sql::{lifecycle, locks::Lock},
    traits::{BranchMove, Compaction, Deletion, ExecutionWithHistory, LogLifecycle, Result},
};

#[async_trait]
impl LogLifecycle for SqlStore {
    async fn create_with_history(&self, new: Arc<ExecutionWithHistory>) -> Result<bool> {
        self.write_exclusively(move |db| lifecycle::create_with_history(db, &new)).await
    }

    async fn compact(&self, compaction: Arc<Compaction>) -> Result<bool> {
        let lock = Lock::family(&compaction.row.id);
        self.write(|| vec![lock], move |db| lifecycle::compact(db, &compaction)).await
    }

    async fn delete(&self, deletion: Arc<Deletion>) -> Result<bool> {
        self.write_exclusively(move |db| lifecycle::delete(db, &deletion)).await
    }

    async fn set_legal_hold(&self, id: &ExecutionId, hold: Option<&str>) -> Result<bool> {
        let locks = || vec![Lock::family(id)];
        let id = id.clone();
        let hold = hold.map(String::from);
        self.write(locks, move |db| lifecycle::set_legal_hold(db, &id, hold.as_deref())).await
    }

    async fn branches(
        &self,
        name: Option<&str>,
        chain: Option<&ExecutionId>,
    ) -> Result<Vec<(String, ExecutionId)>> {
        let name = name.map(String::from);
        let chain = chain.cloned();
        self.read(move |db| lifecycle::branches(db, name.as_deref(), chain.as_ref())).await
    }

    async fn move_branch(&self, change: BranchMove) -> Result<bool> {
        self.write(|| vec![Lock::table("branches")], move |db| lifecycle::move_branch(db, &change)).await
    }
}
