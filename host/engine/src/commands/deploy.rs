//! Changes to what is deployed: releases, rollbacks and pauses.

use std::{collections::BTreeSet, sync::Arc};

use loom_journal::Status;
use loom_manifest::suggest;
use loom_store::{Deployment, Filter};

use super::Release;
use crate::{
    catalog::{Catalog, Changes, Pauses, ProjectRef, Purpose},
    engine::Engine,
    error::{Error, Result},
};

/// What a command did to the deployment.
#[derive(Clone, Debug)]
pub struct Deployed {
    /// The deployment's version afterwards.
    pub version: u64,
    /// The project that was deployed, if one was.
    pub project: Option<ProjectRef>,
    /// What is different now.
    pub changes: Changes,
}

/// What to remove from the deployment.
#[derive(Clone, Debug, Default)]
pub struct Removal {
    /// A whole project.
    pub project: Option<String>,
    /// One schedule.
    pub schedule: Option<String>,
    /// One webhook.
    pub webhook: Option<String>,
}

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

/// Replaces the project of `release`, or adds the flows of a bare file.
pub async fn deploy(engine: &Engine, release: &Release) -> Result<Deployed> {
    let catalog = engine.refresh_catalog().await?;
    if let Some(name) = release.flows().find(|name| !release.has_manifest() && catalog.owner(name).is_some())
    {
        return Err(Error::Conflict(format!(
            "the flow `{name}` was deployed from a manifest, and a bare file would take away its tools; \
             deploy the manifest instead"
        )));
    }
    put(engine, release, Purpose::Deploy).await
}

pub(crate) async fn put(engine: &Engine, release: &Release, purpose: Purpose) -> Result<Deployed> {
    let busy = match purpose {
        Purpose::Run => BTreeSet::new(),
        Purpose::Deploy => busy_trial_flows(engine).await?,
    };
    for (module, bytes) in release.modules.values() {
        engine.modules().save(module, bytes).await?;
    }
    let now = engine.now();
    revise(engine, |catalog| {
        let Some(project) = release.catalog.projects.first() else {
            let mut flows = release.catalog.files.clone();
            flows.retain(|name, _| catalog.owner(name).is_none());
            catalog.files.extend(flows);
            return Ok(None);
        };
        catalog.put_project(project, purpose, &busy, now).map(Some)
    })
    .await
}

/// The flows that have open executions, of the projects that only `loom run` has deployed.
async fn busy_trial_flows(engine: &Engine) -> Result<BTreeSet<String>> {
    let catalog = engine.refresh_catalog().await?;
    let mut busy = BTreeSet::new();
    for project in catalog.projects.iter().filter(|project| project.is_trial) {
        for flow in project.entries.flows.keys() {
            for status in Status::ALL.into_iter().filter(|status| !status.is_terminal()) {
                let open =
                    Filter { flows: vec![flow.clone()], status: Some(status), limit: 1, ..Filter::default() };
                busy.extend(engine.store().list(&open).await?.pop().map(|_| flow.clone()));
            }
        }
    }
    Ok(busy)
}

/// Everything that is deployed.
pub async fn deployed(engine: &Engine) -> Result<Release> {
    let catalog = (*engine.refresh_catalog().await?).clone();
    Ok(Release { catalog, modules: Default::default() })
}

/// Checks that a tenant and some flows are deployed.
pub async fn check_deployed(engine: &Engine, tenant: Option<&str>, flows: &[String]) -> Result<()> {
    let catalog = engine.refresh_catalog().await?;
    flows.iter().try_for_each(|name| catalog.flow(name).map(drop))?;
    catalog.check_tenant(tenant)
}

/// Undoes the last deployment.
pub async fn roll_back(engine: &Engine) -> Result<Deployed> {
    let version = engine.refresh_catalog().await?.previous;
    let Some(old) = engine.readable_catalog(version).await? else {
        return Err(Error::Conflict("there is no earlier deployment to go back to".into()));
    };
    for module in old.modules().collect::<BTreeSet<_>>() {
        if !engine.modules().reserve(module).await? {
            let why =
                format!("retention has reclaimed the modules of deployment {version}; deploy its source");
            return Err(Error::Conflict(why));
        }
    }
    let now = engine.now();
    amend(engine, |catalog| {
        catalog.restore(&old, now);
        Ok(None)
    })
    .await
}

