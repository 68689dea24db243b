//! The commands that change what is deployed: deploying, rolling back, undeploying and pausing.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loom_journal::Status;
use loom_manifest::suggest;
use loom_store::{Deployment, Filter};

use super::Release;
use crate::{
    catalog::{
        Catalog, Changes, DeployedProject, Pauses,
        edit::{self, Purpose},
    },
    engine::Engine,
    error::{Error, Result},
    tools::EntityRef,
};

/// What a command did to the deployment.
#[derive(Clone, Debug)]
pub struct DeployOutcome {
    /// The deployment's version after the command.
    pub version: u64,
    /// The project that the command deployed, if it deployed a manifest.
    pub project: Option<DeployedProject>,
    /// The entries that the command added, changed and removed.
    pub changes: Changes,
}

/// What to remove from the deployment.
#[derive(Clone, Debug, Default)]
pub struct Removal {
    /// The name of a project. All of its entries are removed.
    pub project: Option<String>,
    /// The name of a schedule.
    pub schedule: Option<String>,
    /// The name of a webhook.
    pub webhook: Option<String>,
}

/// What to pause or unpause.
#[derive(Clone, Debug)]
pub enum PauseScope {
    /// Everything.
    All,
    /// A flow's executions.
    Flow(String),
    /// A tool's attempts.
    Tool(String),
    /// A tenant's executions.
    Tenant(String),
}

/// Deploys `release`. A manifest replaces its project's entries, and a bare file adds its flows.
pub async fn deploy(engine: &Engine, release: &Release) -> Result<DeployOutcome> {
    let catalog = engine.refresh_catalog().await?;
    if !release.has_manifest()
        && let Some(name) = release.flows().find(|name| catalog.project_of_flow(name).is_some())
    {
        return Err(Error::Conflict(format!(
            "the flow `{name}` was deployed from a manifest, and a bare file would take away its tools; \
             deploy the manifest instead"
        )));
    }
    store_release(engine, release, Purpose::Deploy).await
}

/// Stores the modules of `release`, and then a deployment that has its entries.
pub(super) async fn store_release(
    engine: &Engine,
    release: &Release,
    purpose: Purpose,
) -> Result<DeployOutcome> {
    let busy_flows = match purpose {
        // `loom run` may displace a project even while that project has open executions.
        Purpose::Run => BTreeSet::new(),
        Purpose::Deploy => busy_run_only_flows(engine).await?,
    };
    super::tenants::check_prices(&release.catalog, &*engine.refresh_catalog().await?)?;
    for name in release.catalog.schedules.keys() {
        if engine.storage().retry_store(|| engine.store().schedule(name)).await?.is_some() {
            return Err(Error::Conflict(format!(
                "[schedules.{name}] has the name of a schedule that was made at run time; rename it, or run \
                 `loom schedule rm {name}`"
            )));
        }
    }
    for module in release.modules.values() {
        engine.modules().save(&module.loaded, &module.bytes).await?;
    }
    let now = engine.now();
    store_undoable_edit(engine, |catalog| match release.catalog.projects.first() {
        Some(project) => edit::deploy_project(catalog, project, purpose, &busy_flows, now).map(Some),
        None => {
            edit::deploy_bare_file(catalog, &release.catalog);
            Ok(None)
        }
    })
    .await
}

/// Among the projects that only `loom run` has deployed, the flows that have open executions.
async fn busy_run_only_flows(engine: &Engine) -> Result<BTreeSet<String>> {
    let catalog = engine.refresh_catalog().await?;
    let mut busy = BTreeSet::new();
    for project in catalog.projects.iter().filter(|project| project.is_run_only) {
        for flow in project.entries.flows.keys() {
            for status in Status::ALL.into_iter().filter(|status| !status.is_terminal()) {
                let filter =
                    Filter { flows: vec![flow.clone()], status: Some(status), limit: 1, ..Filter::default() };
                if !engine.store().list(&filter).await?.is_empty() {
                    busy.insert(flow.clone());
                }
            }
        }
    }
    Ok(busy)
}

/// Everything that is deployed, as a release that has no modules.
pub async fn deployed(engine: &Engine) -> Result<Release> {
    let catalog = (*engine.refresh_catalog().await?).clone();
    Ok(Release { catalog, modules: BTreeMap::new() })
}

/// Checks that `tenant` and each of `flows` are deployed.
pub async fn check_deployed(engine: &Engine, tenant: Option<&str>, flows: &[String]) -> Result<()> {
    let catalog = engine.refresh_catalog().await?;
    for name in flows {
        catalog.flow(name)?;
    }
    catalog.check_tenant(tenant)
}

/// Checks that `entity` could exist: its flow is a deployed entity, and its key and its tenant are valid.
pub async fn check_entity(engine: &Engine, entity: &EntityRef) -> Result<()> {
    entity.check(&*engine.refresh_catalog().await?).map(drop)
}

/// Undoes the last deployment that changed any entry. Pauses stay as they are.
pub async fn roll_back(engine: &Engine) -> Result<DeployOutcome> {
    let version = engine.refresh_catalog().await?.previous;
    let Some(old) = engine.readable_catalog(version).await? else {
        return Err(Error::Conflict("there is no earlier deployment to go back to".into()));
    };
    for module in old.modules().collect::<BTreeSet<_>>() {
        if !engine.modules().reserve(module).await? {
            return Err(Error::Conflict(format!(
                "retention has reclaimed the modules of deployment {version}; deploy that version again \
                 from its source"
            )));
        }
    }
    let now = engine.now();
    store_edit(engine, |catalog| {
        edit::restore(catalog, &old, now);
        Ok(None)
    })
    .await
}

