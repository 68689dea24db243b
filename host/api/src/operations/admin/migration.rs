//! Moving open executions to other code.

use loom_engine::commands::{self, Migrated};
use loom_store::Row;

use crate::{
    access::{Action, Caller},
    context::Context,
    error::Result,
    operations::{
        control::bulk::{Batch, RowOutcome, apply_to_page},
        operation::{Operation, Route, requests},
        package::{Package, optional_release},
        read::List,
    },
};

requests! {
    /// Moves an open execution to another module, which must replay the execution's log.
    Migrate {
        /// The execution's id.
        id: String,
        /// If true, only check that the execution could be migrated.
        #[serde(default)]
        dry_run: bool;
        /// The code to migrate to. The default is the code that is deployed for the execution's flow.
        package: Package
    }

    /// Migrates the open executions on one page of a list.
    MigrateAll {
        /// Selects the executions. Give at least one filter.
        filter: List,
        /// If true, only replay each execution, and report which could be migrated.
        #[serde(default)]
        dry_run: bool;
        /// The code to migrate to. Executions whose flow it lacks are skipped. The default is the deployed code.
        package: Package
    }
}

impl Operation for Migrate {
    type Output = Migrated;
    const ROUTE: Route = Route::post("/v1/executions/{id}/migrate", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(self, context: &Context, caller: &Caller) -> Result<Migrated> {
        let release = optional_release(context, caller, self.package).await?;
        Ok(commands::migrate(&context.engine, &self.id, release.as_ref(), self.dry_run, caller.by()).await?)
    }
}

impl Operation for MigrateAll {
    type Output = Batch;
    const ROUTE: Route = Route::post("/v1/bulk/migrate", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(self, context: &Context, caller: &Caller) -> Result<Batch> {
        let release = &optional_release(context, caller, self.package).await?;
        let migrate = |row: Row| async move {
            if row.listing.status.is_terminal() {
                return Ok(RowOutcome::Skipped);
            }
            if let Some(release) = release
                && !release.has_code_for(&context.engine.history().outline(&row).await?)
            {
                return Ok(RowOutcome::Skipped);
            }
            let _permit = context.read_permit(None, row.tip.0).await;
            let migrated =
                commands::migrate(&context.engine, &row.id.0, release.as_ref(), self.dry_run, caller.by())
                    .await?;
            Ok(if migrated.from == migrated.to { RowOutcome::Skipped } else { RowOutcome::Applied })
        };
        apply_to_page(context, caller, self.filter, migrate).await
    }
}
