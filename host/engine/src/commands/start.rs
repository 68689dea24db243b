//! Starting an execution, or joining the one that already has the id.

use std::sync::Arc;

use loom_journal::{
    Digest, ExecutionId, Key, Link, Sequence,
    payload::{Membership, Start, Subject},
};
use loom_store::NewExecution;
use tokio::sync::oneshot;

use super::{
    Release, StartRequest,
    deploy::{Deployed, put},
    mail::check_runs,
    start_request::admit,
};
use crate::{
    catalog::Purpose,
    clock::after,
    engine::Engine,
    error::{Error, Result},
    execution::{FreshExecution, PendingCreate, Supervisor, WriteContext},
    notify::Watch,
};

/// Who runs a new execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launch {
    /// This node, at once, if it has room.
    Here,
    /// Whichever node sweeps first.
    Queued,
}

/// Starts an execution, or joins the one that has this id, flow and input. `release` is
/// deployed first, but only if the start is accepted.
pub async fn start(
    engine: &Engine,
    request: &StartRequest,
    release: Option<&Release>,
    launch: Launch,
) -> Result<ExecutionId> {
    Ok(start_and_watch(engine, request, release, launch).await?.0)
}

/// The same. If it has not joined, it also gives a watch that has missed nothing.
pub async fn start_and_watch(
    engine: &Engine,
    request: &StartRequest,
    release: Option<&Release>,
    launch: Launch,
) -> Result<(ExecutionId, Option<Watch>)> {
    let id = request.id.as_deref();
    let tenant = request.tenant.as_deref();
    let deployed = engine.refresh_catalog().await?;
    let catalog = release.map_or(&*deployed, |release| &release.catalog);
    let (admitted, mut joined) = (admit(catalog, request), None);
    // A plain start has stored nothing by the time that it finds its id taken, and need not look first.
    if let Some(id) = id.filter(|_| release.is_some() || !matches!(admitted, Ok((_, None)))) {
        catalog.limits.check_id("the id", id).map_err(Error::Invalid)?;
        tenant.iter().try_for_each(|it| catalog.limits.check_id("the tenant", it)).map_err(Error::Invalid)?;
        joined = join(engine, ExecutionId::within(tenant, id), request).await?;
    }
    let flow = if joined.is_none() { Some(admitted?) } else { None };
    let project = match release {
        Some(release) => deploy_to_run(engine, release).await?,
        None => (deployed.owner(&request.flow))
            .map(|project| Membership { id: project.id.clone(), deployment: deployed.version }),
    };
    let Some((flow, subject)) = flow else { return Ok((joined.expect("not admitted, so joined"), None)) };

    let id = ExecutionId::within(tenant, &id.map_or_else(|| new_id(engine), String::from));
    let key = subject.as_ref().map(|_| Arc::new(Key::generate()));
    let seal = match subject.as_ref().zip(key.as_ref()) {
        Some((name, key)) => {
            Some(engine.storage().retry_store_errors(|| engine.keys().seal(tenant, name, key)).await?)
        }
        None => None,
    };
    let subject = subject.zip(key.as_ref()).map(|(name, key)| Subject {
        name: name.into(),
        salt: Digest::of(&[key.hash(b"salt").as_bytes()]),
        sensitive: flow.marks_its_subject().then_some(true),
    });
    let now = engine.now();
    let start = Start {
        input: request.input.clone(),
        code_fingerprint: flow.module.clone(),
        export: flow.export.clone(),
        seed: engine.clock().entropy(),
        depth: 0,
        entry: flow.entry.as_ref().map(|(name, _)| name.clone()),
        parent: None,
        grants: None,
        owner: request.owner.clone(),
        traceparent: request.span.map(|span| span.to_string().into()),
        surfaces: None,
        payers: None,
        subject,
        sensitive: flow.sensitive(),
        project,
        earlier_gates: None,
        deadline: flow.entry.as_ref().and_then(|(_, spec)| spec.deadline).map(|span| after(now, span.0)),
    };
    let writer = WriteContext {
        encoder: engine.keys().encoder(Link::default(), key),
        seal,
        lease: engine.storage().lease(),
    };
    let label = flow.entry.as_ref().and_then(|(_, spec)| spec.label.clone());
    let (row, execution) =
        FreshExecution::new(id.clone(), request.flow.as_str().into(), start, now, &writer, label);
    let is_here = launch == Launch::Here
        && engine.node().has_capacity_for(&id)
        && !engine.node().leaves_unowned(row.label.as_deref(), 0);
    let watch = engine.watch(&id);
    if create(engine, Arc::new(row), is_here.then_some(execution)).await? {
        return Ok((id, Some(watch)));
    }
    Ok((join(engine, id, request).await?.ok_or_else(Error::subject_is_closing)?, None))
}

/// Deploys `release` for a start, and returns the execution's place in that deployment.
async fn deploy_to_run(engine: &Engine, release: &Release) -> Result<Option<Membership>> {
    let Deployed { version, project, changes } = put(engine, release, Purpose::Run).await?;
    let catalog = engine.catalog();
    let mut deployed = catalog.projects.iter().filter(|it| !it.is_trial);
    // Others may depend on a project that somebody has deployed on purpose.
    if let Some(live) = deployed.find(|it| project.as_ref().is_some_and(|project| project.id == it.id)) {
        for (what, entries) in [("added", &changes.added), ("changed", &changes.changed)] {
            if !entries.is_empty() {
                tracing::info!(
                    "this has {what} {} in the deployed project `{}`",
                    entries.join(", "),
                    live.name
                );
            }
        }
    }
    if !changes.removed.is_empty() {
        tracing::info!("deploying this has removed {}; open executions go on", changes.removed.join(", "));
    }
    Ok(project.map(|project| Membership { id: project.id, deployment: version }))
}

fn new_id(engine: &Engine) -> String {
    engine.clock().entropy().to_string()[..20].into()
}

async fn join(engine: &Engine, id: ExecutionId, request: &StartRequest) -> Result<Option<ExecutionId>> {
    let Some(row) = engine.storage().retry_store(|| engine.store().find(&id)).await? else { return Ok(None) };
    check_runs(&row)?;
    let first = engine.history().state(&row, Some(Sequence(0))).await?;
    let difference = if *row.flow != *request.flow {
        format!("runs the flow `{}`", row.flow)
    } else if first.start.input.minified() != request.input.minified() {
        "was started with another input".into()
    } else if request.subject.is_some()
        && request.subject.as_deref() != first.start.subject.as_ref().map(|it| &*it.name)
    {
        "does not have that subject".into()
    } else {
        return Ok(Some(id));
    };
    Err(Error::Conflict(format!(
        "the execution {id} exists and {difference}; give the same flow and input to join it, or choose another id"
    )))
}

/// Stores a new execution, as this node's if `execution` is given. False if its id is taken.
async fn create(engine: &Engine, row: Arc<NewExecution>, execution: Option<FreshExecution>) -> Result<bool> {
    if let Some(execution) = execution {
        let (reply, answer) = oneshot::channel();
        engine.node().adopt(Box::new(FreshExecution {
            pending: Some(PendingCreate { row: row.clone(), reply }),
            ..execution
        }));
        // There is none if this id has a driver already.
        if let Ok(is_new) = answer.await {
            return Ok(is_new?);
        }
    }
    let is_new = engine.storage().retry_store(|| engine.store().create(row.clone())).await?;
    engine.announce_work();
    Ok(is_new)
}
