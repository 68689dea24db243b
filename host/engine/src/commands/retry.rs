//! Reviving an execution that has failed or is blocked.

use loom_journal::{State, Status, Work, payload::Reason};
use loom_store::{PostKind, Posted, Row};

use super::{
    Release,
    mail::{check_runs, post},
    require_replay,
};
use crate::{
    engine::Engine,
    error::{Error, Result},
    execution::{By, Notice},
    history::Redaction,
};

/// Revives a failed or blocked execution, on the module in `file` if that replays its log.
pub async fn retry(engine: &Engine, id: &str, file: Option<&Release>, by: By) -> Result<()> {
    let row = engine.history().head(id).await?;
    let mut state = engine.history().state(check_runs(&row)?, None).await?;
    // One that was set aside is blocked in its row alone.
    if !state.can_be_revived() && row.listing.reason != Some(Reason::Blocked) {
        return Err(Error::Conflict(format!(
            "{id} is {}, and only a failed or blocked execution can be retried; `loom show` says what it waits on",
            state.status
        )));
    }
    state.revive();
    let mut module = None;
    if let Some(file) = file {
        let (loaded, bytes) = file.module_for(&state)?;
        require_replay(engine, &state, &state.id, loaded.clone()).await?;
        engine.modules().save(loaded, bytes).await?;
        module = Some(loaded.fingerprint.clone());
    } else if state.status == Status::Failed {
        check_children_can_go_on(engine, &state).await?;
    }
    match post(engine, &row, Notice::Retry { module, by }.post(state.id, engine.now(), PostKind::Revival))
        .await?
    {
        Posted::Ended(_) => Err(Error::subject_is_closing()),
        _ => Ok(()),
    }
}

/// Whether a retry of `row` would put a step in doubt, as that step failed after it took effect.
pub async fn failed_after_effect(engine: &Engine, row: &Row) -> Result<bool> {
    if row.listing.status != Status::Failed {
        return Ok(false);
    }
    let mut state = engine.history().fold(row, None, Redaction::Shape, None).await?;
    if !state.unmarked_failures().is_empty() {
        return Ok(true);
    }
    state.revive();
    for frame in state.open.iter().map(|no| &state[*no]).filter(|frame| frame.settled.is_none()) {
        let has_taken_effect = match &frame.work {
            Work::Step(step) => step.awaits_verdict(),
            Work::Child(child) => match engine.store().head(&child.execution_id).await? {
                Some(child) => Box::pin(failed_after_effect(engine, &child)).await?,
                None => false,
            },
            _ => false,
        };
        if has_taken_effect {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A cancelled child has run its cleanup and cannot be revived, so the parent would only fail on it.
async fn check_children_can_go_on(engine: &Engine, state: &State) -> Result<()> {
    for no in &state.open {
        if let Work::Child(child) = &state[*no].work
            && engine.history().head(&child.execution_id.0).await?.listing.status == Status::Cancelled
        {
            return Err(Error::Conflict(format!(
                "{} would wait for its child {}, which was cancelled and cannot go on; start a new \
                 execution, or give --module with code that does without that child",
                state.id, child.execution_id
            )));
        }
    }
    Ok(())
}
