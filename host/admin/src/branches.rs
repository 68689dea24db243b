//! Names for executions, which move only by compare-and-swap.

use loom_engine::{Engine, Error, Result};
use loom_journal::ExecutionId;
use loom_store::BranchMove;

use crate::lineage::forked_from;

/// The whole name of the branch `name` of `tenant`.
pub(crate) fn branch_name(engine: &Engine, tenant: Option<&str>, name: &str) -> Result<String> {
    let name = ExecutionId::within(tenant, name);
    let local = if tenant.is_some() { name.local() } else { &name.0 };
    engine.limits().check_id("the branch's name", local).map_err(Error::Invalid)?;
    if [".", ".."].contains(&local) {
        return Err(Error::Invalid("a branch may not be called `.` or `..`, which no URL can hold".into()));
    }
    Ok(name.to_string())
}

/// Points a branch at the chain of `id`, and returns both. It must name `expected` now.
/// With none, it must be new, or name an execution that `id` descends from by forks.
pub async fn set_branch(
    engine: &Engine,
    name: &str,
    id: &str,
    expected: Option<&str>,
) -> Result<(String, ExecutionId)> {
    let to = engine.history().locate(id).await?.id.chain();
    if to != to.root() {
        return Err(Error::Invalid(format!("{to} is a child; a branch names a chain that has no parent")));
    }
    let name = branch_name(engine, to.tenant(), name)?;
    let from = match (expected, engine.history().branch(&name).await?) {
        (Some(branch), _) if branch.ends_with('~') => Some(engine.history().locate(branch).await?.id.chain()),
        (Some(expected), _) => Some(ExecutionId::within(to.tenant(), expected).chain()),
        (None, Some(now)) if forked_from(engine, &to).await?.contains(&now) => Some(now),
        (None, _) => None,
    };
    move_branch(engine, BranchMove { name: name.clone(), from, to: Some(to.clone()) })
        .await
        .map(|()| (name, to))
}

/// Removes a branch, and not what it names.
pub async fn delete_branch(engine: &Engine, name: &str) -> Result<()> {
    let from = Some(engine.history().branch(name).await?.ok_or_else(|| Error::no_branch(name))?);
    move_branch(engine, BranchMove { name: name.into(), from, to: None }).await
}

async fn move_branch(engine: &Engine, change: BranchMove) -> Result<()> {
    if engine.storage().retry_store(|| engine.store().move_branch(change.clone())).await? {
        return Ok(());
    }
    let name = &change.name;
    Err(Error::Conflict(match engine.history().branch(name).await? {
        Some(now) => format!(
            "the branch `{name}` names {now}, and has not moved; to move it from there, expect that id"
        ),
        None => format!("there is no branch `{name}`, or what it was to name is gone; nothing has moved"),
    }))
}
