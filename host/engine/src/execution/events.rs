//! Turning a published event into the starts of its subscribers.
//!
//! The id of each start is made from the flow, the event's type and the event's id. That alone makes an event
//! start each flow once.

use loom_journal::ExecutionId;

use super::{By, DriverContext, StartCause, StartRequest, start_request::event_run_id};
use crate::{
    error::{Error, Result},
    tools::PublishedEvent,
};

/// The start of one subscriber.
pub(crate) struct EventStart {
    pub(crate) id: ExecutionId,
    /// This is `None` if the event has started the flow before.
    pub(crate) request: Option<StartRequest>,
}

/// Returns a start for each subscriber of `event`. If any subscriber would refuse its start, this fails.
pub(crate) async fn starts_for_event(
    context: &DriverContext,
    event: &PublishedEvent,
    by: &By,
) -> Result<Vec<EventStart>> {
    let catalog = context.deployments.current();
    catalog.limits.check_name("the event's type", &event.event_type).map_err(Error::Invalid)?;
    catalog.limits.check_name("the event's id", &event.id).map_err(Error::Invalid)?;
    catalog.check_tenant(event.tenant.as_deref())?;
    let mut starts = Vec::new();
    for (name, _) in catalog.subscribers(&event.event_type) {
        let own_id = event_run_id(name, &event.event_type, &event.id);
        let id = ExecutionId::for_tenant(event.tenant.as_deref(), &own_id);
        if context.storage.store().find(&id).await?.is_some() {
            starts.push(EventStart { id, request: None });
            continue;
        }
        let request = StartRequest {
            tenant: event.tenant.clone(),
            subject: event.subject.clone(),
            owner: by.clone(),
            cause: StartCause::Event,
            ..StartRequest::new(name, event.payload.clone(), Some(&own_id))
        };
        request.check(&catalog)?;
        starts.push(EventStart { id, request: Some(request) });
    }
    Ok(starts)
}
