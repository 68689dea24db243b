//! Implements [`Queries`].

use async_trait::async_trait;
use loom_journal::{ExecutionId, Millis};

use super::backend::SqlStore;
use crate::{
    sql::{lists, rows},
    traits::{ExecutionGroup, Filter, Queries, Result, Row},
};

#[async_trait]
impl Queries for SqlStore {
    async fn find(&self, id: &ExecutionId) -> Result<Option<Row>> {
        let id = id.clone();
        self.read_small(move |db| rows::find(db, &id)).await
    }

    async fn find_head(&self, id: &ExecutionId) -> Result<Option<Row>> {
        let id = id.clone();
        self.read_small(move |db| rows::find_head(db, &id)).await
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<Row>> {
        let filter = filter.clone();
        self.read(move |db| lists::list(db, &filter)).await
    }

    async fn list_by_id(&self, after: &str, before: &str, limit: usize) -> Result<Vec<Row>> {
        let after = after.to_owned();
        let before = before.to_owned();
        self.read(move |db| lists::list_by_id(db, &after, &before, limit)).await
    }

    async fn count_executions(&self, failed_since: Millis) -> Result<Vec<ExecutionGroup>> {
        self.read(move |db| lists::count_executions(db, failed_since)).await
    }
}
