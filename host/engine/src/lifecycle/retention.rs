//! Applying each flow's `retention`, and reclaiming modules.

use std::collections::HashSet;

use loom_journal::{ExecutionId, Fingerprint};
use loom_store::{Filter, ModuleSweep, Row};
use serde::{Deserialize, Serialize};

use super::{compaction::is_kept, deletion::is_at_rest};
use crate::{
    Engine, Error, Result, Sight, Span,
    catalog::{Catalog, Project},
    manifest::Retention,
};

const PAGE: usize = 1000;
/// A module that was stored within this may be on its way into a deployment or a log.
const MODULE_GRACE: u64 = 600_000;

/// What retention does with a chain or a log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase", tag = "fate", content = "why")]
pub enum Fate {
    /// The log is compacted.
    Compacted,
    /// The chain is deleted, with its descendants.
    Deleted,
    /// Its time has come, but it stays for this reason.
    Kept(String),
}

/// What is left to tell after a pass.
#[derive(Clone, Debug, Default)]
pub struct Collected {
    /// The modules that were removed.
    pub modules: Vec<Fingerprint>,
    /// How much smaller the store is.
    pub bytes: u64,
}

impl Engine {
    /// How often a server should [collect](Self::collect), if any flow asks for it.
    pub fn retention_period(&self) -> Option<Span> {
        let catalog = self.host.catalog();
        let flows = catalog.projects.iter().flat_map(Project::flows);
        let policies = flows.filter_map(|(_, flow)| flow.spec()?.retention);
        let spans = policies
            .flat_map(|it| [it.compact_after, it.delete_after, it.compact_over.map(|_| Span(600_000))]);
        Some(Span((spans.flatten().min()?.0 / 10).clamp(1000, 3_600_000)))
    }

    /// One pass of retention, which tells `report` of each decision.
    pub async fn collect(
        &self,
        dry_run: bool,
        mut report: impl FnMut(&ExecutionId, Fate),
    ) -> Result<Collected> {
        let catalog = self.host.refresh_catalog().await?;
        // Those still to come that a dry run has deleted. A chain's id sorts before its descendants'.
        let (mut after, mut gone) = (String::new(), HashSet::new());
        while self.retention_period().is_some()
            && let rows = self.store().scan(&after, "\u{10ffff}", PAGE).await?
            && let Some(last) = rows.last()
        {
            after = last.id.to_string();
            for row in rows {
                if gone.remove(&row.id) {
                    continue;
                }
                let policy = match self.policy(&catalog, &row).await {
                    Ok(Some(policy)) => policy,
                    // A damaged root keeps its descendants, and no other log.
                    Ok(None) | Err(Error::StoreRefused(_)) => continue,
                    Err(error) => return Err(error),
                };
                let mut tell =
                    |outcome: Result<Option<Fate>>| match outcome {
                        Ok(fate) => Ok(fate.inspect(|fate| report(&row.id, fate.clone()))),
                        Err(Error::NotFound(_)) => Ok(None),
                        Err(fault @ Error::Store(_)) => Err(fault),
                        Err(refusal) => Ok(Some(Fate::Kept(refusal.to_string()))
                            .inspect(|fate| report(&row.id, fate.clone()))),
                    };
                if tell(self.reclaim(&catalog, &row, policy, dry_run, &mut gone).await)?
                    != Some(Fate::Deleted)
                {
                    tell(self.shrink_log(&row, policy, dry_run).await)?;
                }
            }
        }
        let modules = self.reclaim_modules(&catalog, dry_run).await?;
        Ok(Collected { modules, bytes: if dry_run { 0 } else { self.store().shrink().await? } })
    }

    /// A child whose flow has none follows its root's.
    async fn policy(&self, catalog: &Catalog, row: &Row) -> Result<Option<Retention>> {
        let own = self.own_policy(catalog, row).await?;
        if own.is_none()
            && row.id.chain() != row.id.root()
            && let Some(root) = self.store().find(&row.id.root()).await?
        {
            return self.own_policy(catalog, &root).await;
        }
        Ok(own)
    }

