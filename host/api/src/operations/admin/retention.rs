//! Compacting and deleting logs, and the legal holds that prevent both.

use loom_admin::{Compacted, Hold, RetentionOutcome};
use loom_journal::{ExecutionId, Fingerprint};

use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
    operations::operation::{MAX_PAGE_SIZE, Operation, Route, requests},
    views::responses,
};

requests! {
    /// Writes a checkpoint of an execution's state, and moves its events to the archive. It may be running.
    Compact {
        /// The execution's id.
        id: String,
        /// Types of domain event to leave in the log, in addition to those that the manifest lists for the flow.
        #[serde(default)]
        keep: Vec<String>,
        /// If true, only rebuild the checkpoint from the archive.
        #[serde(default)]
        rebuild: bool
    }

    /// Places or lifts a legal hold on an execution's whole family: its ancestors and all their descendants.
    SetHold {
        /// The id of any execution in the family.
        id: String,
        /// If true, lift the hold. Give either this or `reason`.
        #[serde(default)]
        release: bool;
        /// Place a hold, for this reason.
        reason: String
    }

    /// Deletes a chain that has ended, with its descendants.
    Delete {
        /// The id of any execution in the chain.
        id: String
    }

    /// Applies each flow's retention policy, and removes the modules that nothing is pinned to.
    Collect {
        /// If true, only report what would be done.
        #[serde(default)]
        dry_run: bool
    }
}

responses! {
    /// The legal hold on a family of executions.
    #[schemars(rename = "Held")]
    HoldView {
        /// The id of the family's root execution.
        execution_id: ExecutionId;
        /// The hold. It is absent if the family has none.
        hold: Hold
    }

    /// What a deletion removed.
    Deleted {
        /// The chain's id.
        execution_id: ExecutionId,
        /// The number of executions that were deleted, including descendants.
        executions: usize
    }

    /// The result of applying retention once.
    #[derive(Default)]
    #[schemars(rename = "Collection")]
    RetentionReport {
        /// The number of logs that were compacted.
        compacted: u64,
        /// The number of chains that were deleted, each with its descendants.
        deleted: u64,
        /// The number of logs and chains that were due but had to be kept.
        kept: u64,
        /// The first 1,000 of the decisions that those numbers count.
        decisions: Vec<Decision>,
        /// The fingerprints of the modules that were removed.
        modules: Vec<Fingerprint>,
        /// The number of bytes by which the database shrank.
        freed_bytes: u64
    }

    /// What retention did with one chain or log.
    Decision {
        /// The id of the chain or execution.
        execution_id: ExecutionId,
        /// Whether it was compacted, deleted or kept.
        #[serde(flatten)]
        fate: RetentionOutcome
    }
}

impl Operation for Compact {
    type Output = Compacted;
    const ROUTE: Route = Route::post("/v1/executions/{id}/compact", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<Compacted> {
        let _permit = context.long_read_permit(None).await;
        if self.rebuild {
            Ok(loom_admin::rebuild_checkpoint(&context.engine, &self.id).await?)
        } else {
            Ok(loom_admin::compact(&context.engine, &self.id, &self.keep).await?)
        }
    }
}

impl Operation for SetHold {
    type Output = HoldView;
    const ROUTE: Route = Route::post("/v1/executions/{id}/hold", Action::Operate);

    async fn run(self, context: &Context, caller: &Caller) -> Result<HoldView> {
        if self.release == self.reason.is_some() {
            return Err(ErrorCode::Invalid.with("give either a `reason` or `release`"));
        }
        let execution_id = loom_admin::set_hold(&context.engine, &self.id, self.reason, caller.by()).await?;
        if context.serving.has_started() {
            tracing::info!(
                execution = &*execution_id.0,
                by = &*caller.name,
                lifted = self.release,
                "a legal hold has changed"
            );
        }
        Ok(HoldView { hold: loom_admin::hold(&context.engine, &execution_id).await?, execution_id })
    }
}

impl Operation for Delete {
    type Output = Deleted;
    const ROUTE: Route = Route::post("/v1/executions/{id}/delete", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<Deleted> {
        let ids = loom_admin::delete(&context.engine, &self.id).await?;
        context.store().shrink().await?;
        Ok(Deleted { execution_id: ids[0].clone(), executions: ids.len() })
    }
}

impl Operation for Collect {
    type Output = RetentionReport;
    const ROUTE: Route = Route::post("/v1/gc", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<RetentionReport> {
        let mut report = RetentionReport::default();
        let collected =
            loom_admin::collect(&context.engine, self.dry_run, |id, fate| report.record(id, fate)).await?;
        Ok(RetentionReport { modules: collected.modules, freed_bytes: collected.bytes, ..report })
    }
}

impl RetentionReport {
    fn record(&mut self, id: &ExecutionId, fate: RetentionOutcome) {
        match fate {
            RetentionOutcome::Compacted => self.compacted += 1,
            RetentionOutcome::Deleted => self.deleted += 1,
            RetentionOutcome::Kept(_) => self.kept += 1,
        }
        if self.decisions.len() < MAX_PAGE_SIZE as usize {
            self.decisions.push(Decision { execution_id: id.clone(), fate });
        }
    }
}
