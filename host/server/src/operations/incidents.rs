//! Finding what is stuck, and acting on all of it at once.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures_util::{StreamExt, TryStreamExt, stream};
use loom_engine::{Opening, Sight, Span};
use loom_journal::{ExecutionId, Frame, Json, Millis, State, Status, Step, payload::Reason};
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
/// The doctor's test write is this large, so that it does not fit into the last gap of a full disk.
const PROBE_BYTES: usize = 64 << 10;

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
        execution: Summary,
        /// The steps that are settled.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        steps: Vec<Arc<str>>;
        /// Why it was left as it is.
        refusal: String
    }

    /// What needs attention.
    Diagnosis {
        /// Stuck executions, the largest group first.
        findings: Vec<Finding>,
        /// What is wrong with the store, and what this host lacks for the tools that are deployed.
        warnings: Vec<String>,
        /// True if the store cannot be written, or holds something damaged or set aside. The first warnings say what.
        #[serde(default)]
        has_store_fault: bool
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

impl Diagnosis {
    /// True if nothing needs a person.
    pub fn is_well(&self) -> bool {
        self.findings.is_empty() && !self.has_store_fault
    }
}

/// The command that moves an execution on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each is the command of that name")]
pub enum Remedy {
    Retry,
    Resolve,
    /// A step failed after it took effect, so somebody must see what it did.
    Show,
    Unpause,
    Serve,
}

/// What an act did to an execution, or would do: its steps, or nothing if it does not apply.
pub(super) type Acted = Result<Option<Vec<Arc<str>>>>;

/// Runs `act` on each row of a page of `filter`.
pub(super) async fn each<F: Future<Output = Acted>>(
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
                api.engine.retry(&id.0, release.as_ref(), caller.by()).await?;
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
            let steps = api.fold(&row, None, Sight::Revealed, meant).await??;
            for (step, opening) in steps.iter().filter(|_| !self.dry_run) {
                api.engine.resolve(&row.id.0, step, *opening, verdict.clone(), caller.by()).await?;
            }
            Ok((!steps.is_empty()).then(|| steps.into_keys().collect()))
        };
        each((api, caller), filter.clone(), resolve).await
    }
}

impl Operation for Doctor {
    type Output = Diagnosis;
    const ROUTE: Route = get("/v1/doctor", Action::Operate);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Diagnosis> {
        let mut faults = Vec::from_iter(api.engine.check_store(PROBE_BYTES).await.err());
        let mut findings = Vec::new();
        let mut warnings = Vec::new();
        // A check that fails has found something, and must not hide what the others have found.
        let checks = [
            find_faulty_rows(api, &mut faults).await,
            find_stuck(api, &mut findings).await,
            find_unattended(api, &mut findings).await,
            find_lacks(api, caller, &mut warnings).await,
        ];
        faults.extend(BTreeSet::from_iter(checks.into_iter().filter_map(|check| Some(check.err()?.message))));
        Ok(Diagnosis { findings, has_store_fault: !faults.is_empty(), warnings: [faults, warnings].concat() })
    }
}

async fn find_faulty_rows(api: &Api, faults: &mut Vec<String>) -> Result<()> {
    for (id, why) in api.engine.faulty(MAX_FINDINGS).await? {
        faults.push(format!("the execution {id} is set aside: {why}"));
    }
    // The host's own keys hold tokens and the cursors of schedules, as JSON.
    for (key, keyed) in api.store().keys("#").await? {
        if keyed.value.is_some_and(|text| Json::parse(&text).is_err()) {
            faults.push(format!("the stored value of `{key}` is damaged"));
        }
    }
    Ok(())
}

async fn find_stuck(api: &Api, findings: &mut Vec<Finding>) -> Result<()> {
    let mut groups = api.store().census(api.engine.now().saturating_sub(RECENT.0)).await?;
    groups.sort_by_key(|group| std::cmp::Reverse(group.count));
    for group in groups {
        if findings.len() < MAX_FINDINGS {
            findings.extend(examine(api, group).await?);
        }
    }
    Ok(())
}

async fn find_unattended(api: &Api, findings: &mut Vec<Finding>) -> Result<()> {
    let unattended = api.engine.unattended(api.engine.now().saturating_sub(OVERDUE)).await?;
    if let Some(first) = unattended.first()
        && let row = api.engine.locate(&first.exactly()).await?
        && (row.label.is_some() || !api.is_serving())
    {
        let which = row.label.as_ref().map(|label| format!(" with --label {label}")).unwrap_or_default();
        findings.push(Finding {
            count: unattended.len() as u64,
            flow: row.flow,
            why: format!("it is due, and no process{which} is running it"),
            example: row.id,
            since: row.updated_at,
            remedy: Remedy::Serve,
            filter: List::default(),
        });
    }
    Ok(())
}

async fn find_lacks(api: &Api, caller: &Caller, warnings: &mut Vec<String>) -> Result<()> {
    let deployment = Deployed {}.run(api, caller).await?;
    warnings.extend(deployment.reach.warnings);
    warnings.extend(deployment.pauses.all.then(|| "everything is paused; `loom unpause` lifts that".into()));
    warnings.extend(api.engine.finish_erasures().await?);
    if let count @ 1.. = api.store().keyless_subjects().await?.len() {
        warnings.push(format!("the keys of {count} subjects are missing; restore keys.db from a backup, or `loom key abandon` erases them"));
    }
    Ok(())
}

async fn examine(api: &Api, Group { oldest: row, count }: Group) -> Result<Option<Finding>> {
    let listing = &row.listing;
    let remedy = match (listing.status, listing.reason) {
        _ if api.engine.failed_after_effect(&row).await.unwrap_or(false) => Remedy::Show,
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
    let why = match api.progress(row.clone(), Sight::Masked).await {
        // Its log does not say why it was set aside.
        _ if let Some(fault) = &row.fault => fault.to_string(),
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
        Err(error) if error.code != ErrorCode::Unavailable => error.message,
        Err(error) => return Err(error),
    };
    Ok(Some(Finding { count, flow: row.flow, why, example: row.id, since: row.updated_at, remedy, filter }))
}
