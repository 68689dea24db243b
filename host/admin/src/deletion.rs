//! Deleting a chain with its descendants.

use std::sync::Arc;

use loom_engine::{Engine, Error, Result, catalog::chain_account_prefix};
use loom_journal::{ExecutionId, Status};
use loom_store::{Deletion, Row};

use crate::{holds::check_family_not_held, private_notes::orphaned_scopes};

/// The most rows that one read asks the store for.
const PAGE: usize = 1000;

/// Deletes the chain that `id` belongs to, with its descendants. Returns the ids of the deleted executions.
pub async fn delete(engine: &Engine, id: &str) -> Result<Vec<ExecutionId>> {
    let chain = engine.history().locate(id).await?.id.chain();
    loop {
        let rows = deletable_rows(engine, &chain).await?;
        if try_delete(engine, &rows).await? {
            return Ok(rows.into_iter().map(|row| row.id).collect());
        }
    }
}

/// The rows of `chain` and of its descendants, starting with the chain's first execution.
/// Fails if any of them may not be deleted.
pub(crate) async fn deletable_rows(engine: &Engine, chain: &ExecutionId) -> Result<Vec<Row>> {
    let first = engine.store().find(chain).await?.ok_or_else(|| Error::no_execution(&chain.0))?;
    check_family_not_held(engine, chain).await?;
    let root = chain.root();
    if let Some((name, _)) = engine.store().branches(None, Some(&root)).await?.pop() {
        return Err(Error::Conflict(format!(
            "the branch `{name}` names {root}; move or delete the branch first"
        )));
    }
    if *chain != root {
        check_not_needed_by_parent(engine, &first).await?;
    }

    let mut rows = vec![first];
    // The ids of the first execution's descendants begin with `CHAIN/`, and `0` is the byte after `/`.
    append_ended_rows(engine, format!("{chain}/"), &format!("{chain}0"), &mut rows).await?;
    // The ids of the successors and their descendants begin with `CHAIN~` and a digit, and `:` is the byte after `9`.
    append_ended_rows(engine, format!("{chain}~0"), &format!("{chain}~:"), &mut rows).await?;
    check_ended(&rows[..1])?;
    Ok(rows)
}

/// A parent needs its children until it ends. A failed parent still needs them, because a retry asks them again.
async fn check_not_needed_by_parent(engine: &Engine, child: &Row) -> Result<()> {
    let Some(parent) = engine.history().outline(child).await?.start.parent else { return Ok(()) };
    let Some(parent) = engine.store().find(&parent.execution_id).await? else { return Ok(()) };
    let status = parent.listing.status;
    if !parent.has_ended() || status == Status::Failed {
        return Err(Error::Conflict(format!(
            "{} is a child of {}, which is {status} and may need it",
            child.id, parent.id
        )));
    }
    Ok(())
}

/// Appends the rows whose ids lie between `after` and `before`. Fails as soon as a page has a row that has not ended.
pub(crate) async fn append_ended_rows(
    engine: &Engine,
    mut after: String,
    before: &str,
    rows: &mut Vec<Row>,
) -> Result<()> {
    loop {
        let page = engine.store().list_by_id(&after, before, PAGE).await?;
        let Some(last) = page.last() else { return Ok(()) };
        after = last.id.to_string();
        rows.extend(page);
        check_ended(&rows[rows.len().saturating_sub(PAGE)..])?;
    }
}

fn check_ended(rows: &[Row]) -> Result<()> {
    match rows.iter().find(|row| !row.has_ended()) {
        Some(Row { id, .. }) => {
            Err(Error::Conflict(format!("{id} has not ended; wait for it, or `loom cancel` it first")))
        }
        None => Ok(()),
    }
}

/// Deletes `rows`, with their budget accounts and private notes. Returns false, and deletes nothing, if something
/// has changed since [`deletable_rows`] returned them.
pub(crate) async fn try_delete(engine: &Engine, rows: &[Row]) -> Result<bool> {
    let scopes = orphaned_scopes(engine, rows).await?.into_iter().collect();
    let chains = rows.iter().filter(|row| row.id == row.id.chain());
    let accounts = chains.map(|row| chain_account_prefix(&row.id)).collect();
    let deletion = Arc::new(Deletion { rows: rows.to_vec(), accounts, scopes });
    Ok(engine.storage().retry_store(|| engine.store().delete(deletion.clone())).await?)
}
