use std::sync::Arc;

use crate::{access::Caller, context::Api, error::Result, operations::operation::Operation};

impl Api {
    /// Runs an operation, if `caller` may.
    pub async fn call<O: Operation>(&self, caller: &Caller, operation: O) -> Result<O::Output> {
        caller.may(O::ROUTE.action)?;
        operation.run(self, caller).await.map_err(|error| caller.redact(error))
    }

    /// Runs everything as it becomes due, for as long as the future is polled.
    pub fn serve(self: &Arc<Self>) -> impl Future<Output = std::convert::Infallible> {
        self.stopping.get_or_init(Default::default);
        async {
            // A task of its own, which ends with this future, as packing a long log would hold up the sweep.
            let mut chores = tokio::task::JoinSet::new();
            chores.spawn(self.clone().keep_house());
            loom_admin::serve(&self.engine).await
        }
    }

    /// Ends every wait, lets running attempts with effects finish, and lets go of every execution.
    pub async fn shutdown(&self) {
        self.stopping.get().map(|stopping| stopping.send_replace(true));
        self.engine.shutdown().await;
    }

    pub async fn backup(&self, path: &std::path::Path, of_keys: bool) -> Result<()> {
        Ok(if of_keys { self.store().backup_keys(path) } else { self.store().backup(path) }.await?)
    }
}
