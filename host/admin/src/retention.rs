//! Applying each flow's `retention`, and removing the modules that nothing needs.

use std::collections::HashSet;

use loom_engine::{Engine, Error, Result, catalog::Catalog, history::Redaction};
use loom_journal::{ExecutionId, Fingerprint, Millis};
use loom_manifest::{Retention, Span};
use loom_store::{Filter, ModuleSweep, Row};
use serde::{Deserialize, Serialize};

use crate::{
    compaction::{compact, is_kept, kept_types, plan_compaction},
    deletion::{deletable_rows, try_delete},
    holds::hold,
    retention_policy::{effective_policy, own_policy, retention_period},
};

/// The most rows that one read asks the store for.
const PAGE: usize = 1000;
/// The upper bound of a scan over all ids.
const END_OF_IDS: &str = "\u{10ffff}";
/// A module that was stored within this time is not removed, because a deployment or a log may be about to use it.
const MODULE_GRACE: Millis = 600_000;

/// What retention does with a chain or a log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename = "Fate", rename_all = "lowercase", tag = "fate", content = "why")]
pub enum RetentionOutcome {
    /// The log is compacted.
    Compacted,
    /// The chain is deleted, with its descendants.
    Deleted,
    /// The chain or the log is due for deletion or compaction, but is left as it is for this reason.
    Kept(String),
}

/// What a pass of retention has freed, apart from the logs that it has reported.
#[derive(Clone, Debug, Default)]
pub struct Collected {
    /// The modules that were removed.
    pub modules: Vec<Fingerprint>,
    /// How many bytes the store gave back to the file system.
    pub bytes: u64,
}

/// Makes one pass of retention over the store, and calls `report` with each decision.
///
/// A dry run reports its decisions, but changes nothing.
pub async fn collect(
    engine: &Engine,
    dry_run: bool,
    report: impl FnMut(&ExecutionId, RetentionOutcome),
) -> Result<Collected> {
    let catalog = engine.refresh_catalog().await?;
    let mut pass = Pass { engine, catalog: &catalog, dry_run, deleted_ahead: HashSet::new() };
    pass.visit_all(report).await?;
    let modules = remove_unused_modules(engine, &catalog, dry_run).await?;
    let bytes = if dry_run { 0 } else { engine.store().shrink().await? };
    Ok(Collected { modules, bytes })
}

/// One pass over all executions, in the order of their ids.
struct Pass<'a> {
    engine: &'a Engine,
    catalog: &'a Catalog,
    dry_run: bool,
    /// The executions that were deleted with an earlier chain, and that the pass must skip if it comes to them, as
    /// a dry run does. A chain's id sorts before the ids of its successors and descendants.
    deleted_ahead: HashSet<ExecutionId>,
}

