//! Finding the notes that an agent has kept for itself, so that they are deleted with the agent.
//!
//! An agent that has no `memory` setting picks a random scope of `loom.memory`. Only its log names that scope.

use std::collections::BTreeSet;

use loom_engine::{Engine, Error, Result};
use loom_store::{Filter, Row};

/// The most forks that one deletion searches for a shared scope.
const MAX_FORKS: usize = 1000;

/// The store's names for the scopes that no execution could reach once `rows` are deleted.
pub(crate) async fn orphaned_scopes(engine: &Engine, rows: &[Row]) -> Result<BTreeSet<String>> {
    let mut scopes = BTreeSet::new();
    for row in rows {
        scopes.extend(private_scopes(engine, row).await?);
    }
    if scopes.is_empty() {
        return Ok(scopes);
    }
    // A fork replays its origin's random choice of a scope, so the two share their notes.
    for relative in relatives_by_fork(engine, rows).await? {
        let mut in_use = private_scopes(engine, &relative).await?;
        if let Some(head) = engine.store().find_head(&relative.id).await?
            && head.id != relative.id
        {
            in_use.extend(private_scopes(engine, &head).await?);
        }
        scopes.retain(|scope| !in_use.contains(scope));
    }
    Ok(scopes)
}

/// The origins of `rows`, the forks of `rows`, and the other forks of those origins. `rows` themselves are left out.
async fn relatives_by_fork(engine: &Engine, rows: &[Row]) -> Result<Vec<Row>> {
    let mut relatives = Vec::new();
    let mut forked_from: Vec<_> = rows.iter().map(|row| row.id.clone()).collect();
    for row in rows {
        if let Some((origin, _)) = &row.forked_from {
            relatives.extend(engine.store().find(origin).await?);
            forked_from.push(origin.clone());
        }
    }
    let forks = Filter { forked_from, limit: MAX_FORKS, ..Filter::default() };
    relatives.extend(engine.store().list(&forks).await?);
    relatives.retain(|relative| rows.iter().all(|row| row.id != relative.id));
    Ok(relatives)
}

/// The private scopes that the log of `row` names. A damaged or erased log counts as naming none, because it must
/// still be possible to delete that log.
async fn private_scopes(engine: &Engine, row: &Row) -> Result<BTreeSet<String>> {
    let mut scopes = BTreeSet::new();
    for provider in engine.runtime().inline_providers() {
        match provider.private_scopes(engine.history(), engine.keys(), row).await {
            Ok(found) => scopes.extend(found),
            Err(fault @ Error::Store(_)) => return Err(fault),
            Err(_) => return Ok(BTreeSet::new()),
        }
    }
    Ok(scopes)
}
