//! Names for executions, which move only by compare-and-swap.

use loom_journal::ExecutionId;
use loom_store::BranchMove;

use crate::{Engine, Error, Result};

impl Engine {
    /// The chain that a branch names. A tenant's branches begin with its name, as its ids do.
    pub async fn branch(&self, name: &str) -> Result<Option<ExecutionId>> {
        Ok(self.store().branches(Some(name), None).await?.pop().map(|(_, id)| id))
    }

    /// The whole name of the branch `name` of `tenant`.
    pub(super) fn branch_name(&self, tenant: Option<&str>, name: &str) -> Result<String> {
        let name = ExecutionId::within(tenant, name);
        let local = if tenant.is_some() { name.local() } else { &name.0 };
        self.limits().check_id("the branch's name", local).map_err(Error::Invalid)?;
        if [".", ".."].contains(&local) {
            return Err(Error::Invalid(
                "a branch may not be called `.` or `..`, which no URL can hold".into(),
            ));
        }
        Ok(name.to_string())
    }

    /// Points a branch at the chain of `id`, and returns both. It must name `expected` now.
    /// With none, it must be new, or name an execution that `id` descends from by forks.
    pub async fn set_branch(
        &self,
        name: &str,
        id: &str,
        expected: Option<&str>,
    ) -> Result<(String, ExecutionId)> {
        let to = self.locate(id).await?.id.chain();
        if to != to.root() {
            return Err(Error::Invalid(format!(
                "{to} is a child; a branch names a chain that has no parent"
            )));
        }
        let name = self.branch_name(to.tenant(), name)?;
        let from = match (expected, self.branch(&name).await?) {
            (Some(branch), _) if branch.ends_with('~') => Some(self.locate(branch).await?.id.chain()),
            (Some(expected), _) => Some(ExecutionId::within(to.tenant(), expected).chain()),
            (None, Some(now)) if self.forked_from(&to).await?.contains(&now) => Some(now),
            (None, _) => None,
        };
        self.move_branch(BranchMove { name: name.clone(), from, to: Some(to.clone()) })
            .await
            .map(|()| (name, to))
    }

    /// Removes a branch, and not what it names.
    pub async fn delete_branch(&self, name: &str) -> Result<()> {
        let from = Some(self.branch(name).await?.ok_or_else(|| Error::no_branch(name))?);
        self.move_branch(BranchMove { name: name.into(), from, to: None }).await
    }

    async fn move_branch(&self, change: BranchMove) -> Result<()> {
        if self.host.persist(|| self.store().move_branch(change.clone())).await? {
            return Ok(());
        }
        let name = &change.name;
        Err(Error::Conflict(match self.branch(name).await? {
            Some(now) => format!(
                "the branch `{name}` names {now}, and has not moved; to move it from there, expect that id"
            ),
            None => format!("there is no branch `{name}`, or what it was to name is gone; nothing has moved"),
        }))
    }
}
