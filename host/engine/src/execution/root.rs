//! Building an execution that has no parent, from a request that has been checked.

use std::sync::Arc;

use loom_journal::{
    Digest, ExecutionId, Key, Link, Millis, State,
    payload::{ProjectRef, Start, Subject},
};
use loom_manifest::Priority;
use loom_store::{EndedRun, FirstWait, NewExecution, NewMail, Row, WrappedKey};

use super::{
    DriverContext, FreshExecution, StartCause, StartRequest, WriteContext, start_request::CheckedStart,
};
use crate::{
    catalog::{Catalog, Flow, chain_account_prefix},
    clock::after,
    error::{Error, Result},
    storage::seal_text,
};

/// The number of characters in an id that the engine generates.
const GENERATED_ID_LENGTH: usize = 20;

/// The project and the deployment that a new execution of the flow `name` belongs to.
pub(crate) fn membership_of_flow(catalog: &Catalog, name: &str) -> Option<ProjectRef> {
    let project = catalog.project_of_flow(name)?;
    Some(ProjectRef { id: project.id.clone(), deployment: catalog.version })
}

/// Builds the row and the first state of a new execution, which follows `previous` if its id is started anew.
/// It stores nothing except new keys.
pub(crate) async fn build_execution(
    context: &DriverContext,
    request: &StartRequest,
    CheckedStart { flow, subject, mut attributes }: CheckedStart<'_>,
    project: Option<ProjectRef>,
    previous: Option<(Row, State)>,
) -> Result<(NewExecution, FreshExecution)> {
    let tenant = request.tenant.as_deref();
    let id = match (&previous, &request.id) {
        (Some((head, _)), _) => head.id.successor(),
        (None, Some(id)) => ExecutionId::for_tenant(tenant, id),
        (None, None) => ExecutionId::for_tenant(
            tenant,
            &context.storage.clock().entropy().to_string()[..GENERATED_ID_LENGTH],
        ),
    };
    let sealing = match (&previous, subject) {
        (Some((head, state)), subject) => Sealing::of_chain(context, head, state, subject).await?,
        (None, Some(name)) => Sealing::for_subject(context, tenant, &name, flow).await?,
        (None, None) => Sealing::default(),
    };
    let now = context.storage.clock().now();
    let mut start = start_event(context, request, flow, sealing.subject, project, now);
    if let Some((_, state)) = &previous {
        if start.entity.is_some() {
            attributes = state.attributes.clone();
        } else {
            start.run = Some(id.clone());
        }
        // A late answer to one of the earlier run's gates must not answer a gate of this run.
        start.earlier_gates = Some(state.gates_so_far());
    }
    let attribute_terms = context.keys.attribute_terms(&attributes, start.subject.is_some()).await?;
    start.attributes = Some(attributes).filter(|attributes| !attributes.is_empty());
    let first_mail = request.first_mail.clone().map(|mail| NewMail {
        to: id.clone(),
        body: seal_text(sealing.key.as_deref(), mail.body),
        ..mail
    });
    let catalog = context.deployments.current();
    let queue = catalog.start_queue(&request.flow, &start);
    if queue.is_some() || start.not_before.is_some() {
        start.needs_admission = Some(true);
        start.deadline = None;
    }
    // A delayed start joins its queue only when its time has come.
    let mut ticket = None;
    if let Some(queue) = queue.filter(|_| start.not_before.is_none()) {
        let secret = context.keys.queue_key_if(queue.has_keys()).await?;
        ticket = Some(queue.ticket(&id, &start, &start.input, secret));
    }
    let writer = WriteContext {
        encoder: context.keys.encoder(Link::default(), sealing.key),
        wrapped_key: sealing.wrapped_key,
        lease: context.storage.lease(),
    };
    let label = flow.spec().and_then(|spec| spec.label.clone());
    let (mut row, execution) =
        FreshExecution::new(id, request.flow.as_str().into(), start, now, &writer, label);
    row.attribute_terms = attribute_terms;
    row.is_unowned |= first_mail.is_some();
    row.first_mail = first_mail;
    if let Some(ticket) = ticket {
        row.first_wait = FirstWait::Queue(ticket);
    }
    if let Some((head, state)) = previous {
        let prune_at = catalog.prune_time(&state.start, now);
        row.is_unowned = true;
        row.follows =
            Some(EndedRun { accounts: chain_account_prefix(&head.id.chain()), head: head.id, prune_at });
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
    async fn of_chain(
        context: &DriverContext,
        head: &Row,
        state: &State,
        subject: Option<String>,
    ) -> Result<Self> {
        let earlier = state.start.subject.clone();
        if subject.as_deref() != earlier.as_ref().map(|subject| &*subject.name) {
            return Err(Error::Conflict(format!(
                "{} can run anew only for the subject that it had; choose another id",
                head.id.chain()
            )));
        }
        let key = context.storage.retry_store_errors(|| context.keys.key_of(head)).await?;
        Ok(Self { subject: earlier, key, wrapped_key: head.wrapped_key.clone() })
    }

    async fn for_subject(
        context: &DriverContext,
        tenant: Option<&str>,
        name: &str,
        flow: &Flow,
    ) -> Result<Self> {
        let key = Arc::new(Key::generate());
        let wrapped_key =
            context.storage.retry_store_errors(|| context.keys.seal(tenant, name, &key)).await?;
        let subject = Subject {
            name: name.into(),
            salt: Digest::of(&[key.hash(b"salt").as_bytes()]),
            sensitive: flow.has_sensitive_subject().then_some(true),
        };
        Ok(Self { subject: Some(subject), key: Some(key), wrapped_key: Some(wrapped_key) })
    }
}

/// The first event of an execution that has no parent and no predecessor.
pub(super) fn start_event(
    context: &DriverContext,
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
        seed: context.storage.clock().entropy(),
        depth: 0,
        entry: flow.entry_name().cloned(),
        parent: None,
        grants: None,
        owner: request.owner.as_ref().map(|owner| owner.name.clone()),
        owner_identity: request.owner.as_ref().and_then(|owner| owner.identity.clone()),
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
        attributes: None,
        entity: if let StartCause::Entity(key) = &request.cause { Some(key.clone()) } else { None },
        works_for: None,
    }
}
