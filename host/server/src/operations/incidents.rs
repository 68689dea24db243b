//! Finding what is stuck, and acting on all of it at once.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use loom_engine::Span;
use loom_journal::{ExecutionId, Millis, Status, Step, payload::Reason};
use loom_store::{Group, Row};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cancel, Deployed, List, Operation, PAGE, Package, Route, Ruling, answers, get, post, requests};
use crate::{Action, Api, Caller, ErrorCode, Result, views::Summary};

/// So that their commands share commits.
const AT_ONCE: usize = 32;
/// The doctor looks at failures of executions started within this.
const RECENT: Span = Span(7 * 86_400_000);
/// Work that has been due for longer than this is not being run.
const OVERDUE: Millis = 10_000;
const MAX_FINDINGS: usize = 50;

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

    /// Settles the steps that hold up the executions on one page of a list: those named by its `step`, or else all.
    ResolveAll {
        /// The list.
        filter: List,
        /// What became of each.
        verdict: Ruling,
        /// Only say which.
        #[serde(default)]
        dry_run: bool
    }

    /// Says what is stuck, and why.
    Doctor {}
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
        execution: Summary;
        /// Why it was left as it is.
        refusal: String
    }

    /// What needs attention.
    Diagnosis {
        /// Stuck executions, the largest group first.
        findings: Vec<Finding>,
        /// What this host lacks for the tools that are deployed.
        warnings: Vec<String>
    }

    /// Executions that are stuck in the same way.
    Finding {
        /// How many.
        count: u64,
        /// Their flow.
        flow: Arc<str>,
        /// What is wrong with the example.
        why: String,
        /// The one that has been so for longest.
        example: ExecutionId,
        /// Since when.
        since: Millis,
        /// What moves them on.
        remedy: Remedy,
        /// What lists them.
        filter: List
    }
}

/// The command that moves an execution on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each is the command of that name")]
pub enum Remedy {
    Retry,
    Resolve,
    Unpause,
    Serve,
}

/// Runs `act` on those rows of a page of `filter` that it `applies` to.
async fn each<F: Future<Output = Result<()>>>(
    (api, caller): (&Api, &Caller),
    filter: List,
    dry_run: bool,
    applies: fn(&Row) -> bool,
    act: impl Fn(Row) -> F,
) -> Result<Batch> {
    let narrowed = serde_json::json!(List { cursor: None, limit: None, ..filter.clone() });
    if narrowed == serde_json::json!({}) {
        return Err(ErrorCode::Invalid.with("give an execution's id, or at least one filter"));
    }
    let (rows, next) = List { limit: filter.limit.or(Some(PAGE)), ..filter }.rows(api, caller).await?;
    let one = |row: Row| {
        let (execution, acting) = (row.clone().into(), (!dry_run).then(|| act(row)));
        async move {
            match futures_util::future::OptionFuture::from(acting).await.and_then(Result::err) {
                Some(fault) if fault.code == ErrorCode::Unavailable => Err(fault),
                refusal => Ok(Affected { execution, refusal: refusal.map(|it| it.message) }),
            }
        }
    };
    let work: Vec<_> = rows.into_iter().filter(applies).map(one).collect();
    Ok(Batch { results: stream::iter(work).buffered(AT_ONCE).try_collect().await?, next })
}

impl Operation for RetryAll {
    type Output = Batch;
    const ROUTE: Route = post("/v1/bulk/retry", Action::Resolve);
    const TAKES_CODE: bool = true;

    async fn run(self, api: &Api, caller: &Caller) -> Result<Batch> {
        let release = &Package::check_for(self.package, api, caller).await?;
        let applies = |row: &Row| {
            row.listing.status == Status::Failed
                || matches!(row.listing.reason, Some(Reason::Blocked | Reason::Exhausted))
        };
        let retry =
            |row: Row| async move { Ok(api.engine.retry(&row.id.0, release.as_ref(), caller.by()).await?) };
        each((api, caller), self.filter, self.dry_run, applies, retry).await
    }
}

