//! Following forks back to the executions that they were made from.

use loom_engine::{Engine, Result, storage::correlation_hash};
use loom_journal::ExecutionId;
use loom_store::Question;

/// Finds the open gates of `tenant` that have the correlation key `key`.
///
/// A fork's gate is left out until every chain that the fork descends from has ended, because until then an answer
/// belongs to the original. At most `limit` gates are examined. The flag in the result is true if that limit was
/// reached, so that there may be more gates.
pub async fn correlated(
    engine: &Engine,
    tenant: Option<&str>,
    key: &str,
    limit: usize,
) -> Result<(Vec<(ExecutionId, Question)>, bool)> {
    let candidates = engine.store().correlated_questions(tenant, &correlation_hash(key), limit).await?;
    let has_reached_limit = candidates.len() == limit;
    let mut gates = Vec::new();
    for (id, question) in candidates {
        if !has_unfinished_origin(engine, &id.root()).await? {
            gates.push((id, question));
        }
    }
    Ok((gates, has_reached_limit))
}

async fn has_unfinished_origin(engine: &Engine, chain: &ExecutionId) -> Result<bool> {
    let mut is_any_unfinished = false;
    for origin in origins_of(engine, chain).await? {
        let head = engine.store().find_head(&origin).await?;
        is_any_unfinished |= head.is_some_and(|head| !head.has_ended());
    }
    Ok(is_any_unfinished)
}

/// The chains that `chain` descends from by forks, with the nearest first.
pub(super) async fn origins_of(engine: &Engine, chain: &ExecutionId) -> Result<Vec<ExecutionId>> {
    let mut origins = Vec::new();
    while let Some(row) = engine.store().find(origins.last().unwrap_or(chain)).await?
        && let Some((origin, _)) = row.forked_from
    {
        origins.push(origin.chain());
    }
    Ok(origins)
}
