//! Finding what is stuck, and acting on all of it at once.

use std::{collections::BTreeSet, sync::Arc};

use loom_engine::{commands, history::Redaction};
use loom_journal::{ExecutionId, Json, Millis, Status, payload::Reason};
use loom_manifest::Span;
use loom_store::Group;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::deployment::Deployed;
use crate::{
    access::{Action, Caller},
    context::Api,
    error::{ErrorCode, Result},
    operations::{
        operation::{Operation, Route, get, requests},
        read::List,
    },
    views::answers,
};

/// The doctor looks at failures of executions started within this.
const RECENT: Span = Span(7 * 86_400_000);
/// Work that has been due for longer than this is not being run.
const OVERDUE: Millis = 10_000;
const MAX_FINDINGS: usize = 50;
/// The doctor's test write is this large, so that it does not fit into the last gap of a full disk.
const PROBE_BYTES: usize = 64 << 10;

requests! {
    /// Says what is stuck, and why.
    Doctor {}
}

answers! {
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

impl Operation for Doctor {
    type Output = Diagnosis;
    const ROUTE: Route = get("/v1/doctor", Action::Operate);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Diagnosis> {
        let mut faults = Vec::from_iter(api.engine.storage().check_store(PROBE_BYTES).await.err());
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
    for (id, why) in api.engine.storage().faulty(MAX_FINDINGS).await? {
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
        && let row = api.engine.history().locate(&first.exactly()).await?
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
    warnings.extend(loom_admin::finish_erasures(&api.engine).await?);
    if let count @ 1.. = api.store().keyless_subjects().await?.len() {
        warnings.push(format!("the keys of {count} subjects are missing; restore keys.db from a backup, or `loom key abandon` erases them"));
    }
    Ok(())
}

async fn examine(api: &Api, Group { oldest: row, count }: Group) -> Result<Option<Finding>> {
    let listing = &row.listing;
    let remedy = match (listing.status, listing.reason) {
        _ if commands::failed_after_effect(&api.engine, &row).await.unwrap_or(false) => Remedy::Show,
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
    let why = match api.progress(row.clone(), Redaction::Masked).await {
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
