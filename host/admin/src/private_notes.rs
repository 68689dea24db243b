//! Finding the notes that an agent has kept for itself, so that they are deleted with it.
//!
//! An agent that has no `memory` setting draws a scope of `loom.memory` at random. Only its log names that scope.

use std::collections::BTreeSet;

use loom_engine::{Engine, Error, Result};
use loom_store::{Filter, Row};

/// The most forks of one execution that are looked through.
const MAX_FORKS: usize = 1000;

/// The store's names for the scopes that nothing could reach once `rows` are deleted.
pub(crate) async fn scopes_ending_with(engine: &Engine, rows: &[Row]) -> Result<BTreeSet<String>> {
    let mut scopes = BTreeSet::new();
    for row in rows {
        scopes.extend(own_scopes(engine, row).await?);
    }
    if scopes.is_empty() {
        return Ok(scopes);
    }
    // A fork replays its origin's draw, and so the two share their notes.
    let mut origins: Vec<_> = rows.iter().map(|row| row.id.clone()).collect();
    let mut relatives = Vec::new();
    for (origin, _) in rows.iter().filter_map(|row| row.forked_from.as_ref()) {
        relatives.extend(engine.store().find(origin).await?);
        origins.push(origin.clone());
    }
    let forks = Filter { forked_from: origins, limit: MAX_FORKS, ..Filter::default() };
    relatives.extend(engine.store().list(&forks).await?);
    for relative in relatives.iter().filter(|relative| rows.iter().all(|row| row.id != relative.id)) {
        let mut used = own_scopes(engine, relative).await?;
        if let Some(latest) = engine.store().head(&relative.id).await?.filter(|head| head.id != relative.id) {
            used.extend(own_scopes(engine, &latest).await?);
        }
        scopes.retain(|scope| !used.contains(scope));
    }
    Ok(scopes)
}

/// A log that is damaged or erased has none, as it must still be possible to delete it.
async fn own_scopes(engine: &Engine, row: &Row) -> Result<BTreeSet<String>> {
    match read_own_scopes(engine, row).await {
        Err(fault @ Error::Store(_)) => Err(fault),
        scopes => Ok(scopes.unwrap_or_default()),
    }
}

async fn read_own_scopes(engine: &Engine, row: &Row) -> Result<BTreeSet<String>> {
    let mut scopes = BTreeSet::new();
    for provider in engine.runtime().inline_providers() {
        scopes.extend(provider.private_scopes(engine.history(), engine.keys(), row).await?);
    }
    Ok(scopes)
}
