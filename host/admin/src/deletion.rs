//! Deleting a chain with its descendants.

use std::sync::Arc;

use loom_engine::{Engine, Error, Result, catalog::account_prefix};
use loom_journal::{ExecutionId, Status};
use loom_store::{Deletion, Row};

use crate::{holds::check_unheld, private_notes::scopes_ending_with};

const PAGE: usize = 1000;

/// Deletes the chain that `id` belongs to and its descendants, and returns their ids.
pub async fn delete(engine: &Engine, id: &str) -> Result<Vec<ExecutionId>> {
    let chain = engine.history().locate(id).await?.id.chain();
    loop {
        let rows = deletable(engine, &chain).await?;
        if remove(engine, &rows).await? {
            return Ok(rows.into_iter().map(|row| row.id).collect());
        }
    }
}

/// The rows of `chain` and its descendants, its first one first, if nothing needs them.
pub(crate) async fn deletable(engine: &Engine, chain: &ExecutionId) -> Result<Vec<Row>> {
    let first = engine.store().find(chain).await?.ok_or_else(|| Error::no_execution(&chain.0))?;
    check_unheld(engine, chain).await?;
    let root = chain.root();
    if let Some((name, _)) = engine.store().branches(None, Some(&root)).await?.pop() {
        return Err(Error::Conflict(format!(
            "the branch `{name}` names {root}; move or delete the branch first"
        )));
    }
    // A retry of a failed parent asks its children again.
    if *chain != root
        && let Some(parent) = engine.history().outline(&first).await?.start.parent
        && let Some(parent) = engine.store().find(&parent.execution_id).await?
        && (!parent.has_ended() || parent.listing.status == Status::Failed)
    {
        let (id, status) = (parent.id, parent.listing.status);
        return Err(Error::Conflict(format!(
            "{chain} is a child of {id}, which is {status} and may need it"
        )));
    }
    let mut rows = vec![first];
    // Its first execution's children, and then its successors with theirs.
    for (from, before) in [("/", "0"), ("~0", "~:")] {
        let (mut after, before) = (format!("{chain}{from}"), format!("{chain}{before}"));
        while let page = engine.store().scan(&after, &before, PAGE).await?
            && let Some(last) = page.last()
        {
            after = last.id.to_string();
            rows.extend(page);
            check_at_rest(&rows[rows.len().saturating_sub(PAGE)..])?;
        }
    }
    check_at_rest(&rows[..1])?;
    Ok(rows)
}

/// False if something has changed since `rows` were found deletable.
pub(crate) async fn remove(engine: &Engine, rows: &[Row]) -> Result<bool> {
    let scopes = scopes_ending_with(engine, rows).await?.into_iter().collect();
    let chains = rows.iter().filter(|row| row.id == row.id.chain());
    let accounts = chains.map(|row| account_prefix("execution", &row.id.0)).collect();
    let deletion = Arc::new(Deletion { rows: rows.to_vec(), accounts, scopes });
    Ok(engine.storage().retry_store(|| engine.store().delete(deletion.clone())).await?)
}

fn check_at_rest(rows: &[Row]) -> Result<()> {
    rows.iter().find(|row| !row.has_ended()).map_or(Ok(()), |Row { id, .. }| {
        Err(Error::Conflict(format!("{id} has not ended; wait for it, or `loom cancel` it first")))
    })
}
