//! Compacting, holding, deleting, exporting and importing logs.

use std::sync::Arc;

use loom_engine::{Compacted, Fate, Hold};
use loom_journal::{Chunk, ExecutionId, Fingerprint, Record};

use super::{Module, Operation, PAGE, Route, answers, get, post, requests};
use crate::{Action, Api, Caller, ErrorCode, Result};

requests! {
    /// Moves a log's events to its archive, behind a checkpoint. The execution may be running.
    Compact {
        /// The execution.
        id: String,
        /// Types of domain event to leave in place, besides those of the flow's entry.
        #[serde(default)]
        keep: Vec<String>,
        /// Only write the checkpoint again, from the archive.
        #[serde(default)]
        rebuild: bool
    }

    /// Places a legal hold on an execution's whole family, or lifts it.
    SetHold {
        /// The execution.
        id: String,
        /// Lift it.
        #[serde(default)]
        release: bool;
        /// Why it is placed.
        reason: String
    }

    /// Deletes a chain that has ended, with its descendants.
    Delete {
        /// An execution of the chain.
        id: String
    }

    /// Applies each flow's retention, and removes the modules that nothing pins.
    Collect {
        /// Only say what it would do.
        #[serde(default)]
        dry_run: bool
    }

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
    /// A family, and its hold.
    Held {
        /// Its root.
        execution_id: ExecutionId;
        /// The hold, if there is one.
        hold: Hold
    }

    /// An execution that has been made.
    Made {
        /// Its id.
        execution_id: ExecutionId;
        /// True if an earlier request made this fork, and this one did nothing.
        existed: bool
    }

    /// What has been deleted.
    Deleted {
        /// The chain.
        execution_id: ExecutionId,
        /// How many executions it and its descendants were.
        executions: usize
    }

    /// One pass of retention.
    Collection {
        /// How many logs were compacted.
        compacted: u64,
        /// How many chains were deleted, each with its descendants.
        deleted: u64,
        /// How many were due and had to stay.
        kept: u64,
        /// The first 1,000 of all those.
        decisions: Vec<Decision>,
        /// The modules that were removed.
        modules: Vec<Fingerprint>,
        /// How much smaller the database is.
        freed_bytes: u64
    }

    /// What became of one chain or log.
    Decision {
        /// Which.
        execution_id: ExecutionId,
        /// What.
        #[serde(flatten)]
        fate: Fate
    }
}

impl Operation for Compact {
    type Output = Compacted;
    const ROUTE: Route = post("/v1/executions/{id}/compact", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<Compacted> {
        let _turn = api.turn_to_read(None, u64::MAX).await;
        Ok(match self.rebuild {
            true => api.engine.rebuild_checkpoint(&self.id).await?,
            false => api.engine.compact(&self.id, &self.keep).await?,
        })
    }
}

impl Operation for SetHold {
    type Output = Held;
    const ROUTE: Route = post("/v1/executions/{id}/hold", Action::Operate);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Held> {
        if self.release == self.reason.is_some() {
            return Err(ErrorCode::Invalid.with("give either a `reason` or `release`"));
        }
        let execution_id = api.engine.set_hold(&self.id, self.reason, caller.by()).await?;
        if api.is_serving() {
            tracing::info!(
                execution = &*execution_id.0,
                by = &*caller.name,
                lifted = self.release,
                "a legal hold has changed"
            );
        }
        Ok(Held { hold: api.engine.hold(&execution_id).await?, execution_id })
    }
}

impl Operation for Delete {
    type Output = Deleted;
    const ROUTE: Route = post("/v1/executions/{id}/delete", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<Deleted> {
        let ids = api.engine.delete(&self.id).await?;
        api.store().shrink().await?;
        Ok(Deleted { execution_id: ids[0].clone(), executions: ids.len() })
    }
}

impl Operation for Collect {
    type Output = Collection;
    const ROUTE: Route = post("/v1/gc", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<Collection> {
        let (mut compacted, mut deleted, mut kept, mut decisions) = (0, 0, 0, Vec::new());
        let note = |id: &ExecutionId, fate| {
            *match fate {
                Fate::Compacted => &mut compacted,
                Fate::Deleted => &mut deleted,
                Fate::Kept(_) => &mut kept,
            } += 1;
            decisions.extend(
                (decisions.len() < PAGE as usize).then(|| Decision { execution_id: id.clone(), fate }),
            );
        };
        let rest = api.engine.collect(self.dry_run, note).await?;
        Ok(Collection { compacted, deleted, kept, decisions, modules: rest.modules, freed_bytes: rest.bytes })
    }
}

impl Operation for Export {
    type Output = Exported;
    const ROUTE: Route = get("/v1/executions/{id}/export", Action::Operate);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Exported> {
        let _turn = api.turn_to_read(None, u64::MAX).await;
        let loom_engine::Export { format, id, flow, events, chunks, key, module } =
            api.engine.export(&api.locate(caller, &self.id).await?).await?;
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
        let execution_id = api.engine.import(self.export.into(), self.id, caller.by()).await?;
        Ok(Made { execution_id, existed: None })
    }
}

impl From<Exported> for loom_engine::Export {
    fn from(
        Exported { format, execution_id, workflow_id: flow, events, chunks, key, module }: Exported,
    ) -> Self {
        Self { format, id: (*execution_id).into(), flow, events, chunks, key, module: module.0 }
    }
}
