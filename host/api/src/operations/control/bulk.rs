//! Acting on every execution that matches a filter, one page at a time.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{StreamExt, TryStreamExt, stream};
use loom_engine::{
    commands::{self, ReplyTarget},
    history::Redaction,
};
use loom_journal::{Frame, Millis, State, Status, Step, payload::SuspendReason};
use loom_store::Row;

use super::commands::{Cancel, VerdictRequest};
use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
    operations::{
        operation::{MAX_PAGE_SIZE, Operation, Route, requests},
        package::{Package, optional_release},
        read::List,
    },
    views::{Summary, responses},
};

/// How many executions are handled at once. Concurrent commands share commits.
const CONCURRENCY: usize = 32;

requests! {
    /// Retries the failed and blocked executions on one page of a list.
    RetryAll {
        /// Selects the executions. Give at least one filter.
        filter: List,
        /// If true, only list the executions that would be retried.
        #[serde(default)]
        dry_run: bool;
        /// Code to continue with, for each execution whose log it replays. Requires `operate`.
        package: Package
    }

    /// Cancels the open executions on one page of a list.
    CancelAll {
        /// Selects the executions. Give at least one filter.
        filter: List,
        /// If true, only list the executions that would be cancelled.
        #[serde(default)]
        dry_run: bool,
        /// If true, stop the executions at once, with no cleanup.
        #[serde(default)]
        force: bool;
        /// The reason, which each flow receives and each log records.
        reason: String
    }

    /// Settles the steps that are holding up the executions on one page of a list.
    ResolveAll {
        /// Selects the executions. Its `step`, `code` and `reason` also select the steps within each execution.
        /// Give at least one filter.
        filter: List,
        /// How to settle each step.
        verdict: VerdictRequest,
        /// If true, only list the steps that would be settled.
        #[serde(default)]
        dry_run: bool;
        /// The time when you looked at the executions. An execution that has changed since then is left alone.
        /// It is required for a step that has been in doubt before, or that is not the first with its name.
        as_of: Millis
    }
}

responses! {
    /// What a bulk command did with one page of a list.
    Batch {
        /// The executions that the command applies to.
        results: Vec<Affected>;
        /// The filter's `cursor` for the next page. It is absent if there are certainly no more.
        next: String
    }

    /// One execution that a bulk command applies to.
    Affected {
        /// The execution as it was before the command.
        execution: Summary,
        /// For a bulk resolve: the ids of the steps that it settles.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        steps: Vec<Arc<str>>;
        /// If the command was refused for this execution, the reason.
        refusal: String
    }
}

/// What a bulk command did to one execution, or would do if this were not a dry run.
pub(crate) enum RowOutcome {
    /// The command does not apply, so the response leaves the execution out.
    Skipped,
    Applied,
    /// The command settled these steps.
    Settled(Vec<Arc<str>>),
}

/// Runs `command` on each row of one page of `filter`, except imported executions.
///
/// An `unavailable` error fails the whole request. Any other error is reported as that row's refusal.
pub(crate) async fn apply_to_page<F: Future<Output = Result<RowOutcome>>>(
    context: &Context,
    caller: &Caller,
    filter: List,
    command: impl Fn(Row) -> F,
) -> Result<Batch> {
    caller.require(Action::Read)?;
    let conditions = serde_json::json!(List { cursor: None, limit: None, ..filter.clone() });
    if conditions == serde_json::json!({}) {
        return Err(ErrorCode::Invalid.with("give an execution's id, or at least one filter"));
    }
    let page =
        List { limit: Some(filter.limit.unwrap_or(MAX_PAGE_SIZE)), ..filter }.rows(context, caller).await?;
    let mut commands = Vec::new();
    for row in page.rows {
        if !row.is_imported {
            commands.push(report(row.clone().into(), command(row)));
        }
    }
    let results: Vec<_> = stream::iter(commands).buffered(CONCURRENCY).try_collect().await?;
    Ok(Batch { results: results.into_iter().flatten().collect(), next: page.next })
}

async fn report(
    execution: Summary,
    command: impl Future<Output = Result<RowOutcome>>,
) -> Result<Option<Affected>> {
    let mut affected = Affected { execution, steps: Vec::new(), refusal: None };
    match command.await {
        Ok(RowOutcome::Skipped) => return Ok(None),
        Ok(RowOutcome::Applied) => {}
        Ok(RowOutcome::Settled(steps)) => affected.steps = steps,
        Err(error) if error.code == ErrorCode::Unavailable => return Err(error),
        Err(error) => affected.refusal = Some(error.message),
    }
    Ok(Some(affected))
}

