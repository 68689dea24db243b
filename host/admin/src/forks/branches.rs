//! Branches. A branch is a name for a chain that has no parent, and it moves only by compare-and-swap.

use loom_engine::{Engine, Error, Result};
use loom_journal::ExecutionId;
use loom_store::BranchMove;

use super::lineage::origins_of;

/// Checks the name of a branch of `tenant`, and returns the name with the tenant's prefix.
pub(super) fn qualified_branch_name(engine: &Engine, tenant: Option<&str>, name: &str) -> Result<String> {
    let name = ExecutionId::for_tenant(tenant, name);
    let local = if tenant.is_some() { name.without_tenant() } else { &name.0 };
    engine.limits().check_id("the branch's name", local).map_err(Error::Invalid)?;
    if [".", ".."].contains(&local) {
        return Err(Error::Invalid("a branch may not be called `.` or `..`, which no URL can hold".into()));
    }
    Ok(name.to_string())
}

/// Points the branch `name` at the chain of `id`. Returns the branch's full name and that chain.
///
/// If `expected` is given, the branch must currently name that chain. Otherwise the branch must be new, or must
/// name a chain that `id` descends from by forks.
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
    let name = qualified_branch_name(engine, to.tenant(), name)?;
    let current = engine.history().branch(&name).await?;
    let from = match (expected, current) {
        // `NAME~` stands for the chain that the branch `NAME` names.
        (Some(branch), _) if branch.ends_with('~') => Some(engine.history().locate(branch).await?.id.chain()),
        (Some(expected), _) => Some(ExecutionId::for_tenant(to.tenant(), expected).chain()),
        (None, Some(current)) if origins_of(engine, &to).await?.contains(&current) => Some(current),
        (None, _) => None,
    };
    move_branch(engine, BranchMove { name: name.clone(), from, to: Some(to.clone()) }).await?;
    Ok((name, to))
}

/// Removes a branch. The chain that it names is not touched.
pub async fn delete_branch(engine: &Engine, name: &str) -> Result<()> {
    let current = engine.history().branch(name).await?.ok_or_else(|| Error::no_branch(name))?;
    move_branch(engine, BranchMove { name: name.into(), from: Some(current), to: None }).await
}

async fn move_branch(engine: &Engine, change: BranchMove) -> Result<()> {
    if engine.storage().retry_store(|| engine.store().move_branch(change.clone())).await? {
        return Ok(());
    }
    let name = &change.name;
    let message = match engine.history().branch(name).await? {
        Some(current) => format!(
            "the branch `{name}` names {current}, and has not moved; to move it, give {current} as the expected id"
        ),
        None => format!(
            "there is no branch `{name}`, or the target execution has been deleted; nothing has moved"
        ),
    };
    Err(Error::Conflict(message))
}
