//! Starting an execution, or joining the one that already has the requested id.

use std::sync::Arc;

use loom_journal::{
    Digest, ExecutionId, Key, Link, Millis, Sequence,
    payload::{ProjectRef, Start, Subject},
};
use loom_store::{NewExecution, WrappedKey};
use tokio::sync::oneshot;

use super::{
    Release, StartRequest,
    deploy::{DeployOutcome, store_release},
    mail::check_not_imported,
    start_request::CheckedStart,
};
use crate::{
    catalog::{Catalog, Flow, edit::Purpose},
    clock::after,
    engine::Engine,
    error::{Error, Result},
    execution::{FreshExecution, PendingCreate, Supervisor, WriteContext},
    notify::Watch,
};

/// The number of characters in an id that the engine generates.
const GENERATED_ID_LENGTH: usize = 20;

/// Which node runs a new execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// This node runs the execution at once, if it can. Otherwise the execution is queued.
    Here,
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
    let catalog = release.map_or(&*deployed, |release| &release.catalog);
    let checked = request.check(catalog);

    // Most starts just try to create the execution, and join it if the id is taken. A start must look first if
    // it would store a release or a subject's key on the way. It must also look before it reports a failed
    // check, because it may still join.
    let is_plain = release.is_none() && checked.as_ref().is_ok_and(|checked| checked.subject.is_none());
    if !is_plain
        && let Some(id) = request.id_to_join(&catalog.limits)?
        && try_join(engine, &id, request).await?
    {
        if let Some(release) = release {
            deploy_for_run(engine, release).await?;
        }
        return Ok((id, None));
    }

    let checked = checked?;
    let project = match release {
        Some(release) => deploy_for_run(engine, release).await?,
        None => membership_of_flow(&deployed, &request.flow),
    };
    let (row, execution) = build_execution(engine, request, checked, project).await?;
    let id = row.id.clone();
    let runs_here = placement == Placement::Here
        && engine.node().has_capacity_for(&id)
        && !engine.node().leaves_unowned(row.label.as_deref(), 0);
    let watch = engine.watch(&id);
    if create(engine, Arc::new(row), runs_here.then_some(execution)).await? {
        Ok((id, Some(watch)))
    } else if try_join(engine, &id, request).await? {
        Ok((id, None))
    } else {
        // The id is free, so the store has refused the execution for its subject.
        Err(Error::subject_is_closing())
    }
}

/// Returns true if the execution `id` exists and matches `request`, and false if it does not exist.
/// An execution that does not match is an error.
async fn try_join(engine: &Engine, id: &ExecutionId, request: &StartRequest) -> Result<bool> {
    let Some(row) = engine.storage().retry_store(|| engine.store().find(id)).await? else { return Ok(false) };
    check_not_imported(&row)?;
    let existing = engine.history().state(&row, Some(Sequence(0))).await?;
    let existing_subject = existing.start.subject.as_ref().map(|subject| &*subject.name);
    let difference = if *row.flow != *request.flow {
        format!("runs the flow `{}`", row.flow)
    } else if existing.start.input.minified() != request.input.minified() {
        "was started with another input".into()
    } else if request.subject.is_some() && request.subject.as_deref() != existing_subject {
        "does not have that subject".into()
    } else {
        return Ok(true);
    };
    Err(Error::Conflict(format!(
        "the execution {id} exists and {difference}; give the same flow and input to join it, or choose another id"
    )))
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

/// The project and the deployment that a new execution of the flow `name` belongs to.
fn membership_of_flow(catalog: &Catalog, name: &str) -> Option<ProjectRef> {
    let project = catalog.project_of_flow(name)?;
    Some(ProjectRef { id: project.id.clone(), deployment: catalog.version })
}

/// Builds the row and the first state of a new execution. It stores nothing except a new subject's key.
async fn build_execution(
    engine: &Engine,
    request: &StartRequest,
    CheckedStart { flow, subject }: CheckedStart<'_>,
    project: Option<ProjectRef>,
) -> Result<(NewExecution, FreshExecution)> {
    let tenant = request.tenant.as_deref();
    let id = match &request.id {
        Some(id) => ExecutionId::for_tenant(tenant, id),
        None => ExecutionId::for_tenant(tenant, &engine.clock().entropy().to_string()[..GENERATED_ID_LENGTH]),
    };
    let sealing = match subject {
        Some(name) => Sealing::for_subject(engine, tenant, &name, flow).await?,
        None => Sealing::default(),
    };
    let now = engine.now();
    let start = start_event(engine, request, flow, sealing.subject, project, now);
    let writer = WriteContext {
        encoder: engine.keys().encoder(Link::default(), sealing.key),
        wrapped_key: sealing.wrapped_key,
        lease: engine.storage().lease(),
    };
    let label = flow.spec().and_then(|spec| spec.label.clone());
    Ok(FreshExecution::new(id, request.flow.as_str().into(), start, now, &writer, label))
}

/// What an execution needs in order to seal its subject's data. With no subject, every field is `None`.
#[derive(Default)]
struct Sealing {
    subject: Option<Subject>,
    /// The key of the execution's family.
    key: Option<Arc<Key>>,
    /// `key`, wrapped under the subject's key.
    wrapped_key: Option<WrappedKey>,
}

impl Sealing {
    async fn for_subject(engine: &Engine, tenant: Option<&str>, name: &str, flow: &Flow) -> Result<Self> {
        let key = Arc::new(Key::generate());
        let wrapped_key =
            engine.storage().retry_store_errors(|| engine.keys().seal(tenant, name, &key)).await?;
        let subject = Subject {
            name: name.into(),
            salt: Digest::of(&[key.hash(b"salt").as_bytes()]),
            sensitive: flow.has_sensitive_subject().then_some(true),
        };
        Ok(Self { subject: Some(subject), key: Some(key), wrapped_key: Some(wrapped_key) })
    }
}

/// The first event of an execution that has no parent and no predecessor.
fn start_event(
    engine: &Engine,
    request: &StartRequest,
    flow: &Flow,
    subject: Option<Subject>,
    project: Option<ProjectRef>,
    now: Millis,
) -> Start {
    Start {
        input: request.input.clone(),
        code_fingerprint: flow.module.clone(),
        export: flow.export.clone(),
        seed: engine.clock().entropy(),
        depth: 0,
        entry: flow.entry_name().cloned(),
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
        deadline: flow.spec().and_then(|spec| spec.deadline).map(|span| after(now, span.0)),
    }
}

/// Stores a new execution. If `to_run_here` is given, a driver on this node stores it and runs it.
/// Returns false if the id is taken, or if the execution's subject is being erased.
async fn create(
    engine: &Engine,
    row: Arc<NewExecution>,
    to_run_here: Option<FreshExecution>,
) -> Result<bool> {
    if let Some(execution) = to_run_here {
        let (reply, from_driver) = oneshot::channel();
        let pending = Some(PendingCreate { row: row.clone(), reply });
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