impl Operation for RetryAll {
    type Output = Batch;
    const ROUTE: Route = Route::post("/v1/bulk/retry", Action::Resolve);
    const TAKES_CODE: bool = true;

    async fn run(self, context: &Context, caller: &Caller) -> Result<Batch> {
        let release = &optional_release(context, caller, self.package).await?;
        let retry = |row: Row| async move {
            let is_retryable = row.listing.status == Status::Failed
                || matches!(row.listing.reason, Some(SuspendReason::Blocked | SuspendReason::Exhausted));
            if !is_retryable || context.engine.history().head(&row.id.0).await?.id != row.id {
                return Ok(RowOutcome::Skipped);
            }
            if !self.dry_run {
                commands::retry(&context.engine, &row.id.0, release.as_ref(), caller.by()).await?;
            }
            Ok(RowOutcome::Applied)
        };
        apply_to_page(context, caller, self.filter, retry).await
    }
}

impl Operation for CancelAll {
    type Output = Batch;
    const ROUTE: Route = Route::post("/v1/bulk/cancel", Action::Cancel);

    async fn run(self, context: &Context, caller: &Caller) -> Result<Batch> {
        let reason = &self.reason;
        let cancel = |row: Row| async move {
            if row.listing.status.is_terminal() {
                return Ok(RowOutcome::Skipped);
            }
            if !self.dry_run {
                let cancel = Cancel { id: row.id.to_string(), force: self.force, reason: reason.clone() };
                cancel.run(context, caller).await?;
            }
            Ok(RowOutcome::Applied)
        };
        apply_to_page(context, caller, self.filter, cancel).await
    }
}

impl Operation for ResolveAll {
    type Output = Batch;
    const ROUTE: Route = Route::post("/v1/bulk/resolve", Action::Resolve);

    async fn run(self, context: &Context, caller: &Caller) -> Result<Batch> {
        let verdict = &self.verdict.into_verdict()?;
        let filter = &self.filter;
        let resolve = |row: Row| async move {
            if row.listing.status.is_terminal() {
                return Ok(RowOutcome::Skipped);
            }
            let select = |state: State| steps_to_settle(&state, filter, self.as_of, context.engine.now());
            let steps = context.fold(&row, None, Redaction::Revealed, select).await??;
            if steps.is_empty() {
                return Ok(RowOutcome::Skipped);
            }
            if !self.dry_run {
                for (step, opening) in &steps {
                    commands::resolve(
                        &context.engine,
                        &row.id.0,
                        step,
                        *opening,
                        verdict.clone(),
                        caller.by(),
                    )
                    .await?;
                }
            }
            Ok(RowOutcome::Settled(steps.into_keys().collect()))
        };
        apply_to_page(context, caller, filter.clone(), resolve).await
    }
}

/// Returns the id and the current attempt of each step that `filter` selects. Fails if the caller may not
/// have seen one of those attempts.
fn steps_to_settle(
    state: &State,
    filter: &List,
    as_of: Option<Millis>,
    now: Millis,
) -> Result<BTreeMap<Arc<str>, ReplyTarget>> {
    let mut steps = BTreeMap::new();
    for no in state.live_frames() {
        let frame = &state[no];
        if !selects_step(filter, frame) {
            continue;
        }
        let may_be_stale = match as_of {
            Some(seen_at) => state.updated_at > seen_at,
            // The same request may have been meant for an earlier attempt, or an earlier step with this name.
            None => state.needs_digest(no) || *frame.id != *frame.name(),
        };
        if may_be_stale {
            return Err(ErrorCode::Conflict.with(format!(
                "this verdict may be stale, as `{}` of {} may have changed since you saw it; look at it again, \
                 and if the verdict still holds add --as-of {now}",
                frame.id, state.id
            )));
        }
        steps.insert(frame.id.clone(), ReplyTarget::ByDigest(state.view_digest(no)));
    }
    Ok(steps)
}

/// An execution that matches the filter may also be held up by steps that do not match it.
fn selects_step(filter: &List, frame: &Frame) -> bool {
    let Some(failure) = frame.step().and_then(Step::parked_failure) else { return false };
    let reason = if frame.is_exhausted() { SuspendReason::Exhausted } else { SuspendReason::InDoubt };
    filter.code.as_ref().is_none_or(|code| *code == failure.code)
        && filter.step.as_ref().is_none_or(|name| name == frame.name())
        && filter.reason.is_none_or(|wanted| wanted == reason)
}
