//! Starting an execution, or joining the one that already has the requested id.

use std::sync::Arc;

use loom_journal::{ExecutionId, payload::ProjectRef};
use loom_store::NewExecution;
use tokio::sync::oneshot;

use super::{
    IfEnded, Release, StartRequest,
    deploy::{DeployOutcome, store_release},
    join::{Existing, find_existing},
};
use crate::{
    catalog::{Catalog, edit::Purpose},
    engine::Engine,
    error::{Error, Result},
    execution::{FreshExecution, PendingCreate, Supervisor, build_execution, membership_of_flow},
    notify::Watch,
};

/// Which node runs a new execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// This node runs the execution at once, if it can. Otherwise the execution is queued.
    Here,
    /// Like `Here`, for a caller that waits for the result. The flow runs on the caller's own thread, which is
    /// faster. A caller that does not wait could pile many flows onto that one thread.
    WithCaller,
    /// The first node whose sweep finds the execution runs it.
    Queued,
}

/// Starts an execution, or joins the one that has the same id, flow and input.
///
/// If `release` is given, the request is checked against it. The release is deployed only if the request is
/// accepted, and before the execution is created.
pub async fn start(
    engine: &Engine,
    request: &StartRequest,
    release: Option<&Release>,
    placement: Placement,
) -> Result<ExecutionId> {
    let (id, _) = start_and_watch(engine, request, release, placement).await?;
    Ok(id)
}

/// Like [`start`], but it also returns a watch that sees every commit of the new execution. There is no watch
/// if the request has joined an existing execution.
pub async fn start_and_watch(
    engine: &Engine,
    request: &StartRequest,
    release: Option<&Release>,
    placement: Placement,
) -> Result<(ExecutionId, Option<Watch>)> {
    let deployed = engine.refresh_catalog().await?;
    let released = release.map(|release| release.catalog.with_tenants_of(&deployed));
    let catalog = released.as_ref().unwrap_or(&deployed);
    let mut checked = request.check(catalog);
    if let Some(name) = request.rival_schedule()
        && engine.store().schedule(&name.0).await?.is_some()
    {
        checked = Err(Error::Invalid(format!(
            "that id is reserved for a run of the schedule `{}`",
            name.without_tenant()
        )));
    }

    // Most starts just try to create the execution, and join it if the id is taken. A start must look first if
    // it would store a release or a subject's key on the way. It must also look before it reports a failed
    // check, because it may still join.
    let is_plain = release.is_none()
        && request.if_ended == IfEnded::Join
        && checked.as_ref().is_ok_and(|checked| checked.subject.is_none());
    let mut previous = None;
    if !is_plain && let Some(id) = request.id_to_join(&catalog.limits)? {
        match find_existing(engine, &id, request, request.if_ended).await? {
            Existing::Nothing => {}
            Existing::Ended(ended) => previous = Some(*ended),
            Existing::Joined(run) => {
                if let Some(release) = release {
                    deploy_for_run(engine, release).await?;
                }
                return Ok((run, None));
            }
        }
    }
    let checked = checked?;
    let project = match release {
        Some(release) => deploy_for_run(engine, release).await?,
        None => membership_of_flow(&deployed, &request.flow),
    };
    let (row, execution) = build_execution(engine.context(), request, checked, project, previous).await?;
    let id = row.id.clone();
    let watch = engine.watch(&id);
    if create(engine, row, execution, placement).await? {
        return Ok((id, Some(watch)));
    }
    // Whoever has taken the id meanwhile has made the new run, so this start does not make another.
    match find_existing(engine, &id.chain(), request, IfEnded::Join).await? {
        Existing::Joined(run) if run.split_generation() >= id.split_generation() => Ok((run, None)),
        Existing::Joined(_) => Err(Error::Conflict(format!(
            "{} cannot run anew, because it has just got a command or its subject is being erased; try again",
            id.chain()
        ))),
        // The id is free, so the store has refused the execution for its subject.
        Existing::Nothing | Existing::Ended(_) => Err(Error::subject_is_closing()),
    }
}

/// Deploys `release` for a start. Returns the project and the deployment that the execution will belong to.
async fn deploy_for_run(engine: &Engine, release: &Release) -> Result<Option<ProjectRef>> {
    let outcome = store_release(engine, release, Purpose::Run).await?;
    log_changes(&engine.catalog(), &outcome);
    Ok(outcome.project.map(|project| ProjectRef { id: project.id, deployment: outcome.version }))
}

/// Logs the changes that a user who only wanted to run a flow may not expect.
fn log_changes(catalog: &Catalog, outcome: &DeployOutcome) {
    let changes = &outcome.changes;
    // Other people may depend on a project that somebody has deployed with `loom deploy`.
    if let Some(deployed) = &outcome.project
        && let Some(project) = catalog.projects.iter().find(|project| project.id == deployed.id)
        && !project.is_run_only
    {
        for (verb, entries) in [("added", &changes.added), ("changed", &changes.changed)] {
            if !entries.is_empty() {
                let entries = entries.join(", ");
                tracing::info!("this has {verb} {entries} in the deployed project `{}`", project.name);
            }
        }
    }
    if !changes.removed.is_empty() {
        tracing::info!("deploying this has removed {}; open executions go on", changes.removed.join(", "));
    }
}

/// Stores a new execution. If it is to run on this node, its driver stores it.
/// Returns false if the id is taken, or if the execution's subject is being erased.
pub(super) async fn create(
    engine: &Engine,
    row: NewExecution,
    execution: FreshExecution,
    placement: Placement,
) -> Result<bool> {
    let row = Arc::new(row);
    let node = engine.node();
    let runs_here = placement != Placement::Queued
        && !row.is_unowned
        && !node.leaves_unowned(node.parties_of(&row.id, &row.flow), row.label.as_deref(), 0);
    if runs_here {
        let (reply, from_driver) = oneshot::channel();
        let stays_with_caller = placement == Placement::WithCaller;
        let pending = Some(PendingCreate { row: row.clone(), reply, stays_with_caller });
        engine.node().adopt(Box::new(FreshExecution { pending, ..execution }));
        // No reply comes if this id already has a driver.
        if let Ok(is_created) = from_driver.await {
            return Ok(is_created?);
        }
    }
    let is_created = engine.storage().retry_store(|| engine.store().create(row.clone())).await?;
    engine.announce_work();
    Ok(is_created)
}
