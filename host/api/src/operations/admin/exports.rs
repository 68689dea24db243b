use std::sync::Arc;

use loom_journal::{Chunk, ExecutionId, Record};

use crate::{
    access::{Action, Caller},
    context::Api,
    error::Result,
    operations::{
        operation::{Operation, Route, get, post, requests},
        package::Module,
    },
    views::answers,
};

requests! {
    /// Gives an execution's whole log and its module.
    Export {
        /// The execution.
        id: String
    }

    /// Stores an export, to be read and replayed. It never runs.
    Import {
        /// The export.
        export: Exported;
        /// Its id here. With none, its own, with `-` for each `/`, `~` and `#`.
        id: String
    }
}

loom_journal::documents! {
    derive(Default, serde::Deserialize, schemars::JsonSchema);

    /// One execution, whole.
    Exported {
        /// The format version.
        format: u32,
        /// Its id.
        execution_id: String,
        /// Its flow.
        workflow_id: Arc<str>,
        /// Every event, with its metadata and payload as the text that is stored.
        events: Vec<Record>,
        /// The chunks of their large values: each an address and what is stored, in base64.
        chunks: Vec<Chunk>,
        /// The module that it pins.
        module: Module;
        /// In hex, the key that opens its values, if they are sealed and not erased.
        key: String
    }
}

answers! {
    /// An execution that has been made.
    Made {
        /// Its id.
        execution_id: ExecutionId;
        /// True if an earlier request made this fork, and this one did nothing.
        existed: bool
    }
}

impl Operation for Export {
    type Output = Exported;
    const ROUTE: Route = get("/v1/executions/{id}/export", Action::Operate);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Exported> {
        let _turn = api.turn_to_read(None, u64::MAX).await;
        let loom_admin::Export { format, id, flow, events, chunks, key, module } =
            loom_admin::export(&api.engine, &api.locate(caller, &self.id).await?).await?;
        Ok(Exported {
            format,
            execution_id: id.to_string(),
            workflow_id: flow,
            events,
            chunks,
            key,
            module: Module(module),
        })
    }
}

impl Operation for Import {
    type Output = Made;
    const ROUTE: Route = post("/v1/imports", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(self, api: &Api, caller: &Caller) -> Result<Made> {
        let execution_id = loom_admin::import(&api.engine, self.export.into(), self.id, caller.by()).await?;
        Ok(Made { execution_id, existed: None })
    }
}

impl From<Exported> for loom_admin::Export {
    fn from(
        Exported { format, execution_id, workflow_id: flow, events, chunks, key, module }: Exported,
    ) -> Self {
        Self { format, id: (*execution_id).into(), flow, events, chunks, key, module: module.0 }
    }
}
