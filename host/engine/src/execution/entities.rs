//! Finding the chain that a request goes to, and running an entity's queries.
//!
//! The entity of the flow `counter` with the key `k` is the chain `counter:k`.

use std::{future::poll_fn, sync::Arc};

use loom_journal::{
    Body, Event, ExecutionId, Failure, Json, Meta, Outcome, Sequence, State, Status, code, entity_input,
    payload::Ending, state_in_entity_input,
};
use loom_store::{NewExecution, Row};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    By, DriverContext, FreshExecution, StartCause, StartRequest, build_execution,
    flow_run::{ALWAYS_MUTED, FlowRun, FlowStop},
    membership_of_flow,
    root::start_event,
    start_request::entity_id,
};
use crate::{
    catalog::{Catalog, Flow},
    error::{Error, Result},
    guest::{Exit, check_payload},
    history::Redaction,
    tools::{Callee, EntityRef, OutgoingRequest},
};

/// How many events one read takes while it looks backwards for an entity's state.
const STATE_PAGE: u64 = 8;

impl EntityRef {
    /// The id of the entity's chain.
    pub fn chain(&self) -> ExecutionId {
        ExecutionId::for_tenant(self.tenant.as_deref(), &entity_id(&self.flow, &self.key))
    }

    fn start_request(&self, input: Json, owner: By) -> StartRequest {
        let request = StartRequest::new(&self.flow, input, Some(&entity_id(&self.flow, &self.key)));
        let cause = StartCause::Entity(self.key.as_str().into());
        StartRequest { tenant: self.tenant.clone(), owner, cause, ..request }
    }

    /// Checks the entity's key and tenant, and returns its deployed flow.
    pub(crate) fn check<'a>(&self, catalog: &'a Catalog) -> Result<&'a Flow> {
        catalog
            .limits_of_flow(&self.flow)
            .check_name("the entity's key", &self.key)
            .map_err(Error::Invalid)?;
        catalog.check_tenant(self.tenant.as_deref())?;
        self.deployed(catalog)
    }

    fn deployed<'a>(&self, catalog: &'a Catalog) -> Result<&'a Flow> {
        let flow = catalog.flow(&self.flow)?;
        if !flow.is_entity() {
            return Err(Error::Invalid(format!("`{}` is a flow, and not an entity", self.flow)));
        }
        Ok(flow)
    }

    /// The latest execution of the entity, if it exists.
    async fn head(&self, context: &DriverContext) -> Result<Option<Row>> {
        let head = context.storage.store().find_head(&self.chain()).await?;
        if let Some(head) = &head
            && (*head.flow != *self.flow || head.is_imported)
        {
            return Err(Error::Conflict(format!("the id {} belongs to another execution", self.chain())));
        }
        Ok(head)
    }
}

impl OutgoingRequest {
    /// The id of the chain that handles the request.
    pub fn chain(&self) -> ExecutionId {
        match &self.callee {
            Callee::Execution(id) => id.chain(),
            Callee::Entity(entity) => entity.chain(),
        }
    }

    /// Makes the checks that need only the catalog. Returns the entity if the request is one of its queries.
    pub(crate) fn check(&self, catalog: &Catalog) -> Result<Option<&EntityRef>> {
        let Self { callee, name, payload } = self;
        let entity = if let Callee::Entity(entity) = callee { Some(entity) } else { None };
        let limits = entity.map_or(catalog.limits, |entity| catalog.limits_of_flow(&entity.flow));
        limits.check_name("the request's name", name).map_err(Error::Invalid)?;
        limits.check_value("the request's payload", payload).map_err(Error::Invalid)?;
        let Some(entity) = entity else { return Ok(None) };
        let interface = &entity.check(catalog)?.interface;
        let missing = || Error::NotFound(interface.describe_missing_handler(&entity.flow, name));
        let signature = interface.signature(name).ok_or_else(missing)?;
        check_payload(name, signature.input_schema.as_ref(), payload).map_err(Error::Invalid)?;
        Ok(interface.query(name).map(|_| entity))
    }
}

/// Where a request can be delivered.
pub(crate) enum Destination {
    /// This is the head of the chain.
    Existing(Box<Row>),
    /// The request's entity must first be stored. It is new, or it goes on after a cancellation or a failure.
    New(Box<(NewExecution, FreshExecution)>),
}

