//! Publishing events.

use loom_engine::{commands, tools::PublishedEvent};
use loom_journal::ExecutionId;

use crate::{
    access::{Action, Caller},
    context::Context,
    error::Result,
    operations::operation::{Operation, Route, requests},
    views::{Delivery, Value, json_or_null, responses},
};

requests! {
    /// Publishes an event, which starts every flow that lists its type under `on`.
    Publish {
        /// The event's type.
        #[serde(rename = "type")]
        event_type: String;
        /// The input of the flows. The default is `null`.
        payload: Value,
        /// Makes the request safe to repeat: events with one type and one id start each flow once.
        id: String,
        /// The tenant to run the flows for. A tenant's own token may leave this out.
        tenant: String,
        /// The data subject whose data the event holds.
        subject: String
    }
}

responses! {
    /// Confirms that an event's executions are on disk.
    Publication {
        /// The event's id.
        id: String,
        /// The execution of each flow that subscribes.
        executions: Vec<ExecutionId>,
        /// This is `duplicate` if the event had started all of them before.
        delivery: Delivery
    }
}

impl Operation for Publish {
    type Output = Publication;
    const ROUTE: Route = Route::post("/v1/events", Action::Publish);

    async fn run(self, context: &Context, caller: &Caller) -> Result<Publication> {
        let engine = &context.engine;
        if !caller.grant.flows.is_empty() {
            let release = commands::deployed(engine).await?;
            let subscribes =
                |flow: &&str| release.flow_spec(flow).is_some_and(|it| it.on.contains(&self.event_type));
            release.flows().filter(subscribes).try_for_each(|flow| caller.require_flow(flow))?;
        }
        let event = PublishedEvent {
            event_type: self.event_type,
            id: self.id.unwrap_or_else(|| engine.clock().entropy().to_string()),
            payload: json_or_null(self.payload),
            tenant: caller.resolve_tenant(self.tenant)?,
            subject: self.subject,
        };
        let published = commands::publish(engine, &event, &caller.by(), context.placement()).await?;
        let delivery = if published.is_repeat { Delivery::Duplicate } else { Delivery::Accepted };
        Ok(Publication { id: event.id, executions: published.executions, delivery })
    }
}
