//! Forks, branches, and moving executions to other code.

use loom_engine::{ForkRequest, Migrated};
use loom_journal::{ExecutionId, Sequence};
use loom_store::Row;

use super::{Batch, List, Made, Operation, Package, Route, answers, get, incidents::each, post, requests};
use crate::{Action, Api, Caller, Result, views::Summary};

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

    /// Moves an open execution to a module that replays its log.
    Migrate {
        /// The execution.
        id: String,
        /// Only check it.
        #[serde(default)]
        dry_run: bool;
        /// The code. With none, what is deployed for its flow.
        package: Package
    }

    /// Migrates the open executions on one page of a list.
    MigrateAll {
        /// The list.
        filter: List,
        /// Only replay each, and say which would survive.
        #[serde(default)]
        dry_run: bool;
        /// The code, for those whose flow it has. With none, what is deployed.
        package: Package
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
        let (first, head) = (self.engine.locate(&id.exactly()).await?, self.engine.head(&id.0).await?);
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
        let fork = api.engine.fork(&self.id, request, release.as_ref()).await?;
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
        let (name, id) = api.engine.set_branch(&self.name, &self.id, self.expect.as_deref()).await?;
        api.branch(name, &id).await
    }
}

impl Operation for DeleteBranch {
    type Output = ();
    const ROUTE: Route = post("/v1/branches/{name}/delete", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<()> {
        Ok(api.engine.delete_branch(&self.name).await?)
    }
}

impl Operation for Migrate {
    type Output = Migrated;
    const ROUTE: Route = post("/v1/executions/{id}/migrate", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(self, api: &Api, caller: &Caller) -> Result<Migrated> {
        let release = Package::check_for(self.package, api, caller).await?;
        Ok(api.engine.migrate(&self.id, release.as_ref(), self.dry_run, caller.by()).await?)
    }
}

impl Operation for MigrateAll {
    type Output = Batch;
    const ROUTE: Route = post("/v1/bulk/migrate", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(self, api: &Api, caller: &Caller) -> Result<Batch> {
        let release = &Package::check_for(self.package, api, caller).await?;
        let migrate = |row: Row| async move {
            if row.listing.status.is_terminal() {
                return Ok(None);
            } else if let Some(release) = release
                && !release.has_code_for(&api.engine.outline(&row).await?)
            {
                return Ok(None);
            }
            let _turn = api.turn_to_read(None, row.tip.0).await;
            let Migrated { from, to, .. } =
                api.engine.migrate(&row.id.0, release.as_ref(), self.dry_run, caller.by()).await?;
            Ok((from != to).then(Vec::new))
        };
        each((api, caller), self.filter, migrate).await
    }
}