/// Removes a project, a schedule or a webhook.
pub async fn undeploy(engine: &Engine, removal: &Removal) -> Result<Deployed> {
    let catalog = engine.refresh_catalog().await?;
    let missing = |what, name, known: Vec<&String>| {
        Err(Error::NotFound(format!("there is no {what} `{name}`; {}", suggest(name, known))))
    };
    let Removal { project, schedule, webhook } = removal;
    if let Some(name) = schedule.as_deref().filter(|name| !catalog.schedules.contains_key(*name)) {
        return missing("schedule", name, catalog.schedules.keys().collect());
    } else if let Some(name) = webhook.as_deref().filter(|name| !catalog.webhooks.contains_key(*name)) {
        return missing("webhook", name, catalog.webhooks.keys().collect());
    }
    revise(engine, |catalog| {
        for project in &mut catalog.projects {
            project.entries.schedules.retain(|name, _| Some(name) != schedule.as_ref());
            project.entries.webhooks.retain(|name, _| Some(name) != webhook.as_ref());
        }
        project.iter().try_for_each(|name| catalog.remove_project(name))?;
        Ok(None)
    })
    .await
}

/// Deploys a change that a rollback can undo.
async fn revise(
    engine: &Engine,
    change: impl Fn(&mut Catalog) -> Result<Option<ProjectRef>>,
) -> Result<Deployed> {
    amend(engine, |catalog| {
        let before = catalog.clone();
        let project = change(catalog)?;
        // A rollback cannot go back to a damaged deployment.
        if before.damage.is_none() && Changes::between(&before, catalog) != Changes::default() {
            catalog.previous = catalog.version;
        }
        Ok(project)
    })
    .await
}

/// Deploys a change to the catalog, which returns its project if it has one. Making the change
/// twice must be the same as making it once.
async fn amend(
    engine: &Engine,
    change: impl Fn(&mut Catalog) -> Result<Option<ProjectRef>>,
) -> Result<Deployed> {
    let mut first: Option<Arc<Catalog>> = None;
    loop {
        let current = engine.refresh_catalog().await?;
        let first = first.get_or_insert_with(|| current.clone());
        let mut next = (*current).clone();
        let project = change(&mut next)?;
        let changes = Changes::between(first, &next);
        let deployment = Deployment { version: current.version + 1, catalog: next.text() };
        // This node may have read the deployment before it was damaged.
        if deployment.catalog == current.text()
            && engine.context().deployments.is_readable(current.version).await?
        {
            return Ok(Deployed { version: current.version, project, changes });
        }
        // If it is lost, or only its acknowledgement, the next round finds what is left to change.
        let has_won = engine.storage().retry_store(|| engine.store().deploy(deployment.clone())).await?;
        engine.announce_work();
        if has_won {
            engine.refresh_catalog().await?;
            return Ok(Deployed { version: deployment.version, project, changes });
        }
    }
}

/// Holds or lets go of `scope`, and returns all that is held. Unpausing everything lifts every pause.
pub async fn set_paused(engine: &Engine, scope: &Scope, paused: bool) -> Result<Pauses> {
    let catalog = engine.refresh_catalog().await?;
    // What has been removed can be paused too, as its executions go on.
    let projects = || catalog.projects.iter();
    match scope {
        Scope::Flow(name) if !projects().any(|project| project.flow(name).is_some()) => {
            catalog.flow(name)?;
        }
        Scope::Tool(name) if !projects().any(|project| project.tool(name).is_some()) => {
            let known = projects().flat_map(|project| project.entries.tools.keys());
            return Err(Error::NotFound(format!("there is no tool `{name}`; {}", suggest(name, known))));
        }
        Scope::All if catalog.version == 0 => {
            return Err(Error::NotFound("nothing is deployed in this data folder; check --data".into()));
        }
        _ => {}
    }
    amend(engine, |Catalog { pauses, .. }| {
        match (scope, paused) {
            (Scope::All, true) => pauses.all = true,
            (Scope::All, false) => *pauses = Pauses::default(),
            (Scope::Flow(name), true) => drop(pauses.flows.insert(name.clone())),
            (Scope::Flow(name), false) => drop(pauses.flows.remove(name)),
            (Scope::Tool(name), true) => drop(pauses.tools.insert(name.clone())),
            (Scope::Tool(name), false) => drop(pauses.tools.remove(name)),
        }
        Ok(None)
    })
    .await?;
    Ok(engine.catalog().pauses.clone())
}
