use loom_engine::commands::{self, Migrated};
use loom_store::Row;

use crate::{
    access::{Action, Caller},
    context::Api,
    error::Result,
    operations::{
        control::{Batch, each},
        operation::{Operation, Route, post, requests},
        package::Package,
        read::List,
    },
};

requests! {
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

impl Operation for Migrate {
    type Output = Migrated;
    const ROUTE: Route = post("/v1/executions/{id}/migrate", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(self, api: &Api, caller: &Caller) -> Result<Migrated> {
        let release = Package::check_for(self.package, api, caller).await?;
        Ok(commands::migrate(&api.engine, &self.id, release.as_ref(), self.dry_run, caller.by()).await?)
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
                && !release.has_code_for(&api.engine.history().outline(&row).await?)
            {
                return Ok(None);
            }
            let _turn = api.turn_to_read(None, row.tip.0).await;
            let Migrated { from, to, .. } =
                commands::migrate(&api.engine, &row.id.0, release.as_ref(), self.dry_run, caller.by())
                    .await?;
            Ok((from != to).then(Vec::new))
        };
        each((api, caller), self.filter, migrate).await
    }
}
