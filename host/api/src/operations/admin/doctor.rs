//! `loom doctor`: finding stuck executions and faults of the store.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use loom_engine::{commands, history::Redaction};
use loom_journal::{ExecutionId, Json, Millis, Status, payload::SuspendReason};
use loom_manifest::Span;
use loom_store::{ExecutionGroup, Row};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{backlogs, deployment::read_deployment};
use crate::{
    access::{Action, Caller},
    context::{Context, progress::read_progress},
    error::{ErrorCode, Result},
    operations::{
        operation::{Operation, Route, requests},
        projections::describe_set_aside,
        read::List,
    },
    views::responses,
};

/// A failed execution is reported only if it started within this time.
const RECENT: Span = Span(7 * 86_400_000);
/// If work has been due for longer than this, nothing is running it.
const OVERDUE: Millis = 10_000;
const MAX_FINDINGS: usize = 50;
/// The size of the test write. A smaller one could fit into the last free space of a full disk.
const PROBE_BYTES: usize = 64 << 10;

requests! {
    /// Reports which executions are stuck and why, and checks the store.
    Doctor {}
}

responses! {
    /// The problems that need attention.
    Diagnosis {
        /// The groups of stuck executions, largest first.
        findings: Vec<Finding>,
        /// Faults of the store, followed by other problems, such as what the deployed tools need and this host lacks.
        warnings: Vec<String>,
        /// True if the store cannot be written, or holds something that is damaged or set aside. The first
        /// `warnings` give the details.
        #[serde(default)]
        has_store_fault: bool
    }

    /// A group of executions that are stuck in the same way.
    Finding {
        /// The number of executions in the group.
        count: u64,
        /// The name of their flow.
        flow: Arc<str>,
        /// Why `example` is stuck.
        why: String,
        /// The execution that has been stuck for longest.
        example: ExecutionId,
        /// When `example` last changed.
        since: Millis,
        /// The command to run next.
        remedy: Remedy,
        /// A filter that lists the group's executions.
        filter: List
    }
}

impl Diagnosis {
    /// True if nothing needs an operator.
    pub fn is_healthy(&self) -> bool {
        self.findings.is_empty() && !self.has_store_fault
    }
}

/// The `loom` command to run for a stuck execution.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Remedy {
    /// The execution has failed, is blocked, or has a step that is out of attempts.
    Retry,
    /// A step is in doubt.
    Resolve,
    /// A step failed after it took effect, so somebody must look at what it did.
    Show,
    /// The execution's flow or tool is paused.
    Unpause,
    /// The execution is due, and no process is running it.
    Serve,
    /// The execution waits behind a limit, for a worker, or for room on a node.
    Queues,
}

