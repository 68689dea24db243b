//! Following forks back to the executions that they were made from.

use loom_engine::{Engine, Result, storage::correlation_hash};
use loom_journal::ExecutionId;
use loom_store::Question;

/// The open gates of `tenant` that have a correlation key, of the first `limit`, and whether
/// there were that many. A fork's do not count while what it was forked from goes on.
pub async fn correlated(
    engine: &Engine,
    tenant: Option<&str>,
    key: &str,
    limit: usize,
) -> Result<(Vec<(ExecutionId, Question)>, bool)> {
    let (all, mut gates) =
        (engine.store().correlated(tenant, &correlation_hash(key), limit).await?, Vec::new());
    let is_full = all.len() == limit;
    for (id, question) in all {
        let mut yields = false;
        for origin in forked_from(engine, &id.root()).await? {
            yields |= engine.store().head(&origin).await?.is_some_and(|head| !head.has_ended());
        }
        gates.extend((!yields).then_some((id, question)));
    }
    Ok((gates, is_full))
}

/// The chains that `chain` descends from by forks, the nearest first.
pub(crate) async fn forked_from(engine: &Engine, chain: &ExecutionId) -> Result<Vec<ExecutionId>> {
    let mut origins = Vec::new();
    while let Some(row) = engine.store().find(origins.last().unwrap_or(chain)).await?
        && let Some((from, _)) = row.forked_from
    {
        origins.push(from.chain());
    }
    Ok(origins)
}
