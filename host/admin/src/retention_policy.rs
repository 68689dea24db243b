//! Finding the `retention` that applies to an execution, and deciding how often to apply it.

use loom_engine::{
    Engine, Error, Result,
    catalog::{Catalog, Project},
};
use loom_journal::Millis;
use loom_manifest::{Retention, Span};
use loom_store::Row;

/// A server makes this many passes within the shortest time that any policy names.
const PASSES_PER_SPAN: u64 = 10;
/// `compact-over` names no time, so it counts as this long. That gives a pass every minute.
const COMPACT_OVER_SPAN: Span = Span(600_000);
const MIN_PERIOD: Millis = 1000;
const MAX_PERIOD: Millis = 3_600_000;

/// How often a server should call [`collect`](crate::collect). Returns `None` if no flow asks for retention.
pub fn retention_period(engine: &Engine) -> Option<Span> {
    let catalog = engine.catalog();
    let flows = catalog.projects.iter().flat_map(Project::flows);
    let policies = flows.filter_map(|(_, flow)| flow.spec()?.retention);
    let shortest = policies.filter_map(shortest_span).min()?;
    Some(Span((shortest.0 / PASSES_PER_SPAN).clamp(MIN_PERIOD, MAX_PERIOD)))
}

fn shortest_span(policy: Retention) -> Option<Span> {
    let spans = [policy.compact_after, policy.delete_after, policy.compact_over.and(Some(COMPACT_OVER_SPAN))];
    spans.into_iter().flatten().min()
}

/// The policy that applies to `row`. A child whose own flow has no policy follows the policy of its root.
pub(crate) async fn effective_policy(
    engine: &Engine,
    catalog: &Catalog,
    row: &Row,
) -> Result<Option<Retention>> {
    let own = own_policy(engine, catalog, row).await?;
    if own.is_none()
        && is_child(row)
        && let Some(root) = engine.store().find(&row.id.root()).await?
    {
        return own_policy(engine, catalog, &root).await;
    }
    Ok(own)
}

/// The `retention` of the flow that `row` runs, as the execution's own project sets it.
pub(crate) async fn own_policy(engine: &Engine, catalog: &Catalog, row: &Row) -> Result<Option<Retention>> {
    match project_of(engine, catalog, row).await? {
        // The policy of an unconfirmed project is not applied, because a damaged deployment may have said to keep more.
        Some(project) if !project.is_unconfirmed => {
            Ok(project.flow(&row.flow).and_then(|flow| flow.spec()?.retention))
        }
        _ => Ok(None),
    }
}

/// The project whose flow `row` runs. The log is read only if the flow's name leaves that in doubt.
async fn project_of<'a>(engine: &Engine, catalog: &'a Catalog, row: &Row) -> Result<Option<&'a Project>> {
    let candidates: Vec<_> =
        catalog.projects.iter().filter(|project| project.flow(&row.flow).is_some()).collect();
    match candidates[..] {
        [] => return Ok(None),
        [only] if catalog.projects.len() == 1 || !is_child(row) => return Ok(Some(only)),
        _ => {}
    }
    match engine.history().outline(row).await {
        Ok(state) => Ok(catalog.project(&state.start)),
        Err(fault @ Error::Store(_)) => Err(fault),
        Err(_) => Ok(None),
    }
}

fn is_child(row: &Row) -> bool {
    row.id.chain() != row.id.root()
}
