use loom_journal::{ExecutionId, FrameNo};
use loom_store::Row;

use crate::views::{Delivery, answers};

answers! {
    /// A command is on disk.
    Receipt {
        /// The execution that it reached.
        execution_id: ExecutionId,
        /// What has become of it.
        delivery: Delivery;
        /// The gate that an answer is for.
        frame: FrameNo
    }
}

pub(crate) fn accepted(execution_id: ExecutionId) -> Receipt {
    Receipt { execution_id, delivery: Delivery::Accepted, frame: None }
}

/// The id of `row`, with a generation only if the caller's `given` id had one.
pub(crate) fn as_exact_as(given: &str, row: &Row) -> String {
    match ExecutionId::from(given).split().1 {
        Some(_) => row.id.exactly(),
        None => row.id.chain().to_string(),
    }
}
