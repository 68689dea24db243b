//! Running due work without a server.

use loom_journal::ExecutionId;

use crate::{
    access::{Action, Caller},
    context::Context,
    error::Result,
    operations::{
        operation::{Operation, Route, requests},
        read::Page,
    },
    views::Summary,
};

requests! {
    /// Runs the executions that are due or were abandoned, and lists them. A server already runs those by
    /// itself, so it returns an empty list.
    Recover {;
        /// Only this execution's family: its ancestors and all their descendants.
        family: ExecutionId
    }
}

impl Operation for Recover {
    type Output = Page;
    const ROUTE: Route = Route::post("/v1/recover", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<Page> {
        let mut executions = Vec::new();
        if !context.serving.has_started() {
            let root = self.family.map(|id| id.root());
            for id in context.engine.recover(root.as_ref()).await {
                executions.extend(context.store().find_head(&id).await?.map(Summary::from));
            }
            loom_admin::finish_erasures(&context.engine).await?;
        }
        executions.dedup_by(|a, b| a.execution_id == b.execution_id);
        Ok(Page { executions, next: None })
    }
}
