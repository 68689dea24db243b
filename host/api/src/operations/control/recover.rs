use loom_journal::ExecutionId;

use crate::{
    access::{Action, Caller},
    context::Api,
    error::Result,
    operations::{
        operation::{Operation, Route, post, requests},
        read::Page,
    },
    views::Summary,
};

requests! {
    /// Runs whatever is due or was abandoned, and lists it. A server does that by itself, and lists nothing.
    Recover {;
        /// Only this execution's ancestors and their descendants.
        family: ExecutionId
    }
}

impl Operation for Recover {
    type Output = Page;
    const ROUTE: Route = post("/v1/recover", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<Page> {
        let mut executions = Vec::new();
        if !api.is_serving() {
            for id in api.engine.recover(self.family.map(|id| id.root()).as_ref()).await {
                executions.extend(api.store().head(&id).await?.map(Summary::from));
            }
            loom_admin::finish_erasures(&api.engine).await?;
        }
        executions.dedup_by(|a, b| a.execution_id == b.execution_id);
        Ok(Page { executions, next: None })
    }
}
