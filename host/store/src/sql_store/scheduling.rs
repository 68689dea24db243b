//! Implements [`Scheduling`].

use async_trait::async_trait;
use loom_journal::{ExecutionId, Millis, Usage};

use super::backend::SqlStore;
use crate::{
    postgres::WriteRoute,
    sql::{
        accounts, damage,
        scheduling::{self, DueQuery},
    },
    traits::{Claim, ClaimLimits, ClaimingNode, DueWork, NodeId, Result, Scheduling},
};

impl SqlStore {
    async fn claim_if_due_by(
        &self,
        id: &ExecutionId,
        node: &ClaimingNode,
        time: Option<Millis>,
    ) -> Result<Option<Claim>> {
        let liveness = self.liveness.clone();
        let id = id.clone();
        let node = node.clone();
        self.write_via(|| WriteRoute::Claims, move |db| scheduling::claim(db, &liveness, &id, &node, time))
            .await
    }
}

#[async_trait]
impl Scheduling for SqlStore {
    async fn find_due(
        &self,
        node: &ClaimingNode,
        root: Option<&ExecutionId>,
        now: Millis,
        limits: &ClaimLimits,
    ) -> Result<DueWork> {
        let liveness = self.liveness.clone();
        let query = DueQuery { node: node.clone(), root: root.cloned(), now, limits: limits.clone() };
        let search = self.read(move |db| scheduling::find_due(db, &liveness, &query)).await?;
        if search.has_skipped_damage {
            self.set_damaged_rows_aside(now).await;
        }
        Ok(search.work)
    }

    async fn find_owned_due(&self, node: NodeId, now: Millis) -> Result<Vec<ExecutionId>> {
        self.read(move |db| scheduling::find_owned_due(db, node, now)).await
    }

    async fn claim(&self, id: &ExecutionId, node: &ClaimingNode, now: Millis) -> Result<Option<Claim>> {
        self.claim_if_due_by(id, node, Some(now)).await
    }

    async fn claim_even_if_idle(&self, id: &ExecutionId, node: &ClaimingNode) -> Result<Option<Claim>> {
        self.claim_if_due_by(id, node, None).await
    }

    async fn set_aside(&self, id: &ExecutionId, node: NodeId, now: Millis, why: &str) -> Result<()> {
        let liveness = self.liveness.clone();
        let id = id.clone();
        let why = why.to_owned();
        self.write_exclusively(move |db| damage::set_aside(db, &liveness, &id, node, now, &why)).await
    }

    async fn spent(&self, names: Vec<String>) -> Result<Vec<Usage>> {
        self.read_small(move |db| names.iter().map(|name| accounts::spent(db, name)).collect()).await
    }
}
