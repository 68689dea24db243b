//! Changes to what is deployed: releases and pauses.

use std::sync::Arc;

use loom_store::Deployment;

use crate::{
    Engine, Error, Release, Result,
    catalog::{Catalog, Pauses},
    error::suggest,
};

/// What to pause or unpause.
#[derive(Clone, Debug)]
pub enum Scope {
    /// Everything.
    All,
    /// A flow's executions.
    Flow(String),
    /// A tool's attempts.
    Tool(String),
}

impl Engine {
    /// Adds a release's flows and tools to those deployed, replacing any of the same name, and
    /// returns the deployment's version.
    pub async fn deploy(&self, release: &Release) -> Result<u64> {
        let catalog = self.host.refresh_catalog().await?;
        if let Some(name) = release.flows().find(|name| is_shadowed(&catalog, release, name)) {
            return Err(Error::Conflict(format!(
                "the flow `{name}` was deployed from a manifest, and a bare file would take away its tools; \
                 deploy the manifest instead"
            )));
        }
        self.merge(release).await
    }

    pub(crate) async fn merge(&self, release: &Release) -> Result<u64> {
        for (module, bytes) in release.modules.values() {
            self.host.keep_module(module, bytes).await;
        }
        let add = |catalog: &mut Catalog| {
            let mut flows = release.catalog.flows.clone();
            flows.retain(|name, _| !is_shadowed(catalog, release, name));
            catalog.flows.extend(flows);
            let mut tools = release.catalog.tools.clone();
            tools.retain(|name, _| !(release.implicit.contains(name) && catalog.tools.contains_key(name)));
            catalog.tools.extend(tools);
            catalog.tenants.extend(release.catalog.tenants.clone());
            if release.has_manifest {
                catalog.limits = release.catalog.limits;
            }
        };
        Ok(self.amend(add).await?.version)
    }

    /// Deploys a change to the catalog. Making it twice must be the same as once.
    async fn amend(&self, change: impl Fn(&mut Catalog)) -> Result<Arc<Catalog>> {
        let host = &self.host;
        let text = |catalog: &Catalog| serde_json::to_string(catalog).expect("paths come from TOML text");
        loop {
            let current = host.refresh_catalog().await?;
            let mut next = (*current).clone();
            change(&mut next);
            let deployment = Deployment { version: current.version + 1, catalog: text(&next) };
            if deployment.catalog == text(&current) {
                return Ok(current);
            }
            // Won or lost, the next round finds out whether anything is left to change.
            host.persist(|| host.store.deploy(deployment.clone())).await;
            host.changed.notify_waiters();
        }
    }

    /// Holds or lets go of `scope`, and returns all that is held. Unpausing everything lifts every pause.
    pub async fn set_paused(&self, scope: &Scope, paused: bool) -> Result<Pauses> {
        let catalog = self.host.refresh_catalog().await?;
        match scope {
            Scope::Flow(name) => drop(catalog.flow(name)?),
            Scope::Tool(name) if !catalog.tools.contains_key(name) => {
                return Err(Error::NotFound(format!(
                    "there is no tool `{name}`; {}",
                    suggest(name, catalog.tools.keys())
                )));
            }
            Scope::All if catalog.flows.is_empty() => {
                return Err(Error::NotFound("nothing is deployed in this data folder; check --data".into()));
            }
            _ => {}
        }
        let change = |Catalog { pauses, .. }: &mut Catalog| match (scope, paused) {
            (Scope::All, true) => pauses.all = true,
            (Scope::All, false) => *pauses = Pauses::default(),
            (Scope::Flow(name), true) => drop(pauses.flows.insert(name.clone())),
            (Scope::Flow(name), false) => drop(pauses.flows.remove(name)),
            (Scope::Tool(name), true) => drop(pauses.tools.insert(name.clone())),
            (Scope::Tool(name), false) => drop(pauses.tools.remove(name)),
        };
        Ok(self.amend(change).await?.pauses.clone())
    }
}

/// Whether the flow `name` of a bare file would replace one that a manifest deployed.
fn is_shadowed(catalog: &Catalog, release: &Release, name: &str) -> bool {
    !release.has_manifest && catalog.flows.get(name).is_some_and(|flow| flow.entry.is_some())
}
