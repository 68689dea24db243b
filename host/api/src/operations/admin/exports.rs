//! Exporting and importing an execution.

use std::sync::Arc;

use loom_journal::{Chunk, ExecutionId, Record};

use crate::{
    access::{Action, Caller},
    context::Context,
    error::Result,
    operations::{
        operation::{Operation, Route, requests},
        package::Module,
    },
    views::responses,
};

requests! {
    /// Returns an execution's whole log, with the module that it is pinned to.
    Export {
        /// The execution's id.
        id: String
    }

    /// Stores an exported execution, so that it can be read and replayed. An imported execution never runs.
    Import {
        /// The export to store.
        export: Exported;
        /// The id to store it under. The default is its original id, with each `/`, `~` and `#` replaced by `-`.
        id: String
    }
}

responses! {
    /// An exported execution.
    #[derive(Default)]
    Exported {
        /// The version of the export's format.
        format: u32,
        /// The execution's id.
        execution_id: String,
        /// The name of the execution's flow.
        workflow_id: Arc<str>,
        /// Every event. Its metadata and payload are the exact text that is stored.
        events: Vec<Record>,
        /// The chunks of the events' large values. Each is an address and the stored bytes, in base64.
        chunks: Vec<Chunk>,
        /// The module that the execution is pinned to.
        module: Module;
        /// The key that decrypts the execution's values, in hex. It is present if they are sealed and not erased.
        key: String
    }

    /// An execution that a fork or an import created.
    #[schemars(rename = "Made")]
    CreatedExecution {
        /// The execution's id.
        execution_id: ExecutionId;
        /// True if an earlier request created this fork, so that this request did nothing.
        existed: bool
    }
}

impl Operation for Export {
    type Output = Exported;
    const ROUTE: Route = Route::get("/v1/executions/{id}/export", Action::Operate);

    async fn run(self, context: &Context, caller: &Caller) -> Result<Exported> {
        let _permit = context.long_read_permit(None).await;
        let row = context.locate(caller, &self.id).await?;
        Ok(loom_admin::export(&context.engine, &row).await?.into())
    }
}

impl Operation for Import {
    type Output = CreatedExecution;
    const ROUTE: Route = Route::post("/v1/imports", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(self, context: &Context, caller: &Caller) -> Result<CreatedExecution> {
        let execution_id =
            loom_admin::import(&context.engine, self.export.into(), self.id, caller.by()).await?;
        Ok(CreatedExecution { execution_id, existed: None })
    }
}

impl From<loom_admin::Export> for Exported {
    fn from(export: loom_admin::Export) -> Self {
        let loom_admin::Export { format, id, flow, events, chunks, key, module } = export;
        Self {
            format,
            execution_id: id.to_string(),
            workflow_id: flow,
            events,
            chunks,
            key,
            module: Module(module),
        }
    }
}

impl From<Exported> for loom_admin::Export {
    fn from(exported: Exported) -> Self {
        let Exported { format, execution_id, workflow_id, events, chunks, key, module } = exported;
        Self { format, id: (*execution_id).into(), flow: workflow_id, events, chunks, key, module: module.0 }
    }
}
