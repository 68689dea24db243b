//! Compacting, holding, deleting, exporting and importing logs.

use loom_admin::{Compacted, Fate, Hold};
use loom_journal::{ExecutionId, Fingerprint};

use crate::{
    access::{Action, Caller},
    context::Api,
    error::{ErrorCode, Result},
    operations::operation::{Operation, PAGE, Route, post, requests},
    views::answers,
};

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
}

answers! {
    /// A family, and its hold.
    Held {
        /// Its root.
        execution_id: ExecutionId;
        /// The hold, if there is one.
        hold: Hold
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
            true => loom_admin::rebuild_checkpoint(&api.engine, &self.id).await?,
            false => loom_admin::compact(&api.engine, &self.id, &self.keep).await?,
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
        let execution_id = loom_admin::set_hold(&api.engine, &self.id, self.reason, caller.by()).await?;
        if api.is_serving() {
            tracing::info!(
                execution = &*execution_id.0,
                by = &*caller.name,
                lifted = self.release,
                "a legal hold has changed"
            );
        }
        Ok(Held { hold: loom_admin::hold(&api.engine, &execution_id).await?, execution_id })
    }
}

impl Operation for Delete {
    type Output = Deleted;
    const ROUTE: Route = post("/v1/executions/{id}/delete", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<Deleted> {
        let ids = loom_admin::delete(&api.engine, &self.id).await?;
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
        let rest = loom_admin::collect(&api.engine, self.dry_run, note).await?;
        Ok(Collection { compacted, deleted, kept, decisions, modules: rest.modules, freed_bytes: rest.bytes })
    }
}
