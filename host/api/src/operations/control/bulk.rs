use std::{collections::BTreeMap, sync::Arc};

use futures_util::{StreamExt, TryStreamExt, stream};
use loom_engine::{
    commands::{self, Opening},
    history::Redaction,
};
use loom_journal::{Frame, Millis, State, Status, Step, payload::Reason};
use loom_store::Row;

use super::commands::{Cancel, Ruling};
use crate::{
    access::{Action, Caller},
    context::Api,
    error::{ErrorCode, Result},
    operations::{
        operation::{Operation, PAGE, Route, post, requests},
        package::Package,
        read::List,
    },
    views::{Summary, answers},
};

/// So that their commands share commits.
const AT_ONCE: usize = 32;

requests! {
    /// Retries the failed and blocked executions on one page of a list.
    RetryAll {
        /// The list.
        filter: List,
        /// Only say which.
        #[serde(default)]
        dry_run: bool;
        /// Code to go on with, for those whose log it replays. Only an operator may give any.
        package: Package
    }

    /// Cancels the unended executions on one page of a list.
    CancelAll {
        /// The list.
        filter: List,
        /// Only say which.
        #[serde(default)]
        dry_run: bool,
        /// Stop them at once, with no cleanup.
        #[serde(default)]
        force: bool;
        /// What the flows and their logs are told.
        reason: String
    }

    /// Settles the steps that hold up the executions on one page of a list: those that have its `step`, `code` and `reason`.
    ResolveAll {
        /// The list.
        filter: List,
        /// What became of each.
        verdict: Ruling,
        /// Only say which.
        #[serde(default)]
        dry_run: bool;
        /// When the caller looked at them. An execution that has changed since is left as it is. A step
        /// that has been in doubt before, or is not the first of its name, needs this.
        as_of: Millis
    }
}

answers! {
    /// What a command did with one page of a list.
    Batch {
        /// The executions that it applies to.
        results: Vec<Affected>;
        /// The cursor of the next page, if there may be one.
        next: String
    }

    /// One of them.
    Affected {
        /// As it was before.
        execution: Summary,
        /// The steps that are settled.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        steps: Vec<Arc<str>>;
        /// Why it was left as it is.
        refusal: String
    }
}

/// What an act did to an execution, or would do: its steps, or nothing if it does not apply.
pub(crate) type Acted = Result<Option<Vec<Arc<str>>>>;

/// Runs `act` on each row of a page of `filter`.
pub(crate) async fn each<F: Future<Output = Acted>>(
    (api, caller): (&Api, &Caller),
    filter: List,
    act: impl Fn(Row) -> F,
) -> Result<Batch> {
    caller.may(Some(Action::Read))?;
    let narrowed = serde_json::json!(List { cursor: None, limit: None, ..filter.clone() });
    if narrowed == serde_json::json!({}) {
        return Err(ErrorCode::Invalid.with("give an execution's id, or at least one filter"));
    }
    let (rows, next) = List { limit: filter.limit.or(Some(PAGE)), ..filter }.rows(api, caller).await?;
    let one = |row: Row| {
        let (execution, acting) = (row.clone().into(), act(row));
        async move {
            match acting.await {
                Ok(steps) => Ok(steps.map(|steps| Affected { execution, steps, refusal: None })),
                Err(fault) if fault.code == ErrorCode::Unavailable => Err(fault),
                Err(error) => {
                    Ok(Some(Affected { execution, steps: Vec::new(), refusal: Some(error.message) }))
                }
            }
        }
    };
    let work: Vec<_> = rows.into_iter().filter(|row| !row.is_imported).map(one).collect();
    let results: Vec<_> = stream::iter(work).buffered(AT_ONCE).try_collect().await?;
    Ok(Batch { results: results.into_iter().flatten().collect(), next })
}

impl Operation for RetryAll {
    type Output = Batch;
    const ROUTE: Route = post("/v1/bulk/retry", Action::Resolve);
    const TAKES_CODE: bool = true;

    async fn run(self, api: &Api, caller: &Caller) -> Result<Batch> {
        let release = &Package::check_for(self.package, api, caller).await?;
        let retry = |Row { id, listing, .. }| async move {
            let applies = listing.status == Status::Failed
                || matches!(listing.reason, Some(Reason::Blocked | Reason::Exhausted));
            if applies && !self.dry_run {
                commands::retry(&api.engine, &id.0, release.as_ref(), caller.by()).await?;
            }
            Ok(applies.then(Vec::new))
        };
        each((api, caller), self.filter, retry).await
    }
}

impl Operation for CancelAll {
    type Output = Batch;
    const ROUTE: Route = post("/v1/bulk/cancel", Action::Cancel);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Batch> {
        let cancel = |row: Row| {
            let cancel = Cancel { id: row.id.to_string(), force: self.force, reason: self.reason.clone() };
            async move {
                let applies = !row.listing.status.is_terminal();
                if applies && !self.dry_run {
                    cancel.run(api, caller).await?;
                }
                Ok(applies.then(Vec::new))
            }
        };
        each((api, caller), self.filter, cancel).await
    }
}

impl Operation for ResolveAll {
    type Output = Batch;
    const ROUTE: Route = post("/v1/bulk/resolve", Action::Resolve);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Batch> {
        let (verdict, filter) = (&self.verdict.verdict()?, &self.filter);
        // The filter found the execution, which may have other steps that it does not mean.
        let is_meant = |frame: &&Frame| {
            let reason = if frame.is_exhausted() { Reason::Exhausted } else { Reason::InDoubt };
            frame.step().and_then(Step::held_by).is_some_and(|why| {
                filter.code.as_ref().is_none_or(|code| *code == why.code)
                    && filter.step.as_ref().is_none_or(|name| name == frame.name())
                    && filter.reason.is_none_or(|it| it == reason)
            })
        };
        let resolve = |row: Row| async move {
            if row.listing.status.is_terminal() {
                return Ok(None);
            }
            let meant = |state: State| {
                let was_seen = self.as_of.is_some_and(|time| state.updated_at <= time);
                let mut steps = BTreeMap::new();
                for no in state.live().filter(|no| is_meant(&&state[*no])) {
                    // The same filter may have been meant for an earlier step of that name.
                    let may_be_a_repeat = state.needs_digest(no) || *state[no].id != *state[no].name();
                    if !was_seen && (self.as_of.is_some() || may_be_a_repeat) {
                        return Err(ErrorCode::Conflict.with(format!(
                            "this verdict may be stale, as `{}` of {} may have changed since you saw it; look at it again, \
                             and if the verdict still holds add --as-of {}",
                            state[no].id,
                            state.id,
                            api.engine.now()
                        )));
                    }
                    steps.insert(state[no].id.clone(), Opening::Shown(state.view_digest(no)));
                }
                Ok(steps)
            };
            let steps = api.fold(&row, None, Redaction::Revealed, meant).await??;
            for (step, opening) in steps.iter().filter(|_| !self.dry_run) {
                commands::resolve(&api.engine, &row.id.0, step, *opening, verdict.clone(), caller.by())
                    .await?;
            }
            Ok((!steps.is_empty()).then(|| steps.into_keys().collect()))
        };
        each((api, caller), filter.clone(), resolve).await
    }
}
