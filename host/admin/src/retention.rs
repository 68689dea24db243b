//! Applying each flow's `retention`, and reclaiming modules.

use std::collections::HashSet;

use loom_engine::{
    Engine, Error, Result,
    catalog::{Catalog, Project},
    history::Redaction,
};
use loom_journal::{ExecutionId, Fingerprint};
use loom_manifest::{Retention, Span};
use loom_store::{Filter, ModuleSweep, Row};
use serde::{Deserialize, Serialize};

use crate::{
    compaction::{compact, is_kept, kept_types, plan_compaction},
    deletion::{deletable, remove},
    holds::hold,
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

/// How often a server should [collect](collect), if any flow asks for it.
pub fn retention_period(engine: &Engine) -> Option<Span> {
    let catalog = engine.catalog();
    let flows = catalog.projects.iter().flat_map(Project::flows);
    let policies = flows.filter_map(|(_, flow)| flow.spec()?.retention);
    let spans =
        policies.flat_map(|it| [it.compact_after, it.delete_after, it.compact_over.map(|_| Span(600_000))]);
    Some(Span((spans.flatten().min()?.0 / 10).clamp(1000, 3_600_000)))
}

/// One pass of retention, which tells `report` of each decision.
pub async fn collect(
    engine: &Engine,
    dry_run: bool,
    mut report: impl FnMut(&ExecutionId, Fate),
) -> Result<Collected> {
    let catalog = engine.refresh_catalog().await?;
    // Those still to come that a dry run has deleted. A chain's id sorts before its descendants'.
    let (mut after, mut gone) = (String::new(), HashSet::new());
    while retention_period(engine).is_some()
        && let rows = engine.store().scan(&after, "\u{10ffff}", PAGE).await?
        && let Some(last) = rows.last()
    {
        after = last.id.to_string();
        for row in rows {
            if gone.remove(&row.id) {
                continue;
            }
            let policy = match policy(engine, &catalog, &row).await {
                Ok(Some(policy)) => policy,
                // A damaged root keeps its descendants, and no other log.
                Ok(None) | Err(Error::StoreRefused(_)) => continue,
                Err(error) => return Err(error),
            };
            let mut tell = |outcome: Result<Option<Fate>>| match outcome {
                Ok(fate) => Ok(fate.inspect(|fate| report(&row.id, fate.clone()))),
                Err(Error::NotFound(_)) => Ok(None),
                Err(fault @ Error::Store(_)) => Err(fault),
                Err(refusal) => {
                    Ok(Some(Fate::Kept(refusal.to_string())).inspect(|fate| report(&row.id, fate.clone())))
                }
            };
            if tell(reclaim(engine, &catalog, &row, policy, dry_run, &mut gone).await)? != Some(Fate::Deleted)
            {
                tell(shrink_log(engine, &row, policy, dry_run).await)?;
            }
        }
    }
    let modules = reclaim_modules(engine, &catalog, dry_run).await?;
    Ok(Collected { modules, bytes: if dry_run { 0 } else { engine.store().shrink().await? } })
}

/// A child whose flow has none follows its root's.
async fn policy(engine: &Engine, catalog: &Catalog, row: &Row) -> Result<Option<Retention>> {
    let own = own_policy(engine, catalog, row).await?;
    if own.is_none()
        && row.id.chain() != row.id.root()
        && let Some(root) = engine.store().find(&row.id.root()).await?
    {
        return own_policy(engine, catalog, &root).await;
    }
    Ok(own)
}

/// The `retention` of the flow of `row`, in the project of `row`.
async fn own_policy(engine: &Engine, catalog: &Catalog, row: &Row) -> Result<Option<Retention>> {
    let policy = |project: &Project| project.flow(&row.flow)?.spec()?.retention;
    let mut holders = catalog.projects.iter().filter(|project| project.flow(&row.flow).is_some());
    let project = match (holders.next(), holders.next()) {
        (None, _) => None,
        (only, None) if catalog.projects.len() == 1 || row.id.chain() == row.id.root() => only,
        // Only its log says which project's flow of that name it ran.
        _ => match engine.history().outline(row).await {
            Ok(state) => catalog.project(&state.start),
            Err(fault @ Error::Store(_)) => return Err(fault),
            Err(_) => None,
        },
    };
    // A damaged deployment may have said to keep more.
    Ok(project.filter(|project| !project.is_unconfirmed).and_then(policy))
}

fn has_rested(engine: &Engine, row: &Row, span: Option<Span>) -> bool {
    span.is_some_and(|span| row.updated_at.saturating_add(span.0) <= engine.now())
}

async fn reclaim(
    engine: &Engine,
    catalog: &Catalog,
    first: &Row,
    policy: Retention,
    dry_run: bool,
    gone: &mut HashSet<ExecutionId>,
) -> Result<Option<Fate>> {
    let is_due = |row: &Row| row.has_ended() && has_rested(engine, row, policy.delete_after);
    if first.id != first.id.chain() || !is_due(first) || !is_due(&engine.history().head(&first.id.0).await?) {
        return Ok(None);
    }
    let rows = deletable(engine, &first.id).await?;
    for row in &rows {
        if !has_rested(engine, row, own_policy(engine, catalog, row).await?.unwrap_or(policy).delete_after) {
            return Ok(Some(Fate::Kept(format!("the `delete-after` of {} has not passed", row.id))));
        } else if is_pinned(engine, row).await? {
            return Ok(Some(Fate::Kept(format!("{} has events that are kept", row.id))));
        }
        let forks = Filter { forked_from: vec![row.id.clone()], limit: 1, ..Filter::default() };
        if let Some(fork) = engine.store().list(&forks).await?.pop() {
            return Ok(Some(Fate::Kept(format!("{} is a fork of it", fork.id))));
        }
    }
    if !dry_run && !remove(engine, &rows).await? {
        return Ok(None);
    }
    gone.extend(rows.into_iter().skip(1).map(|row| row.id));
    Ok(Some(Fate::Deleted))
}

/// Whether it has events of a type that is kept.
async fn is_pinned(engine: &Engine, row: &Row) -> Result<bool> {
    let (keep, mut is_pinned) = (kept_types(engine, row).await?, false);
    let mut reader = engine.history().reader(row, Redaction::Shape).await?;
    while !is_pinned
        && !keep.is_empty()
        && let Some(record) = reader.next_stored().await?
    {
        is_pinned = is_kept(&record, &keep);
    }
    Ok(is_pinned)
}

async fn shrink_log(engine: &Engine, row: &Row, policy: Retention, dry_run: bool) -> Result<Option<Fate>> {
    let events = row.tip.0 - row.compacted.0;
    let is_due = has_rested(engine, row, policy.compact_after)
        || policy.compact_over.is_some_and(|most| events > most);
    if events == 0
        || row.is_shredded
        || !is_due
        || hold(engine, &row.id).await?.is_some()
        || plan_compaction(engine, row, &kept_types(engine, row).await?).await?.0 == row.compacted
    {
        return Ok(None);
    }
    if !dry_run {
        compact(engine, &row.id.exactly(), &[]).await?;
    }
    Ok(Some(Fate::Compacted))
}

/// What a rollback would deploy stays too.
async fn reclaim_modules(engine: &Engine, catalog: &Catalog, dry_run: bool) -> Result<Vec<Fingerprint>> {
    let previous = engine.readable_catalog(catalog.previous).await?;
    let deployed = catalog.modules().chain(previous.iter().flat_map(Catalog::modules)).cloned().collect();
    let kept_before = engine.now().saturating_sub(MODULE_GRACE);
    let modules = engine
        .store()
        .sweep_modules(ModuleSweep { deployed, deployment: catalog.version, kept_before, dry_run })
        .await?;
    if !dry_run {
        engine.modules().forget(&modules);
    }
    Ok(modules)
}