    /// The `retention` of the flow of `row`, in the project of `row`.
    async fn own_policy(&self, catalog: &Catalog, row: &Row) -> Result<Option<Retention>> {
        let policy = |project: &Project| project.flow(&row.flow)?.spec()?.retention;
        let mut holders = catalog.projects.iter().filter(|project| project.flow(&row.flow).is_some());
        let project = match (holders.next(), holders.next()) {
            (None, _) => None,
            (only, None) if catalog.projects.len() == 1 || row.id.chain() == row.id.root() => only,
            // Only its log says which project's flow of that name it ran.
            _ => match self.outline(row).await {
                Ok(state) => catalog.project(&state.start),
                Err(fault @ Error::Store(_)) => return Err(fault),
                Err(_) => None,
            },
        };
        // A damaged deployment may have said to keep more.
        Ok(project.filter(|project| !project.is_unconfirmed).and_then(policy))
    }

    fn has_rested(&self, row: &Row, span: Option<Span>) -> bool {
        span.is_some_and(|span| row.updated_at.saturating_add(span.0) <= self.now())
    }

    async fn reclaim(
        &self,
        catalog: &Catalog,
        first: &Row,
        policy: Retention,
        dry_run: bool,
        gone: &mut HashSet<ExecutionId>,
    ) -> Result<Option<Fate>> {
        let is_due = |row: &Row| is_at_rest(row) && self.has_rested(row, policy.delete_after);
        if first.id != first.id.chain() || !is_due(first) || !is_due(&self.head(&first.id.0).await?) {
            return Ok(None);
        }
        let rows = self.deletable(&first.id).await?;
        for row in &rows {
            if !self.has_rested(row, self.own_policy(catalog, row).await?.unwrap_or(policy).delete_after) {
                return Ok(Some(Fate::Kept(format!("the `delete-after` of {} has not passed", row.id))));
            } else if self.is_pinned(row).await? {
                return Ok(Some(Fate::Kept(format!("{} has events that are kept", row.id))));
            }
            let forks = Filter { forked_from: vec![row.id.clone()], limit: 1, ..Filter::default() };
            if let Some(fork) = self.store().list(&forks).await?.pop() {
                return Ok(Some(Fate::Kept(format!("{} is a fork of it", fork.id))));
            }
        }
        if !dry_run && !self.remove(&rows).await? {
            return Ok(None);
        }
        gone.extend(rows.into_iter().skip(1).map(|row| row.id));
        Ok(Some(Fate::Deleted))
    }

    /// Whether it has events of a type that is kept.
    async fn is_pinned(&self, row: &Row) -> Result<bool> {
        let (keep, mut is_pinned) = (self.kept_types(row).await?, false);
        let mut reader = self.host.reader(row, Sight::Shape).await?;
        while !is_pinned
            && !keep.is_empty()
            && let Some(record) = reader.stored().await?
        {
            is_pinned = is_kept(&record, &keep);
        }
        Ok(is_pinned)
    }

    async fn shrink_log(&self, row: &Row, policy: Retention, dry_run: bool) -> Result<Option<Fate>> {
        let events = row.tip.0 - row.compacted.0;
        let is_due = self.has_rested(row, policy.compact_after)
            || policy.compact_over.is_some_and(|most| events > most);
        if events == 0
            || row.is_shredded
            || !is_due
            || self.hold(&row.id).await?.is_some()
            || self.plan_compaction(row, &self.kept_types(row).await?).await?.0 == row.compacted
        {
            return Ok(None);
        }
        if !dry_run {
            self.compact(&row.id.exactly(), &[]).await?;
        }
        Ok(Some(Fate::Compacted))
    }

    /// What a rollback would deploy stays too.
    async fn reclaim_modules(&self, catalog: &Catalog, dry_run: bool) -> Result<Vec<Fingerprint>> {
        let previous = self.host.readable_catalog(catalog.previous).await?;
        let deployed = catalog.modules().chain(previous.iter().flat_map(Catalog::modules)).cloned().collect();
        let kept_before = self.now().saturating_sub(MODULE_GRACE);
        let modules = self
            .store()
            .sweep_modules(ModuleSweep { deployed, deployment: catalog.version, kept_before, dry_run })
            .await?;
        if !dry_run {
            self.host.modules.prune(|module| !modules.contains(module));
            modules.iter().for_each(|module| self.host.runtime.forget(module));
        }
        Ok(modules)
    }
}