impl Operation for CancelAll {
    type Output = Batch;
    const ROUTE: Route = post("/v1/bulk/cancel", Action::Cancel);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Batch> {
        let cancel = |row: Row| {
            let cancel = Cancel { id: row.id.to_string(), force: self.force, reason: self.reason.clone() };
            async move { cancel.run(api, caller).await.map(drop) }
        };
        each((api, caller), self.filter, self.dry_run, |row| !row.listing.status.is_terminal(), cancel).await
    }
}

impl Operation for ResolveAll {
    type Output = Batch;
    const ROUTE: Route = post("/v1/bulk/resolve", Action::Resolve);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Batch> {
        let (verdict, name) = (&self.verdict.verdict()?, &self.filter.step.clone());
        let resolve = |row: Row| async move {
            let steps = api.fold(
                &row,
                None,
                |_| {},
                |state| {
                    let held = state
                        .live()
                        .map(|no| &state[no])
                        .filter(|it| it.step().is_some_and(Step::awaits_verdict));
                    let named = held.filter(|frame| name.as_deref().is_none_or(|name| name == frame.name()));
                    named.map(|frame| frame.id.clone()).collect::<std::collections::BTreeSet<_>>()
                },
            );
            for step in steps.await? {
                api.engine.resolve(&row.id.0, &step, verdict.clone(), caller.by()).await?;
            }
            Ok(())
        };
        let applies = |row: &Row| matches!(row.listing.reason, Some(Reason::InDoubt | Reason::Exhausted));
        each((api, caller), self.filter, self.dry_run, applies, resolve).await
    }
}

impl Operation for Doctor {
    type Output = Diagnosis;
    const ROUTE: Route = get("/v1/doctor", Action::Operate);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Diagnosis> {
        let now = api.engine.now();
        let mut groups = api.store().census(now.saturating_sub(RECENT.0)).await?;
        groups.sort_by_key(|group| std::cmp::Reverse(group.count));
        let mut findings = Vec::new();
        for group in groups {
            if findings.len() < MAX_FINDINGS {
                findings.extend(examine(api, group).await?);
            }
        }
        let unattended = api.engine.unattended(now.saturating_sub(OVERDUE)).await?;
        if let Some(first) = unattended.first().filter(|_| !api.is_serving()) {
            let row = api.engine.locate(&first.exactly()).await?;
            let (why, filter) = ("it is due, and no process is running it".into(), List::default());
            let (count, since) = (unattended.len() as u64, row.updated_at);
            findings.push(Finding {
                count,
                flow: row.flow,
                why,
                example: row.id,
                since,
                remedy: Remedy::Serve,
                filter,
            });
        }
        Ok(Diagnosis { findings, warnings: Deployed {}.run(api, caller).await?.reach.warnings })
    }
}

async fn examine(api: &Api, Group { oldest: row, count }: Group) -> Result<Option<Finding>> {
    let listing = &row.listing;
    let remedy = match (listing.status, listing.reason) {
        (Status::Failed, _) | (_, Some(Reason::Blocked | Reason::Exhausted)) => Remedy::Retry,
        (_, Some(Reason::InDoubt)) => Remedy::Resolve,
        (_, Some(Reason::Paused)) => Remedy::Unpause,
        _ => return Ok(None),
    };
    let text = |text: &Option<Arc<str>>| text.as_deref().map(String::from);
    let filter = List {
        status: Some(listing.status).filter(|status| status.is_terminal()),
        newer_than: listing.status.is_terminal().then_some(RECENT),
        flow: Some(row.flow.to_string()),
        reason: listing.reason,
        waiting_on: text(&listing.waiting_on).filter(|_| listing.reason == Some(Reason::Blocked)),
        code: text(&listing.code),
        step: text(&listing.step),
        ..List::default()
    };
    let why = match api.progress(row.clone()).await {
        Ok(progress) => match (progress.error, progress.waiting.into_iter().next()) {
            (Some(error), _) => format!("failed with {}: {}", error.code, error.message),
            (_, Some(wait)) => format!(
                "{} on `{}`: {}",
                wait.reason.name(),
                wait.on,
                wait.message.as_deref().unwrap_or("it waits")
            ),
            _ => return Ok(None),
        },
        Err(error) if error.code == ErrorCode::Damaged => error.message,
        Err(error) => return Err(error),
    };
    Ok(Some(Finding { count, flow: row.flow, why, example: row.id, since: row.updated_at, remedy, filter }))
}