impl Pass<'_> {
    async fn visit_all(&mut self, mut report: impl FnMut(&ExecutionId, RetentionOutcome)) -> Result<()> {
        let mut after = String::new();
        while retention_period(self.engine).is_some() {
            let rows = self.engine.store().list_by_id(&after, END_OF_IDS, PAGE).await?;
            let Some(last) = rows.last() else { break };
            after = last.id.to_string();
            for row in rows {
                self.visit(&row, &mut report).await?;
            }
        }
        Ok(())
    }

    /// Deletes the chain that begins with `row` if it is due. Otherwise compacts the log of `row` if that is due.
    async fn visit(
        &mut self,
        row: &Row,
        report: &mut impl FnMut(&ExecutionId, RetentionOutcome),
    ) -> Result<()> {
        if self.deleted_ahead.remove(&row.id) {
            return Ok(());
        }
        let policy = match effective_policy(self.engine, self.catalog, row).await {
            Ok(Some(policy)) => policy,
            Ok(None) => return Ok(()),
            // The row of the root is damaged. Its descendants are left alone, and the pass goes on to other logs.
            Err(Error::StoreRefused(_)) => return Ok(()),
            Err(error) => return Err(error),
        };
        if let Some(outcome) = to_reportable(self.delete_if_due(row, policy).await)? {
            let is_deleted = outcome == RetentionOutcome::Deleted;
            report(&row.id, outcome);
            if is_deleted {
                return Ok(());
            }
        }
        if let Some(outcome) = to_reportable(self.compact_if_due(row, policy).await)? {
            report(&row.id, outcome);
        }
        Ok(())
    }

    /// If `first` is the first execution of a chain whose `delete-after` has passed, deletes that chain with its
    /// descendants. Returns `None` if there is nothing to report.
    async fn delete_if_due(&mut self, first: &Row, policy: Retention) -> Result<Option<RetentionOutcome>> {
        if first.id != first.id.chain() || !self.has_expired(first, policy) {
            return Ok(None);
        }
        let head = self.engine.history().head(&first.id.0).await?;
        if !self.has_expired(&head, policy) {
            return Ok(None);
        }
        let rows = deletable_rows(self.engine, &first.id).await?;
        for row in &rows {
            if let Some(reason) = self.reason_to_keep(row, policy).await? {
                return Ok(Some(RetentionOutcome::Kept(reason)));
            }
        }
        if !self.dry_run && !try_delete(self.engine, &rows).await? {
            return Ok(None);
        }
        self.deleted_ahead.extend(rows.into_iter().skip(1).map(|row| row.id));
        Ok(Some(RetentionOutcome::Deleted))
    }

    /// Why retention may not delete `row`. `chain_policy` applies if the flow of `row` has no policy of its own.
    async fn reason_to_keep(&self, row: &Row, chain_policy: Retention) -> Result<Option<String>> {
        let policy = own_policy(self.engine, self.catalog, row).await?.unwrap_or(chain_policy);
        if !self.is_unchanged_for(row, policy.delete_after) {
            return Ok(Some(format!("the `delete-after` of {} has not passed", row.id)));
        }
        if has_kept_events(self.engine, row).await? {
            return Ok(Some(format!("{} has events that are kept", row.id)));
        }
        let forks = Filter { forked_from: vec![row.id.clone()], limit: 1, ..Filter::default() };
        let fork = self.engine.store().list(&forks).await?.pop();
        Ok(fork.map(|fork| format!("{} is a fork of it", fork.id)))
    }

    /// Compacts the log of `row` if `policy` asks for that. Returns `None` if there is nothing to report.
    async fn compact_if_due(&self, row: &Row, policy: Retention) -> Result<Option<RetentionOutcome>> {
        let engine = self.engine;
        let unarchived = row.tip.0 - row.compacted.0;
        let is_due = self.is_unchanged_for(row, policy.compact_after)
            || policy.compact_over.is_some_and(|limit| unarchived > limit);
        if unarchived == 0 || row.is_shredded || !is_due || hold(engine, &row.id).await?.is_some() {
            return Ok(None);
        }
        let types = kept_types(engine, row).await?;
        if plan_compaction(engine, row, &types).await?.through == row.compacted {
            return Ok(None);
        }
        if !self.dry_run {
            compact(engine, &row.id.with_generation(), &[]).await?;
        }
        Ok(Some(RetentionOutcome::Compacted))
    }

    /// True if the execution has ended, and the `delete-after` of `policy` has passed since then.
    fn has_expired(&self, row: &Row, policy: Retention) -> bool {
        row.has_ended() && self.is_unchanged_for(row, policy.delete_after)
    }

    /// True if `span` is given, and `row` has not changed for that long.
    fn is_unchanged_for(&self, row: &Row, span: Option<Span>) -> bool {
        span.is_some_and(|span| row.updated_at.saturating_add(span.0) <= self.engine.now())
    }
}

/// Turns an error about one execution into a decision to keep that execution, so that the pass can go on.
/// Only a passing fault of the store stays an error.
fn to_reportable(result: Result<Option<RetentionOutcome>>) -> Result<Option<RetentionOutcome>> {
    match result {
        Ok(outcome) => Ok(outcome),
        // The execution has been deleted since the pass read its row.
        Err(Error::NotFound(_)) => Ok(None),
        Err(fault @ Error::Store(_)) => Err(fault),
        Err(refusal) => Ok(Some(RetentionOutcome::Kept(refusal.to_string()))),
    }
}

/// True if the log of `row` has an event of a kept type.
pub(crate) async fn has_kept_events(engine: &Engine, row: &Row) -> Result<bool> {
    let types = kept_types(engine, row).await?;
    if types.is_empty() {
        return Ok(false);
    }
    let mut reader = engine.history().reader(row, Redaction::Shape).await?;
    while let Some(record) = reader.next_stored().await? {
        if is_kept(&record, &types) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Removes the modules that no execution pins, and that neither the current deployment nor a rollback needs.
async fn remove_unused_modules(
    engine: &Engine,
    catalog: &Catalog,
    dry_run: bool,
) -> Result<Vec<Fingerprint>> {
    let previous = engine.readable_catalog(catalog.previous).await?;
    let sweep = ModuleSweep {
        deployed: catalog.modules().chain(previous.iter().flat_map(Catalog::modules)).cloned().collect(),
        deployment: catalog.version,
        kept_before: engine.now().saturating_sub(MODULE_GRACE),
        dry_run,
    };
    let removed = engine.store().sweep_modules(sweep).await?;
    if !dry_run {
        engine.modules().forget(&removed);
    }
    Ok(removed)
}