/// Finds the chain of `callee`. It stores nothing except new keys.
///
/// `may_create` is false once the caller has tried to store the entity. Only its subject can have kept it from that.
pub(crate) async fn find_destination(
    context: &DriverContext,
    callee: &Callee,
    by: &By,
    may_create: bool,
) -> Result<Destination> {
    let entity = match callee {
        Callee::Entity(entity) => entity,
        Callee::Execution(id) => {
            let head =
                context.storage.store().find_head(id).await?.ok_or_else(|| Error::no_execution(&id.0))?;
            if head.is_imported {
                return Err(Error::Conflict(format!("{id} was imported, and never runs")));
            }
            return Ok(Destination::Existing(Box::new(head)));
        }
    };
    let previous = match entity.head(context).await? {
        None if may_create => None,
        None => return Err(Error::subject_is_closing()),
        Some(head)
            if may_create
                && matches!(head.listing.status, Status::Cancelled | Status::Failed)
                && head.has_ended() =>
        {
            let closing = context.storage.store().subjects(None).await?;
            if head
                .wrapped_key
                .as_ref()
                .is_some_and(|key| closing.iter().any(|subject| subject.id == key.subject))
            {
                return Err(Error::subject_is_closing());
            }
            let state = context.history.state(&head, None).await?;
            Some((head, state))
        }
        Some(head) => return Ok(Destination::Existing(Box::new(head))),
    };
    let input = previous.as_ref().and_then(|(_, state)| state.next_entity_input());
    let request = entity.start_request(input.unwrap_or_else(|| entity_input(&entity.key, None)), by.clone());
    let catalog = context.deployments.current();
    let project = membership_of_flow(&catalog, &entity.flow);
    let built = build_execution(context, &request, request.check(&catalog)?, project, previous).await?;
    Ok(Destination::New(Box::new(built)))
}

/// The latest state of the entity whose head is `head`. It is `None` while the entity has its initial state.
async fn committed_state(context: &DriverContext, head: &Row) -> Result<Option<Json>> {
    let mut end = head.tip.next().0;
    while end > 0 {
        let from = end.saturating_sub(STATE_PAGE);
        let mut page = Vec::new();
        // A read returns fewer events than it is asked for if they are large.
        while let missing @ 1.. = end - from - page.len() as u64 {
            page.extend(
                context.history.events(head, Sequence(end - missing), missing, Redaction::Exact).await?,
            );
        }
        for record in page.iter().rev() {
            match record.decode()?.body {
                Body::HandlerReturned(reply) if reply.state.is_some() => return Ok(reply.state),
                Body::Started(start) => return Ok(state_in_entity_input(&start.input)),
                _ => {}
            }
        }
        end = from;
    }
    Ok(None)
}

/// Runs a query on an entity's committed state, in an instance of the deployed code that is then dropped.
/// The caller must hold a slot for that instance.
pub(crate) async fn query(
    context: &DriverContext,
    entity: &EntityRef,
    name: &str,
    payload: &Json,
) -> Result<Outcome> {
    #[derive(Serialize)]
    struct Input<'a> {
        key: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        state: Option<Arc<RawValue>>,
        query: &'a str,
        payload: Arc<RawValue>,
    }
    let catalog = context.deployments.current();
    let flow = entity.deployed(&catalog)?;
    let state = match entity.head(context).await? {
        Some(head) => committed_state(context, &head).await?.map(|state| state.raw()),
        None => None,
    };
    let input = Json::of(&Input { key: &entity.key, state, query: name, payload: payload.raw() });
    let now = context.storage.clock().now();
    let project = membership_of_flow(&catalog, &entity.flow);
    let start = start_event(context, &entity.start_request(input, None), flow, None, project, now);
    let allowance = catalog.allowance(&start);
    let first = Event {
        sequence: Sequence(0),
        timestamp: now,
        meta: Meta::default(),
        body: Body::Started(start.into()),
    };
    let state = State::new(entity.chain(), entity.flow.as_str().into(), &first)?;
    let module = context.modules.load(&flow.module).await.map_err(Error::Locked)?;
    let outcome = loop {
        let mut run = FlowRun::new(&state, module.clone(), allowance, None, ALWAYS_MUTED);
        break match poll_fn(|cx| run.poll(&state, cx)).await {
            FlowStop::Exit(Exit::Shortage(why)) => {
                drop(run);
                context.capacity.free_memory(&why).await;
                continue;
            }
            FlowStop::Exit(Exit::Returned(Ending::Completed(output))) => Ok(output),
            FlowStop::Exit(Exit::Returned(Ending::Failed(failure))) => Err(failure),
            FlowStop::Exit(Exit::Trapped(why)) => Err(Failure::permanent(code::TRAP, why)),
            FlowStop::Exit(Exit::OverLimit(why)) => Err(Failure::permanent(code::LIMIT, why)),
            _ => {
                Err(Failure::permanent(code::INVALID, "a query can only read its state; make this a handler"))
            }
        };
    };
    let limits = catalog.limits_of(&state.start);
    let checked = match &outcome {
        Ok(output) => limits.check_value("the query's output", output),
        Err(failure) => limits.check_failure("the query's failure", failure),
    };
    Ok(checked.map_err(|why| Failure::permanent(code::LIMIT, why)).and(outcome))
}
