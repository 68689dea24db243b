//! Implements [`DeploymentStore`].

use std::{ops::RangeInclusive, sync::Arc};

use async_trait::async_trait;
use loom_journal::{Fingerprint, Millis};

use super::backend::SqlStore;
use crate::{
    sql::{
        deployments,
        locks::Lock,
        modules::{self, SplitModule},
    },
    traits::{Deployment, DeploymentStore, ModuleSweep, Result},
};

#[async_trait]
impl DeploymentStore for SqlStore {
    async fn deploy(&self, deployment: Deployment) -> Result<bool> {
        self.write_exclusively(move |db| deployments::deploy(db, &deployment)).await
    }

    async fn deployment(&self, versions: RangeInclusive<u64>) -> Result<Option<Deployment>> {
        let (from, to) = versions.into_inner();
        let name = || format!("deployment {from} {to}");
        self.read_shared(name, move |db| deployments::latest_between(db, from, to)).await
    }

    async fn put_module(&self, fingerprint: &Fingerprint, bytes: Arc<[u8]>, now: Millis) -> Result<()> {
        let locks = || vec![Lock::table("modules")];
        let fingerprint = fingerprint.clone();
        let module = Arc::new(SplitModule::new(bytes));
        let missing = self
            .read({
                let module = module.clone();
                move |db| module.missing_pieces(db)
            })
            .await?;
        self.write(locks, move |db| modules::put(db, &fingerprint, &module, &missing, now)).await
    }

    async fn module(&self, fingerprint: &Fingerprint) -> Result<Option<Vec<u8>>> {
        let fingerprint = fingerprint.clone();
        self.read(move |db| modules::get(db, &fingerprint)).await
    }

    async fn sweep_modules(&self, sweep: ModuleSweep) -> Result<Vec<Fingerprint>> {
        self.write_exclusively(move |db| modules::sweep(db, &sweep)).await
    }
}
