//! Deleting an entity's past executions, with the ids of their requests.
//!
//! A chain's first execution anchors the chain in the store, so it stays. Only its requests' ids are forgotten.

use std::sync::Arc;

use futures_util::future::join_all;
use loom_engine::{Engine, Error, Result, history::Redaction};
use loom_journal::{Body, Millis};
use loom_store::{Deletion, Row};

use crate::{
    deletion::{append_ended_rows, try_delete},
    holds::hold,
    retention::has_kept_events,
};

/// How many executions one round prunes.
const PER_ROUND: usize = 16;

/// An execution that something protects is looked at again after this long.
const RECHECK_AFTER: Millis = 24 * 3_600_000;

/// An execution that a projection has yet to fold is looked at again after this long.
const FOLD_WAIT: Millis = 60_000;

/// Prunes some of the executions whose `history` has passed.
pub(crate) async fn prune_entities(engine: &Engine) -> Result<()> {
    let rows = engine.store().due_for_pruning(engine.now(), PER_ROUND).await?;
    join_all(rows.iter().map(|row| prune_or_postpone(engine, row))).await.into_iter().collect()
}

async fn prune_or_postpone(engine: &Engine, row: &Row) -> Result<()> {
    if !engine.store().is_folded(&row.id).await? {
        return Ok(engine
            .store()
            .forget_requests(&row.id, Arc::default(), Some(engine.now() + FOLD_WAIT))
            .await?);
    }
    let pruned = prune(engine, row).await;
    if !matches!(pruned, Ok(true) | Err(Error::Store(_))) {
        engine.store().forget_requests(&row.id, Arc::default(), Some(engine.now() + RECHECK_AFTER)).await?;
    }
    match pruned {
        // A child of the execution has not ended.
        Err(Error::Conflict(_)) => Ok(()),
        pruned => pruned.map(drop),
    }
}

/// Returns false if the execution must stay for now.
async fn prune(engine: &Engine, row: &Row) -> Result<bool> {
    if hold(engine, &row.id).await?.is_some() || has_kept_events(engine, row).await? {
        return Ok(false);
    }
    let mut descendants = Vec::new();
    // The ids of an execution's descendants begin with `ID/`, and `0` is the byte after `/`.
    append_ended_rows(engine, format!("{}/", row.id), &format!("{}0", row.id), &mut descendants).await?;
    if engine.catalog().is_needed_by_projections(&row.flow, descendants.iter().map(|row| &*row.flow)) {
        return Ok(false);
    }
    if !descendants.is_empty() && !try_delete(engine, &descendants).await? {
        return Ok(false);
    }
    let is_first = row.id == row.id.chain();
    // If the deletion below is cut off, the next round repeats it.
    let prune_at = if is_first { None } else { Some(engine.now()) };
    engine.store().forget_requests(&row.id, request_ids(engine, row).await?.into(), prune_at).await?;
    let deletion = Deletion { rows: vec![row.clone()], accounts: Vec::new(), scopes: Vec::new() };
    Ok(is_first || engine.store().delete(deletion.into()).await?)
}

async fn request_ids(engine: &Engine, row: &Row) -> Result<Vec<Arc<str>>> {
    let mut ids = Vec::new();
    let mut from = loom_journal::Sequence(0);
    while from <= row.tip {
        let history = engine.history();
        let (records, next) =
            history.events_of_type(row, from, "HANDLER_STARTED", Redaction::Revealed).await?;
        for record in records {
            if let Body::HandlerStarted(start) = record.decode()?.body {
                ids.push(start.request_id);
            }
        }
        from = next;
    }
    Ok(ids)
}
