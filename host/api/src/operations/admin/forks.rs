//! Forks, branches, and moving executions to other code.

use loom_admin::ForkRequest;
use loom_journal::{ExecutionId, Sequence};
use loom_store::Row;

use super::exports::Made;
use crate::{
    access::{Action, Caller},
    context::Api,
    error::Result,
    operations::{
        operation::{Operation, Route, get, post, requests},
        package::Package,
    },
    views::{Summary, answers},
};

requests! {
    /// Starts a new execution from a point in another's log.
    Fork {
        /// The execution.
        id: String;
        /// The last event to take over. With none, its latest.
        at: Sequence,
        /// The fork's id. With none, one is derived from the request, so that a repeat gives the same fork.
        fork_id: String,
        /// A new branch to name it.
        branch: String,
        /// Code to go on with, if it replays that much of the log.
        package: Package
    }

    /// Lists the branches.
    Branches {}

    /// Makes or moves a branch, by compare-and-swap.
    SetBranch {
        /// Its name.
        name: String,
        /// What it is to name: an execution, or `OTHER~` to promote another branch.
        id: String;
        /// What it must name now. With none, it must be new, or name something that `id` was forked from.
        expect: String
    }

    /// Removes a branch, and not what it names.
    DeleteBranch {
        /// Its name.
        name: String
    }
}

answers! {
    /// A name for a chain.
    Branch {
        /// The name. A tenant's begins as its ids do.
        name: String,
        /// The chain's latest execution.
        execution: Summary
    }
}

impl Api {
    async fn branch(&self, name: String, id: &ExecutionId) -> Result<Branch> {
        let (first, head) =
            (self.engine.history().locate(&id.exactly()).await?, self.engine.history().head(&id.0).await?);
        Ok(Branch { name, execution: Row { forked_from: first.forked_from, ..head }.into() })
    }
}

impl Operation for Fork {
    type Output = Made;
    const ROUTE: Route = post("/v1/executions/{id}/fork", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(self, api: &Api, caller: &Caller) -> Result<Made> {
        let release = Package::check_for(self.package, api, caller).await?;
        let request = ForkRequest { at: self.at, id: self.fork_id, branch: self.branch, by: caller.by() };
        let _turn = api.turn_to_read(None, u64::MAX).await;
        let fork = loom_admin::fork(&api.engine, &self.id, request, release.as_ref()).await?;
        Ok(Made { execution_id: fork.id, existed: fork.existed.then_some(true) })
    }
}

impl Operation for Branches {
    type Output = Vec<Branch>;
    const ROUTE: Route = get("/v1/branches", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<Vec<Branch>> {
        let mut all = Vec::new();
        for (name, id) in api.store().branches(None, None).await? {
            all.push(api.branch(name, &id).await?);
        }
        Ok(all)
    }
}

impl Operation for SetBranch {
    type Output = Branch;
    const ROUTE: Route = post("/v1/branches/{name}", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<Branch> {
        let (name, id) =
            loom_admin::set_branch(&api.engine, &self.name, &self.id, self.expect.as_deref()).await?;
        api.branch(name, &id).await
    }
}

impl Operation for DeleteBranch {
    type Output = ();
    const ROUTE: Route = post("/v1/branches/{name}/delete", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<()> {
        Ok(loom_admin::delete_branch(&api.engine, &self.name).await?)
    }
}
