//! Reading deployments from the store, and holding the latest one in memory.

use std::sync::Arc;

use loom_store::{Deployment, Fault};
use parking_lot::RwLock;

use super::Catalog;
use crate::storage::Storage;

pub(crate) struct Deployments {
    storage: Arc<Storage>,
    current: RwLock<Arc<Catalog>>,
}

impl Deployments {
    pub(crate) fn new(storage: Arc<Storage>) -> Self {
        Self { storage, current: RwLock::default() }
    }

    /// The latest deployment that this node has read.
    pub(crate) fn current(&self) -> Arc<Catalog> {
        self.current.read().clone()
    }

    /// Reads the latest deployment, whoever made it. Returns true if that has replaced the current one.
    pub(crate) async fn refresh(&self) -> Result<bool, Fault> {
        let Some(catalog) = self.read_newer().await? else { return Ok(false) };
        let mut current = self.current.write();
        let is_newer = catalog.version > current.version;
        if is_newer {
            *current = Arc::new(catalog);
        }
        Ok(is_newer)
    }

    /// The latest deployment, if it is newer than the current one. If it is damaged, an earlier one stands in.
    async fn read_newer(&self) -> Result<Option<Catalog>, Fault> {
        let newer = self.current().version + 1..=u64::MAX;
        let Some(Deployment { version, catalog }) = self.storage.store().deployment(newer).await? else {
            return Ok(None);
        };
        let error = match Catalog::parse(version, &catalog) {
            Ok(catalog) => return Ok(Some(catalog)),
            Err(error) => error,
        };
        let earlier = self.last_readable(version.saturating_sub(1)).await?;
        let catalog = earlier.unwrap_or_default().in_place_of(version, &error.to_string());
        if let Some(trouble) = catalog.trouble() {
            tracing::error!("{trouble}");
        }
        Ok(Some(catalog))
    }

    /// The latest deployment that is not damaged, up to the version `last`.
    pub(crate) async fn last_readable(&self, mut last: u64) -> Result<Option<Catalog>, Fault> {
        while last > 0
            && let Some(Deployment { version, catalog }) = self.storage.store().deployment(1..=last).await?
        {
            if let Ok(catalog) = Catalog::parse(version, &catalog) {
                return Ok(Some(catalog));
            }
            last = version - 1;
        }
        Ok(None)
    }

    /// True if the stored deployment `version` is not damaged. Before the first deployment, the version is 0.
    pub(crate) async fn is_readable(&self, version: u64) -> Result<bool, Fault> {
        Ok(self.last_readable(version).await?.map_or(0, |catalog| catalog.version) == version)
    }
}
