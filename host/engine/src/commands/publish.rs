//! Publishing an event, which starts every flow that subscribes to its type.

use futures_util::future::try_join_all;
use loom_journal::ExecutionId;

use super::{Placement, start};
use crate::{
    engine::Engine,
    error::Result,
    execution::{By, starts_for_event},
    tools::PublishedEvent,
};

/// What publishing an event has done.
pub struct Published {
    /// The execution that the event has started in each subscriber, now or earlier.
    pub executions: Vec<ExecutionId>,
    /// True if the event had subscribers, and had started all of them before.
    pub is_repeat: bool,
}

/// Starts the subscribers of `event`. If any of them would refuse its start, this starts none.
///
/// Each start is a write of its own. After a crash, publishing the event again starts the rest.
pub async fn publish(
    engine: &Engine,
    event: &PublishedEvent,
    by: &By,
    placement: Placement,
) -> Result<Published> {
    engine.refresh_catalog().await?;
    let starts = starts_for_event(engine.context(), event, by).await?;
    let requests = starts.iter().filter_map(|start| start.request.as_ref());
    let started = try_join_all(requests.map(|request| start(engine, request, None, placement))).await?;
    let is_repeat = started.is_empty() && !starts.is_empty();
    Ok(Published { executions: starts.into_iter().map(|start| start.id).collect(), is_repeat })
}
