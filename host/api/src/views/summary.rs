//! An execution as a list shows it. A summary comes from the execution's row, so no log is read.

use std::sync::Arc;

use loom_journal::{ExecutionId, Fingerprint, Millis, Sequence, Status, payload::SuspendReason};
use loom_store::Row;

use super::json::responses;

responses! {
    /// One execution in a list.
    Summary {
        /// The execution's id.
        execution_id: ExecutionId,
        /// The name of the execution's flow.
        workflow_id: Arc<str>,
        /// The execution's status.
        status: Status,
        /// The sequence number of the execution's last event.
        sequence: Sequence,
        /// When the execution started.
        started_at: Millis,
        /// When the execution last changed.
        updated_at: Millis,
        /// The fingerprint of the module that the execution is pinned to.
        code_fingerprint: Fingerprint;
        /// What the execution is suspended on.
        waiting_on: Arc<str>,
        /// The kind of wait that `waitingOn` names.
        reason: SuspendReason,
        /// For a delayed start, the time before which it does not begin.
        not_before: Millis,
        /// The code of the failure that ended the execution or is holding it up.
        code: Arc<str>,
        /// The name of the step that the failure came from.
        step: Arc<str>,
        /// The tenant that the execution runs for.
        tenant: Arc<str>,
        /// The event that the execution was forked from.
        forked_from: Point,
        /// True if the execution was imported. An imported execution never runs.
        imported: bool
    }

    /// A reference to one event in a log.
    Point {
        /// The execution that owns the log.
        execution_id: ExecutionId,
        /// The event's sequence number.
        sequence: Sequence
    }
}

impl From<Row> for Summary {
    fn from(row: Row) -> Self {
        // Once an id has run anew, the id alone names the latest run.
        let has_run_anew = row.is_first_of_several && row.listing.status != Status::Continued;
        Self {
            tenant: row.id.tenant().map(Into::into),
            execution_id: if has_run_anew { row.id.with_generation().as_str().into() } else { row.id },
            workflow_id: row.flow,
            status: row.listing.status,
            sequence: row.tip,
            started_at: row.started_at,
            updated_at: row.updated_at,
            code_fingerprint: row.module,
            not_before: row.listing.wake_at.filter(|_| row.listing.reason == Some(SuspendReason::Delayed)),
            waiting_on: row.listing.waiting_on,
            reason: row.listing.reason,
            code: row.listing.code,
            step: row.listing.step,
            forked_from: row.forked_from.map(|(execution_id, sequence)| Point { execution_id, sequence }),
            imported: row.is_imported.then_some(true),
        }
    }
}