impl Operation for Doctor {
    type Output = Diagnosis;
    const ROUTE: Route = Route::get("/v1/doctor", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<Diagnosis> {
        let mut faults = Vec::from_iter(context.engine.storage().check_store(PROBE_BYTES).await.err());
        let mut findings = Vec::new();
        let mut warnings = Vec::new();
        // A check that fails is itself a fault, and must not hide what the other checks have found.
        let checks = [
            find_damage(context, &mut faults).await,
            find_stuck(context, &mut findings).await,
            backlogs::find_in_queues(context, &mut findings).await,
            backlogs::find_unserved(context, &mut findings).await,
            find_unattended(context, &mut findings).await,
            find_warnings(context, &mut warnings).await,
        ];
        let errors: BTreeSet<_> =
            checks.into_iter().filter_map(Result::err).map(|error| error.message).collect();
        faults.extend(errors);
        Ok(Diagnosis { findings, has_store_fault: !faults.is_empty(), warnings: [faults, warnings].concat() })
    }
}

async fn find_damage(context: &Context, faults: &mut Vec<String>) -> Result<()> {
    for (id, why) in context.engine.storage().faulty(MAX_FINDINGS).await? {
        faults.push(format!("the execution {id} is set aside: {why}"));
    }
    faults.extend(describe_set_aside(context).await?);
    // The keys that start with `#` are the host's own. They hold tokens and the cursors of schedules, as JSON.
    for (key, keyed) in context.store().list_values("#").await? {
        if keyed.value.is_some_and(|text| Json::parse(&text).is_err()) {
            faults.push(format!("the stored value of `{key}` is damaged"));
        }
    }
    Ok(())
}

async fn find_stuck(context: &Context, findings: &mut Vec<Finding>) -> Result<()> {
    let mut groups = context.store().count_executions(context.engine.now().saturating_sub(RECENT.0)).await?;
    groups.sort_by_key(|group| Reverse(group.count));
    backlogs::find_unstarted(context, &groups, findings);
    for ExecutionGroup { oldest: row, count } in groups {
        if findings.len() >= MAX_FINDINGS {
            break;
        }
        let Some(remedy) = choose_remedy(context, &row).await else { continue };
        let Some(why) = explain(context, &row).await? else { continue };
        let filter = group_filter(&row);
        findings.push(Finding {
            count,
            flow: row.flow,
            why,
            example: row.id,
            since: row.updated_at,
            remedy,
            filter,
        });
    }
    Ok(())
}

/// Returns `None` if the execution does not need an operator.
async fn choose_remedy(context: &Context, row: &Row) -> Option<Remedy> {
    if commands::failed_after_effect(&context.engine, row).await.unwrap_or(false) {
        return Some(Remedy::Show);
    }
    match (row.listing.status, row.listing.reason) {
        (Status::Failed, _) | (_, Some(SuspendReason::Blocked | SuspendReason::Exhausted)) => {
            Some(Remedy::Retry)
        }
        (_, Some(SuspendReason::InDoubt)) => Some(Remedy::Resolve),
        (_, Some(SuspendReason::Paused)) => Some(Remedy::Unpause),
        _ => None,
    }
}

/// Says why an execution is stuck. Returns `None` if its log shows neither a failure nor a wait.
async fn explain(context: &Context, row: &Row) -> Result<Option<String>> {
    // The log does not say why an execution was set aside, but its row does.
    if let Some(fault) = &row.fault {
        return Ok(Some(fault.to_string()));
    }
    let progress = match read_progress(context, row, Redaction::Masked).await {
        Ok(progress) => progress,
        Err(error) if error.code == ErrorCode::Unavailable => return Err(error),
        Err(error) => return Ok(Some(error.message)),
    };
    if let Some(error) = progress.error {
        return Ok(Some(format!("failed with {}: {}", error.code, error.message)));
    }
    let Some(wait) = progress.waiting.first() else { return Ok(None) };
    let detail = wait.message.as_deref().unwrap_or("it waits");
    Ok(Some(format!("{} on `{}`: {detail}", wait.reason.name(), wait.on)))
}

/// Returns a filter for the executions that are stuck in the same way as `row`.
fn group_filter(row: &Row) -> List {
    let listing = &row.listing;
    let mut filter = List {
        flow: Some(row.flow.to_string()),
        reason: listing.reason,
        code: listing.code.as_deref().map(String::from),
        step: listing.step.as_deref().map(String::from),
        ..List::default()
    };
    if listing.status.is_terminal() {
        filter.status = Some(listing.status);
        filter.newer_than = Some(RECENT);
    }
    if listing.reason == Some(SuspendReason::Blocked) {
        filter.waiting_on = listing.waiting_on.as_deref().map(String::from);
    }
    filter
}

/// Finds the executions that are overdue and that no live node owns.
async fn find_unattended(context: &Context, findings: &mut Vec<Finding>) -> Result<()> {
    let unattended = context.engine.unattended(context.engine.now().saturating_sub(OVERDUE)).await?;
    let Some(first) = unattended.first() else { return Ok(()) };
    let row = context.engine.history().locate(&first.with_generation()).await?;
    let why = match &row.label {
        Some(label) => format!("it is due, and no process with --label {label} is running it"),
        // This node will run it.
        None if context.serving.has_started() => return Ok(()),
        None => "it is due, and no process is running it".into(),
    };
    findings.push(Finding {
        count: unattended.len() as u64,
        flow: row.flow,
        why,
        example: row.id,
        since: row.updated_at,
        remedy: Remedy::Serve,
        filter: List::default(),
    });
    Ok(())
}

/// Finds problems with the deployment, with pending erasures and with the subjects' keys.
async fn find_warnings(context: &Context, warnings: &mut Vec<String>) -> Result<()> {
    let deployment = read_deployment(context).await?;
    warnings.extend(deployment.reach.warnings);
    warnings.extend(backlogs::warn_of_full_node(context));
    if deployment.pauses.all {
        warnings.push("everything is paused; run `loom unpause` to continue".into());
    }
    warnings.extend(loom_admin::describe_refused_schedules(&context.engine).await?);
    warnings.extend(loom_admin::finish_erasures(&context.engine).await?);
    let count = context.store().keyless_subjects().await?.len();
    if count > 0 {
        warnings.push(format!(
            "the keys of {count} subjects are missing; restore keys.db from a backup, or run `loom key abandon` to \
             erase those subjects"
        ));
    }
    Ok(())
}
