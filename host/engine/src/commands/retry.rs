//! Reviving an execution that has failed or is blocked.

use loom_journal::{State, Status, Work, payload::SuspendReason};
use loom_store::{MailKind, MailOutcome, Row};

use super::{
    Release,
    mail::{check_not_imported, post_mail},
    require_replay,
};
use crate::{
    engine::Engine,
    error::{Error, Result},
    execution::{By, Notice},
    history::Redaction,
};

/// Revives a failed or blocked execution. If `release` is given, the execution moves to its flow's module in
/// that release, whose code must match the log.
pub async fn retry(engine: &Engine, id: &str, release: Option<&Release>, by: By) -> Result<()> {
    let row = engine.history().head(id).await?;
    check_not_imported(&row)?;
    let mut state = engine.history().state(&row, None).await?;
    // If a driver has set the execution aside, only the row says that it is blocked. The log does not.
    if !state.can_be_revived() && row.listing.reason != Some(SuspendReason::Blocked) {
        return Err(Error::Conflict(format!(
            "{id} is {}, and only a failed or blocked execution can be retried; `loom show` says what it waits on",
            state.status
        )));
    }
    state.revive();
    let mut module = None;
    if let Some(release) = release {
        let (loaded, bytes) = release.module_for(&state)?;
        require_replay(engine, &state, &state.id, loaded.clone()).await?;
        engine.modules().save(loaded, bytes).await?;
        module = Some(loaded.fingerprint.clone());
    } else if state.status == Status::Failed {
        check_no_cancelled_child(engine, &state).await?;
    }
    let mail = Notice::Retry { module, by }.post(state.id, engine.now(), MailKind::NoticeEvenIfEnded);
    match post_mail(engine, &row, mail).await? {
        MailOutcome::Ended(_) => Err(Error::subject_is_closing()),
        _ => Ok(()),
    }
}

/// True if a retry of `row` would put a step in doubt, because that step failed after it took effect. The step
/// may be a descendant's.
pub async fn failed_after_effect(engine: &Engine, row: &Row) -> Result<bool> {
    if row.listing.status != Status::Failed {
        return Ok(false);
    }
    let mut state = engine.history().fold(row, None, Redaction::Shape, None).await?;
    if !state.format_1_failures_in_doubt().is_empty() {
        return Ok(true);
    }
    state.revive();
    for frame in state.open.iter().map(|no| &state[*no]).filter(|frame| frame.settled.is_none()) {
        let has_taken_effect = match &frame.work {
            Work::Step(step) => step.awaits_verdict(),
            Work::Child(child) => match engine.store().find_head(&child.execution_id).await? {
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

/// Refuses to revive a parent that would wait for a cancelled child. Such a child has run its cleanup and
/// cannot be revived, so the parent would only fail again.
async fn check_no_cancelled_child(engine: &Engine, state: &State) -> Result<()> {
    for no in &state.open {
        if let Work::Child(child) = &state[*no].work
            && engine.history().head(&child.execution_id.0).await?.listing.status == Status::Cancelled
        {
            return Err(Error::Conflict(format!(
                "{} would wait for its child {}, which was cancelled and cannot be retried; start a new \
                 execution, or give --module with code that does not need that child",
                state.id, child.execution_id
            )));
        }
    }
    Ok(())
}
