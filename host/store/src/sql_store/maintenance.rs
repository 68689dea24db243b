//! Implements [`Maintenance`].

use std::path::Path;

use async_trait::async_trait;

use super::{
    backend::{Backend, SqlStore},
    tables::back_up_postgres,
};
use crate::{
    sql::{
        damage,
        formats::schema,
        key_values::{self, PROBE_KEY},
        locks::Lock,
    },
    traits::{Maintenance, Result, Row},
};

#[async_trait]
impl Maintenance for SqlStore {
    async fn probe_write(&self, bytes: usize) -> Result<()> {
        if let Backend::Sqlite { database, .. } = &self.backend {
            database.check_space()?;
        }
        // The text is random, because PostgreSQL would compress any other text.
        let filler: String =
            rand::random_iter().take(bytes).map(|byte: u8| char::from(b'0' + byte % 64)).collect();
        self.write(|| vec![Lock::key_value(PROBE_KEY)], move |db| key_values::probe(db, &filler)).await
    }

    async fn list_faulty(&self, limit: usize) -> Result<Vec<Row>> {
        self.read(move |db| damage::list_faulty(db, limit)).await
    }

    async fn backup(&self, path: &Path) -> Result<()> {
        match &self.backend {
            Backend::Sqlite { database, .. } => database.copy_to(path).await,
            Backend::Postgres(postgres) => back_up_postgres(postgres, schema(), path.into()).await,
        }
    }

    async fn shrink(&self) -> Result<u64> {
        match &self.backend {
            Backend::Sqlite { database, .. } => database.shrink().await,
            // PostgreSQL's own vacuum makes the space available to later rows.
            Backend::Postgres(_) => Ok(0),
        }
    }

    async fn trim_wal(&self) -> Result<bool> {
        match &self.backend {
            Backend::Sqlite { database, .. } => database.truncate_wal(false).await,
            Backend::Postgres(_) => Ok(true),
        }
    }
}
