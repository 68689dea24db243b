//! Implements [`NodeRegistry`].

use async_trait::async_trait;
use tokio::sync::broadcast;

use super::backend::{Backend, SqlStore};
use crate::{
    postgres::WriteRoute,
    sql::nodes::{self, Liveness},
    traits::{ActivityCursor, LeaseRenewal, Membership, NodeId, NodeRegistry, Result},
};

#[async_trait]
impl NodeRegistry for SqlStore {
    async fn register_node(&self) -> Result<Membership> {
        let id = self.new_node_id();
        match *self.liveness {
            Liveness::Locks(ref locks) => {
                Ok(Membership { id, lease: None, liveness_guard: locks.acquire(id)? })
            }
            Liveness::Leases(lease) => {
                self.write_via(|| WriteRoute::Leases, move |db| nodes::grant_lease(db, id, lease)).await?;
                Ok(Membership { id, lease: Some(lease), liveness_guard: Box::new(()) })
            }
        }
    }

    async fn renew_lease(&self, node: NodeId) -> Result<Option<LeaseRenewal>> {
        self.write_via(|| WriteRoute::Leases, move |db| nodes::renew_lease(db, node)).await
    }

    async fn release_lease(&self, node: NodeId) -> Result<()> {
        self.write_via(|| WriteRoute::Leases, move |db| nodes::release_lease(db, node)).await
    }

    fn broadcast(&self, line: String) {
        if let Backend::Postgres(postgres) = &self.backend {
            postgres.notifications.send(line);
        }
    }

    fn listen(&self) -> Option<broadcast::Receiver<String>> {
        match &self.backend {
            Backend::Sqlite { .. } => None,
            Backend::Postgres(postgres) => Some(postgres.notifications.subscribe()),
        }
    }

    async fn wait_for_activity(&self, cursor: ActivityCursor) -> ActivityCursor {
        match (&self.backend, &*self.liveness) {
            (Backend::Sqlite { database, .. }, Liveness::Locks(locks)) => {
                database.wait_for_activity(cursor, locks).await
            }
            _ => cursor,
        }
    }
}
