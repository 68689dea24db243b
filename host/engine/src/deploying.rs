//! Changes to what is deployed: releases, rollbacks and pauses.

use std::sync::Arc;

use loom_journal::Millis;
use loom_store::Deployment;

use crate::{
    Engine, Error, Release, Result,
    catalog::{Catalog, Pauses},
    error::suggest,
    schedules::Schedule,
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
        let now = self.host.clock.now();
        let add = |catalog: &mut Catalog| {
            let mut new = release.catalog.clone();
            new.flows.retain(|name, _| !is_shadowed(catalog, release, name));
            new.tools
                .retain(|name, _| !(release.implicit.contains(name) && catalog.tools.contains_key(name)));
            if !release.has_manifest {
                new.limits = catalog.limits;
            }
            catalog.revise(|catalog| catalog.add(new, now));
        };
        Ok(self.amend(add).await?.version)
    }

    /// Everything that is deployed.
    pub async fn deployed(&self) -> Result<Release> {
        let catalog = (*self.host.refresh_catalog().await?).clone();
        Ok(Release { catalog, has_manifest: true, implicit: Vec::new(), modules: Default::default() })
    }

    /// Checks that a tenant and some flows are deployed.
    pub async fn check_deployed(&self, tenant: Option<&str>, flows: &[String]) -> Result<()> {
        let catalog = self.host.refresh_catalog().await?;
        flows.iter().try_for_each(|name| catalog.flow(name).map(drop))?;
        catalog.check_tenant(tenant)
    }

    /// Deploys again what the last release replaced. Flows and tools that it added stay, for the
    /// executions that use them.
    pub async fn roll_back(&self) -> Result<()> {
        let version = self.host.refresh_catalog().await?.previous;
        let Some(old) = self.host.read_catalog(version..=version).await? else {
            return Err(Error::Conflict("there is no earlier deployment to go back to".into()));
        };
        for module in old.modules().collect::<std::collections::BTreeSet<_>>() {
            if !self.host.want_module(module).await? {
                let why =
                    format!("retention has reclaimed the modules of deployment {version}; deploy its source");
                return Err(Error::Conflict(why));
            }
        }
        let now = self.host.clock.now();
        let undo = |catalog: &mut Catalog| {
            catalog.schedules.retain(|name, _| old.schedules.contains_key(name));
            catalog.webhooks.clear();
            catalog.add(old.clone(), now);
            catalog.previous = old.previous;
        };
        self.amend(undo).await.map(drop)
    }

    /// Removes a schedule or a webhook.
    pub async fn undeploy(&self, schedule: Option<&str>, webhook: Option<&str>) -> Result<()> {
        let catalog = self.host.refresh_catalog().await?;
        let missing = |what, name, known: Vec<&String>| {
            Err(Error::NotFound(format!("there is no {what} `{name}`; {}", suggest(name, known))))
        };
        if let Some(name) = schedule.filter(|name| !catalog.schedules.contains_key(*name)) {
            return missing("schedule", name, catalog.schedules.keys().collect());
        } else if let Some(name) = webhook.filter(|name| !catalog.webhooks.contains_key(*name)) {
            return missing("webhook", name, catalog.webhooks.keys().collect());
        }
        let remove = |catalog: &mut Catalog| {
            catalog.schedules.retain(|name, _| Some(&**name) != schedule);
            catalog.webhooks.retain(|name, _| Some(&**name) != webhook);
        };
        self.amend(|catalog| catalog.revise(remove)).await.map(drop)
    }

    /// Deploys a change to the catalog. Making it twice must be the same as once.
    async fn amend(&self, change: impl Fn(&mut Catalog)) -> Result<Arc<Catalog>> {
        let host = &self.host;
        loop {
            let current = host.refresh_catalog().await?;
            let mut next = (*current).clone();
            change(&mut next);
            let deployment = Deployment { version: current.version + 1, catalog: next.text() };
            if deployment.catalog == current.text() {
                return Ok(current);
            }
            // If it is lost, or only its acknowledgement, the next round finds what is left to change.
            let has_won = host.persist(|| host.store.deploy(deployment.clone())).await;
            host.offer();
            if has_won {
                return Ok(host.refresh_catalog().await?);
            }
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

impl Catalog {
    fn text(&self) -> String {
        serde_json::to_string(self).expect("paths come from TOML text")
    }

    /// Makes a change that a rollback can undo.
    fn revise(&mut self, change: impl FnOnce(&mut Self)) {
        let before = self.text();
        change(self);
        if self.text() != before {
            self.previous = self.version;
        }
    }

    /// Adds the entries of `new`. Its flows and tools keep no schedule or webhook that it leaves out.
    fn add(&mut self, mut new: Self, now: Millis) {
        for (name, Schedule { spec, since }) in &mut new.schedules {
            let has_same_times =
                |old: &&Schedule| (&old.spec.cron, &old.spec.time_zone) == (&spec.cron, &spec.time_zone);
            *since = self.schedules.get(name).filter(has_same_times).map_or(now, |old| old.since);
        }
        self.schedules.retain(|_, schedule| !new.flows.contains_key(&schedule.spec.flow));
        self.webhooks.retain(|_, webhook| !new.tools.contains_key(&webhook.tool));
        self.flows.extend(new.flows);
        self.tools.extend(new.tools);
        self.agent = new.agent.or(self.agent.take());
        self.tenants.extend(new.tenants);
        self.schedules.extend(new.schedules);
        self.webhooks.extend(new.webhooks);
        self.limits = new.limits;
    }
}

/// Whether the flow `name` of a bare file would replace one that a manifest deployed.
fn is_shadowed(catalog: &Catalog, release: &Release, name: &str) -> bool {
    !release.has_manifest && catalog.flows.get(name).is_some_and(|flow| flow.entry.is_some())
}
