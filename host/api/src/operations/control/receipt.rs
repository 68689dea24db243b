//! What the commands on one execution share.

use loom_journal::{ExecutionId, FrameNo};
use loom_store::Row;

use crate::views::{Delivery, responses};

responses! {
    /// Confirms that a command is on disk.
    Receipt {
        /// The execution that received the command.
        execution_id: ExecutionId,
        /// What has become of the command.
        delivery: Delivery;
        /// For an answer: the frame of the gate that it answers.
        frame: FrameNo
    }
}

impl Receipt {
    pub(super) fn new(execution_id: ExecutionId, delivery: Delivery) -> Self {
        Self { execution_id, delivery, frame: None }
    }
}

/// Returns the id to send a reply to: that of `row`, with a generation only if `requested` had one.
pub(super) fn recipient_id(requested: &str, row: &Row) -> String {
    match ExecutionId::from(requested).split_generation() {
        (_, Some(_generation)) => row.id.with_generation(),
        (_, None) => row.id.chain().to_string(),
    }
}
