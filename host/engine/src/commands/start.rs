//! Starting an execution, or joining the one that already has the requested id.

use std::sync::Arc;

use loom_journal::{
    Digest, ExecutionId, Key, Link, Millis, State,
    payload::{ProjectRef, Start, Subject},
};
use loom_manifest::Priority;
use loom_store::{EndedRun, FirstWait, NewExecution, Row, WrappedKey};
use tokio::sync::oneshot;

use super::{
    IfEnded, Release, StartRequest,
    deploy::{DeployOutcome, store_release},
    join::{Existing, find_existing},
    start_request::CheckedStart,
};
use crate::{
    catalog::{Catalog, Flow, chain_account_prefix, edit::Purpose},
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
    let catalog = release.map_or(&*deployed, |release| &release.catalog);
    let checked = request.check(catalog);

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
    let (row, execution) = build_execution(engine, request, checked, project, previous).await?;
    let id = row.id.clone();
    let node = engine.node();
    let runs_here = placement != Placement::Queued
        && !row.is_unowned
        && !node.leaves_unowned(node.parties_of(&id, &row.flow), row.label.as_deref(), 0);
    let watch = engine.watch(&id);
    if create(engine, Arc::new(row), runs_here.then_some(execution), placement).await? {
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

/// The project and the deployment that a new execution of the flow `name` belongs to.
fn membership_of_flow(catalog: &Catalog, name: &str) -> Option<ProjectRef> {
    let project = catalog.project_of_flow(name)?;
    Some(ProjectRef { id: project.id.clone(), deployment: catalog.version })
}

/// Builds the row and the first state of a new execution, which follows `previous` if its id is started anew.
/// It stores nothing except new keys.
async fn build_execution(
    engine: &Engine,
    request: &StartRequest,
    CheckedStart { flow, subject }: CheckedStart<'_>,
    project: Option<ProjectRef>,
    previous: Option<(Row, State)>,
) -> Result<(NewExecution, FreshExecution)> {
    let tenant = request.tenant.as_deref();
    let id = match (&previous, &request.id) {
        (Some((head, _)), _) => head.id.successor(),
        (None, Some(id)) => ExecutionId::for_tenant(tenant, id),
        (None, None) => {
            ExecutionId::for_tenant(tenant, &engine.clock().entropy().to_string()[..GENERATED_ID_LENGTH])
        }
    };
    let sealing = match (&previous, subject) {
        (Some((head, state)), subject) => Sealing::of_chain(engine, head, state, subject).await?,
        (None, Some(name)) => Sealing::for_subject(engine, tenant, &name, flow).await?,
        (None, None) => Sealing::default(),
    };
    let now = engine.now();
    let mut start = start_event(engine, request, flow, sealing.subject, project, now);
    if let Some((_, state)) = &previous {
        start.run = Some(id.clone());
        // A late answer to one of the earlier run's gates must not answer a gate of this run.
        start.earlier_gates = Some(state.gates_so_far());
    }
    let catalog = engine.catalog();
    let queue = catalog.start_queue(&request.flow, &start);
    if queue.is_some() || start.not_before.is_some() {
        start.needs_admission = Some(true);
        start.deadline = None;
    }
    // A delayed start joins its queue only when its time has come.
    let mut ticket = None;
    if let Some(queue) = queue.filter(|_| start.not_before.is_none()) {
        let secret = engine.keys().queue_key_if(queue.has_keys()).await?;
        ticket = Some(queue.ticket(&id, &start, &start.input, secret));
    }
    let writer = WriteContext {
        encoder: engine.keys().encoder(Link::default(), sealing.key),
        wrapped_key: sealing.wrapped_key,
        lease: engine.storage().lease(),
    };
    let label = flow.spec().and_then(|spec| spec.label.clone());
    let (mut row, execution) =
        FreshExecution::new(id, request.flow.as_str().into(), start, now, &writer, label);
    if let Some(ticket) = ticket {
        row.first_wait = FirstWait::Queue(ticket);
    }
    if let Some((head, _)) = previous {
        row.is_unowned = true;
        row.follows = Some(EndedRun { accounts: chain_account_prefix(&head.id.chain()), head: head.id });
    }
    Ok((row, execution))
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
    /// A chain has one mailbox and one key, so a new run must have the subject of the run that ended with `head`.
    async fn of_chain(engine: &Engine, head: &Row, state: &State, subject: Option<String>) -> Result<Self> {
        let earlier = state.start.subject.clone();
        if subject.as_deref() != earlier.as_ref().map(|subject| &*subject.name) {
            return Err(Error::Conflict(format!(
                "{} can run anew only for the subject that it had; choose another id",
                head.id.chain()
            )));
        }
        let key = engine.storage().retry_store_errors(|| engine.keys().key_of(head)).await?;
        Ok(Self { subject: earlier, key, wrapped_key: head.wrapped_key.clone() })
    }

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
        needs_admission: None,
        not_before: request.not_before.filter(|time| *time > now).map(|time| after(time, 0)),
        priority: request.priority.or_else(|| flow.spec()?.priority).map(Priority::points),
        places: None,
        run: None,
    }
}

/// Stores a new execution. If `to_run_here` is given, a driver on this node stores it and runs it.
/// Returns false if the id is taken, or if the execution's subject is being erased.
async fn create(
    engine: &Engine,
    row: Arc<NewExecution>,
    to_run_here: Option<FreshExecution>,
    placement: Placement,
) -> Result<bool> {
    if let Some(execution) = to_run_here {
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
