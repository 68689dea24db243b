//! Reading deployments from the store, and keeping the latest one in memory.

use std::sync::Arc;

use futures_util::future::try_join;
use loom_store::{Deployment, Fault};
use parking_lot::RwLock;

use super::Catalog;
use crate::{guest::Modules, storage::Storage};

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

    /// Reads the latest deployment, whichever node made it. Returns true if the current catalog has changed.
    pub(crate) async fn refresh(&self, modules: &Modules) -> Result<bool, Fault> {
        let known = self.current();
        let read_tenants = async |is_wanted: bool| {
            if is_wanted { known.created_tenants.refresh(self.storage.store()).await } else { Ok(()) }
        };
        // Every start comes through here, so the two reads overlap.
        let (newer, ()) = try_join(self.read_newer(), read_tenants(known.may_have_created_tenants)).await?;
        read_tenants(newer.as_ref().is_some_and(|newer| newer.may_have_created_tenants)).await?;
        let Some(mut catalog) = newer else { return Ok(false) };
        catalog.created_tenants = known.created_tenants.clone();
        let mut current = self.current.write();
        let is_newer = catalog.version > current.version;
        if is_newer {
            // This happens under the lock, so that two refreshes cannot leave `modules` with the older limits.
            modules.set_limits(catalog.limits);
            *current = Arc::new(catalog);
        }
        Ok(is_newer)
    }

    /// Reads the latest deployment, if it is newer than the current one. If it is damaged, this returns the
    /// last readable deployment as a substitute.
    async fn read_newer(&self) -> Result<Option<Catalog>, Fault> {
        let newer_versions = self.current().version + 1..=u64::MAX;
        let Some(Deployment { version, catalog }) = self.storage.store().deployment(newer_versions).await?
        else {
            return Ok(None);
        };
        let error = match Catalog::parse(version, &catalog) {
            Ok(catalog) => return Ok(Some(catalog)),
            Err(error) => error,
        };
        let earlier = self.last_readable(version.saturating_sub(1)).await?;
        let catalog = earlier.unwrap_or_default().substitute_for_damaged(version, &error.to_string());
        if let Some(report) = catalog.damage_report() {
            tracing::error!("{report}");
        }
        Ok(Some(catalog))
    }

    /// The latest undamaged deployment whose version is at most `last`.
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

    /// True if the stored deployment `version` is not damaged. Version 0, which means that nothing has been
    /// deployed, counts as readable.
    pub(crate) async fn is_readable(&self, version: u64) -> Result<bool, Fault> {
        let readable = self.last_readable(version).await?;
        Ok(readable.map_or(0, |catalog| catalog.version) == version)
    }
}
