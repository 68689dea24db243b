//! Implements [`DataProtection`].

use std::{collections::HashSet, path::Path};

use async_trait::async_trait;
use loom_journal::{ExecutionId, Record};

use super::{
    backend::{Backend, SqlStore},
    tables::back_up_postgres,
};
use crate::{
    sql::{encryption_keys, locks::Lock, subjects},
    sqlite::backup,
    traits::{DataProtection, Result, Subject},
};

#[async_trait]
impl DataProtection for SqlStore {
    async fn subjects(&self, tag: Option<&str>) -> Result<Vec<Subject>> {
        let tag = tag.map(String::from);
        self.read_small(move |db| subjects::find(db, tag.as_deref())).await
    }

    async fn put_subject(&self, subject: Subject) -> Result<()> {
        let locks = vec![Lock::table("subjects"), Lock::subject(&subject.id)];
        self.write(|| locks, move |db| subjects::put(db, &subject)).await
    }

    async fn keyless_subjects(&self) -> Result<Vec<Subject>> {
        // A key is stored before its subject. So the subjects are read first, or a new subject could seem
        // keyless.
        let mut subjects = self.read(subjects::list_not_erased).await?;
        let ids = self.encryption_key_ids().await?;
        let ids: HashSet<&str> = ids.iter().map(String::as_str).collect();
        subjects.retain(|subject| !ids.contains(&*subject.id));
        Ok(subjects)
    }

    async fn shred(&self, id: &ExecutionId, tombstone: Record) -> Result<bool> {
        let id = id.clone();
        self.write_exclusively(move |db| subjects::shred(db, &id, &tombstone)).await
    }

    fn leaves_copies_of_keys(&self) -> bool {
        matches!(self.backend, Backend::Postgres(_))
    }

    async fn encryption_key(&self, id: &str) -> Result<Option<String>> {
        if let Backend::Sqlite { keys, .. } = &self.backend
            && let Some(key) = keys.try_read_inline(|db| encryption_keys::get(db, id))
        {
            return Ok(key);
        }
        let id = id.to_owned();
        self.read_keys(move |db| encryption_keys::get(db, &id)).await
    }

    async fn encryption_key_ids(&self) -> Result<Vec<String>> {
        self.read_keys(encryption_keys::ids).await
    }

    async fn swap_encryption_key(&self, id: &str, old: Option<&str>, new: &str) -> Result<bool> {
        let id = id.to_owned();
        let old = old.map(String::from);
        let new = new.to_owned();
        self.write_keys(move |db| encryption_keys::swap(db, &id, old.as_deref(), &new)).await
    }

    async fn backup_keys(&self, path: &Path) -> Result<()> {
        let path = path.to_owned();
        match &self.backend {
            Backend::Sqlite { keys, .. } => keys.read(move |db| backup::copy(db, &path)).await,
            Backend::Postgres(_) if self.encryption_key_ids().await?.is_empty() => Ok(()),
            Backend::Postgres(postgres) => {
                back_up_postgres(postgres, encryption_keys::SCHEMA.into(), path).await
            }
        }
    }
}
