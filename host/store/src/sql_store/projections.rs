//! Implements [`Projections`].

use std::sync::Arc;

use async_trait::async_trait;
use loom_journal::ExecutionId;

use super::backend::SqlStore;
use crate::{
    sql::projections::{builds, lock, marks, rows, search},
    traits::{
        ChainKey, Folded, FoundRow, Groups, MarkedChains, ProjectionDefinition, ProjectionId, Projections,
        Result, RowFilter, RowPage, StoredProjection, WantedTotals,
    },
};

#[async_trait]
impl Projections for SqlStore {
    async fn projections(&self) -> Result<Vec<StoredProjection>> {
        self.read_small(builds::list).await
    }

    async fn define_projections(&self, version: u64, wanted: Arc<[ProjectionDefinition]>) -> Result<()> {
        self.write_exclusively(move |db| builds::define(db, version, &wanted)).await
    }

    async fn drop_projection(&self, id: ProjectionId) -> Result<()> {
        self.write_exclusively(move |db| builds::drop_projection(db, id)).await
    }

    async fn sweep_projection(&self, id: ProjectionId) -> Result<()> {
        self.write(|| vec![lock(id)], move |db| builds::sweep(db, id)).await
    }

    async fn scan_for_projection(&self, id: ProjectionId) -> Result<()> {
        self.write(|| vec![lock(id)], move |db| builds::scan(db, id)).await
    }

    async fn marked_chains(&self, id: ProjectionId, from: ChainKey) -> Result<Option<MarkedChains>> {
        self.read(move |db| marks::read(db, id, from)).await
    }

    async fn is_folded(&self, id: &ExecutionId) -> Result<bool> {
        let id = id.clone();
        self.read_small(move |db| marks::is_folded(db, &id)).await
    }

    async fn save_folded(&self, folded: Arc<Folded>) -> Result<bool> {
        let lock = lock(folded.projection);
        self.write(|| vec![lock], move |db| rows::save(db, &folded)).await
    }

    async fn projected_rows(&self, filter: Arc<RowFilter>, page: RowPage) -> Result<Option<Vec<FoundRow>>> {
        self.read(move |db| search::rows(db, &filter, &page)).await
    }

    async fn projected_totals(&self, filter: Arc<RowFilter>, wanted: WantedTotals) -> Result<Option<Groups>> {
        self.read(move |db| search::totals(db, &filter, &wanted)).await
    }
}
