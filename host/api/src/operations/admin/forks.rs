//! Forks, and the branches that name them.

use loom_admin::ForkRequest;
use loom_journal::{ExecutionId, Sequence};
use loom_store::Row;

use super::exports::CreatedExecution;
use crate::{
    access::{Action, Caller},
    context::Context,
    error::Result,
    operations::{
        operation::{Operation, Route, requests},
        package::{Package, optional_release},
    },
    views::{Summary, responses},
};

requests! {
    /// Starts a new execution from a point in another execution's log.
    Fork {
        /// The id of the execution to fork.
        id: String;
        /// The sequence number of the last event that the fork inherits. The default is the latest event.
        at: Sequence,
        /// The fork's id. By default Loom derives it from the request, so a repeated request gives the same fork.
        fork_id: String,
        /// The name of a new branch that points to the fork.
        branch: String,
        /// Code for the fork to continue with. It must replay the inherited events.
        package: Package
    }

    /// Lists the branches.
    Branches {}

    /// Creates or moves a branch, by compare-and-swap.
    SetBranch {
        /// The branch's name.
        name: String,
        /// What the branch is to point to: an execution's id, or `OTHER~` to promote the branch `OTHER`.
        id: String;
        /// The execution that the branch must point to now. Without this, the branch must be new, or must point
        /// to an execution that `id` was forked from.
        expect: String
    }

    /// Deletes a branch. The execution that it points to is kept.
    DeleteBranch {
        /// The branch's name.
        name: String
    }
}

responses! {
    /// A movable name for a chain.
    Branch {
        /// The branch's name. A tenant's branch has the same prefix as that tenant's execution ids.
        name: String,
        /// The chain's latest execution.
        execution: Summary
    }
}

impl Operation for Fork {
    type Output = CreatedExecution;
    const ROUTE: Route = Route::post("/v1/executions/{id}/fork", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(self, context: &Context, caller: &Caller) -> Result<CreatedExecution> {
        let release = optional_release(context, caller, self.package).await?;
        let request = ForkRequest { at: self.at, id: self.fork_id, branch: self.branch, by: caller.by() };
        let _permit = context.long_read_permit(None).await;
        let fork = loom_admin::fork(&context.engine, &self.id, request, release.as_ref()).await?;
        Ok(CreatedExecution { execution_id: fork.id, existed: fork.existed.then_some(true) })
    }
}

impl Operation for Branches {
    type Output = Vec<Branch>;
    const ROUTE: Route = Route::get("/v1/branches", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<Vec<Branch>> {
        let mut branches = Vec::new();
        for (name, id) in context.store().branches(None, None).await? {
            branches.push(read_branch(context, name, &id).await?);
        }
        Ok(branches)
    }
}

impl Operation for SetBranch {
    type Output = Branch;
    const ROUTE: Route = Route::post("/v1/branches/{name}", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<Branch> {
        let (name, id) =
            loom_admin::set_branch(&context.engine, &self.name, &self.id, self.expect.as_deref()).await?;
        read_branch(context, name, &id).await
    }
}

impl Operation for DeleteBranch {
    type Output = ();
    const ROUTE: Route = Route::post("/v1/branches/{name}/delete", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<()> {
        Ok(loom_admin::delete_branch(&context.engine, &self.name).await?)
    }
}

/// Shows the chain's latest execution, with the fork point of its first.
async fn read_branch(context: &Context, name: String, id: &ExecutionId) -> Result<Branch> {
    let first = context.engine.history().locate(&id.with_generation()).await?;
    let head = context.engine.history().head(&id.0).await?;
    Ok(Branch { name, execution: Row { forked_from: first.forked_from, ..head }.into() })
}