/// Removes a project, a schedule or a webhook.
pub async fn undeploy(engine: &Engine, removal: &Removal) -> Result<DeployOutcome> {
    let catalog = engine.refresh_catalog().await?;
    if let Some(name) = &removal.schedule {
        check_exists("schedule", name, &catalog.schedules)?;
    }
    if let Some(name) = &removal.webhook {
        check_exists("webhook", name, &catalog.webhooks)?;
    }
    store_undoable_edit(engine, |catalog| {
        for project in &mut catalog.projects {
            if let Some(name) = &removal.schedule {
                project.entries.schedules.remove(name);
            }
            if let Some(name) = &removal.webhook {
                project.entries.webhooks.remove(name);
            }
        }
        if let Some(name) = &removal.project {
            edit::remove_project(catalog, name)?;
        }
        Ok(None)
    })
    .await
}

fn check_exists<T>(kind: &str, name: &str, entries: &BTreeMap<String, T>) -> Result<()> {
    if entries.contains_key(name) {
        return Ok(());
    }
    Err(Error::NotFound(format!("there is no {kind} `{name}`; {}", suggest(name, entries.keys()))))
}

/// Pauses or unpauses `scope`, and returns everything that is then paused. Unpausing [`PauseScope::All`] also
/// lifts the pauses of single flows, tools and tenants.
pub async fn set_paused(engine: &Engine, scope: &PauseScope, paused: bool) -> Result<Pauses> {
    check_pause_scope(&*engine.refresh_catalog().await?, scope)?;
    let update = |names: &mut BTreeSet<String>, name: &str| {
        if paused {
            names.insert(name.into());
        } else {
            names.remove(name);
        }
    };
    store_edit(engine, |Catalog { pauses, .. }| {
        match scope {
            PauseScope::All if paused => pauses.all = true,
            PauseScope::All => *pauses = Pauses::default(),
            PauseScope::Flow(name) => update(&mut pauses.flows, name),
            PauseScope::Tool(name) => update(&mut pauses.tools, name),
            PauseScope::Tenant(name) => update(&mut pauses.tenants, name),
        }
        Ok(None)
    })
    .await?;
    Ok(engine.catalog().pauses.clone())
}

/// Checks that `scope` names something. A removed entry counts, because older executions still use it.
fn check_pause_scope(catalog: &Catalog, scope: &PauseScope) -> Result<()> {
    let projects = &catalog.projects;
    match scope {
        PauseScope::Flow(name) if !projects.iter().any(|project| project.flow(name).is_some()) => {
            // It may still be the flow of a bare file.
            catalog.flow(name).map(drop)
        }
        PauseScope::Tool(name) if !projects.iter().any(|project| project.tool(name).is_some()) => {
            let known = projects.iter().flat_map(|project| project.entries.tools.keys());
            Err(Error::NotFound(format!("there is no tool `{name}`; {}", suggest(name, known))))
        }
        // A deleted tenant may still have open executions.
        PauseScope::Tenant(name) if catalog.created_tenants.get(name).is_some() => Ok(()),
        PauseScope::Tenant(name) if !projects.iter().any(|project| project.has_removed_tenant(name)) => {
            catalog.check_tenant(Some(name))
        }
        PauseScope::All if catalog.version == 0 => {
            Err(Error::NotFound("nothing is deployed in this data folder; check --data".into()))
        }
        _ => Ok(()),
    }
}

/// Like [`store_edit`], but if the edit changes any entry, the next rollback undoes it.
async fn store_undoable_edit(
    engine: &Engine,
    edit: impl Fn(&mut Catalog) -> Result<Option<DeployedProject>>,
) -> Result<DeployOutcome> {
    store_edit(engine, |catalog| {
        let before = catalog.clone();
        let project = edit(catalog)?;
        // A rollback cannot go back to a damaged deployment.
        if before.damage.is_none() && Changes::between(&before, catalog) != Changes::default() {
            catalog.previous = catalog.version;
        }
        Ok(project)
    })
    .await
}

/// Applies `edit` to a copy of the latest catalog, and stores the result as the next deployment. `edit`
/// returns the project that it has deployed, if any.
///
/// If the next version turns out to be taken, this starts again from that version. Another node may have
/// taken it, or this node's own write may have lost its acknowledgement. So applying `edit` twice must give
/// the same catalog as applying it once.
pub(super) async fn store_edit(
    engine: &Engine,
    edit: impl Fn(&mut Catalog) -> Result<Option<DeployedProject>>,
) -> Result<DeployOutcome> {
    let mut original: Option<Arc<Catalog>> = None;
    loop {
        let current = engine.refresh_catalog().await?;
        let original = original.get_or_insert_with(|| current.clone());
        let mut next = (*current).clone();
        let project = edit(&mut next)?;
        let changes = Changes::between(original, &next);
        let deployment = Deployment { version: current.version + 1, catalog: next.to_json() };
        // An edit that changes nothing needs no write, unless the stored deployment is damaged. The damage
        // may have happened after this node read the deployment, so only the store can tell.
        if deployment.catalog == current.to_json()
            && engine.context().deployments.is_readable(current.version).await?
        {
            return Ok(DeployOutcome { version: current.version, project, changes });
        }
        let is_stored = engine.storage().retry_store(|| engine.store().deploy(deployment.clone())).await?;
        engine.announce_work();
        if is_stored {
            engine.refresh_catalog().await?;
            return Ok(DeployOutcome { version: deployment.version, project, changes });
        }
    }
}
