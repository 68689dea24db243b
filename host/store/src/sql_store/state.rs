//! Implements [`StateStore`].

use async_trait::async_trait;

use super::backend::SqlStore;
use crate::{
    sql::{key_values, locks::Lock, notes},
    traits::{Result, StateStore, VersionedValue},
};

#[async_trait]
impl StateStore for SqlStore {
    async fn get_value(&self, key: &str) -> Result<VersionedValue> {
        let name = || format!("key {key}");
        let key = key.to_owned();
        self.read_shared(name, move |db| key_values::get(db, &key)).await
    }

    async fn list_values(&self, prefix: &str) -> Result<Vec<(String, VersionedValue)>> {
        let prefix = prefix.to_owned();
        self.read(move |db| key_values::list(db, &prefix)).await
    }

    async fn swap_value(&self, key: &str, new: VersionedValue) -> Result<bool> {
        let locks = || vec![Lock::key_value(key)];
        let key = key.to_owned();
        self.write(locks, move |db| key_values::swap(db, &key, &new)).await
    }

    async fn note_index(&self, scope: &str, terms: Vec<i64>, limit: usize) -> Result<(u64, Vec<Vec<u64>>)> {
        let scope = scope.to_owned();
        self.read(move |db| notes::index(db, &scope, &terms, limit)).await
    }

    async fn notes(&self, scope: &str, numbers: Vec<u64>) -> Result<Vec<String>> {
        let scope = scope.to_owned();
        self.read(move |db| notes::texts(db, &scope, &numbers)).await
    }

    async fn notes_of_subject(&self, subject: &str) -> Result<Vec<String>> {
        let subject = subject.to_owned();
        self.read(move |db| notes::of_subject(db, &subject)).await
    }
}
