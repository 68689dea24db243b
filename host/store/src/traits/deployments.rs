//! Deployments, and the WebAssembly modules that deployments and executions refer to.

use std::{ops::RangeInclusive, sync::Arc};

use async_trait::async_trait;
use loom_journal::{Fingerprint, Millis};

use super::fault::Result;

/// Stores deployments and modules.
#[async_trait]
pub trait DeploymentStore: Send + Sync {
    /// Adds a deployment, and makes every paused execution due. Returns false if the version is taken.
    async fn deploy(&self, deployment: Deployment) -> Result<bool>;

    /// Returns the latest deployment whose version is in this range.
    async fn deployment(&self, versions: RangeInclusive<u64>) -> Result<Option<Deployment>>;

    /// Stores a module. If the module is stored already, this records that it was wanted again at `now`,
    /// and replaces a damaged copy.
    async fn put_module(&self, fingerprint: &Fingerprint, bytes: Arc<[u8]>, now: Millis) -> Result<()>;

    /// Returns the bytes of a stored module.
    async fn module(&self, fingerprint: &Fingerprint) -> Result<Option<Vec<u8>>>;

    /// Removes the modules that no execution pins, and returns their fingerprints.
    async fn sweep_modules(&self, sweep: ModuleSweep) -> Result<Vec<Fingerprint>>;
}

/// One version of everything that is deployed.
#[derive(Clone, Debug, PartialEq)]
pub struct Deployment {
    /// The version, which counts from 1.
    pub version: u64,
    /// The engine's encoding of the catalog. It is empty if the stored bytes are not text.
    pub catalog: String,
}

/// The options of [`DeploymentStore::sweep_modules`].
#[derive(Clone, Debug)]
pub struct ModuleSweep {
    /// These modules stay even if no execution pins them.
    pub deployed: Vec<Fingerprint>,
    /// The version of the deployment that `deployed` was read from. If a later deployment exists, the
    /// sweep removes nothing.
    pub deployment: u64,
    /// A module that was put at or after this time stays, because something is about to use it.
    pub kept_before: Millis,
    /// If true, the sweep only reports which modules it would remove.
    pub dry_run: bool,
}
