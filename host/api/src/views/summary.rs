use std::sync::Arc;

use loom_journal::{ExecutionId, Fingerprint, Millis, Sequence, Status, payload::Reason};
use loom_store::Row;

use super::value::answers;

answers! {
    /// One line of a list.
    Summary {
        /// The execution.
        execution_id: ExecutionId,
        /// Its flow.
        workflow_id: Arc<str>,
        /// Where it stands.
        status: Status,
        /// Its last event.
        sequence: Sequence,
        /// When it started.
        started_at: Millis,
        /// When it last changed.
        updated_at: Millis,
        /// The pinned module.
        code_fingerprint: Fingerprint;
        /// What it is suspended on.
        waiting_on: Arc<str>,
        /// What sort of thing that is.
        reason: Reason,
        /// The code of the failure that ended it, or holds it up.
        code: Arc<str>,
        /// The name of the step that the failure came from.
        step: Arc<str>,
        /// Whom it runs for.
        tenant: Arc<str>,
        /// Where it was forked from.
        forked_from: Point,
        /// True if it was imported, and so never runs.
        imported: bool
    }

    /// An event in a log.
    Point {
        /// The log.
        execution_id: ExecutionId,
        /// The event.
        sequence: Sequence
    }
}

impl From<Row> for Summary {
    fn from(row: Row) -> Self {
        Self {
            tenant: row.id.tenant().map(Into::into),
            execution_id: row.id,
            workflow_id: row.flow,
            status: row.listing.status,
            sequence: row.tip,
            started_at: row.started_at,
            updated_at: row.updated_at,
            code_fingerprint: row.module,
            waiting_on: row.listing.waiting_on,
            reason: row.listing.reason,
            code: row.listing.code,
            step: row.listing.step,
            forked_from: row.forked_from.map(|(execution_id, sequence)| Point { execution_id, sequence }),
            imported: row.is_imported.then_some(true),
        }
    }
}
