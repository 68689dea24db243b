//! Implements [`NodeRegistry`].

use async_trait::async_trait;
use tokio::sync::broadcast;

use super::backend::{Backend, SqlStore};
use crate::{
    postgres::WriteRoute,
    sql::nodes::{self, Liveness},
    traits::{Mark, Node, NodeId, NodeRegistry, Renewal, Result},
};

#[async_trait]
impl NodeRegistry for SqlStore {
    async fn join(&self) -> Result<Node> {
        let id = self.new_node_id();
        match *self.liveness {
            Liveness::Locks(ref locks) => Ok(Node { id, lease: None, proof_of_life: locks.acquire(id)? }),
            Liveness::Leases(lease) => {
                self.write_via(|| WriteRoute::Leases, move |db| nodes::grant_lease(db, id, lease)).await?;
                Ok(Node { id, lease: Some(lease), proof_of_life: Box::new(()) })
            }
        }
    }

    async fn renew(&self, node: NodeId) -> Result<Option<Renewal>> {
        self.write_via(|| WriteRoute::Leases, move |db| nodes::renew(db, node)).await
    }

    async fn leave(&self, node: NodeId) -> Result<()> {
        self.write_via(|| WriteRoute::Leases, move |db| nodes::leave(db, node)).await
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

    async fn changed(&self, cursor: Mark) -> Mark {
        match (&self.backend, &*self.liveness) {
            (Backend::Sqlite { database, .. }, Liveness::Locks(locks)) => {
                database.changed(cursor, locks).await
            }
            _ => cursor,
        }
    }
}
