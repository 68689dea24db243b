//! A stream's place in a chain.

use loom_journal::{ExecutionId, Sequence};

use super::feed::{FeedPage, HEARTBEAT, message};

/// The next event that a stream will read.
pub(super) struct Cursor {
    pub(super) execution: ExecutionId,
    pub(super) next: Sequence,
}

impl Cursor {
    pub(super) fn at_start(execution: ExecutionId) -> Self {
        Self { execution, next: Sequence(0) }
    }

    /// Returns the page that sends `text`. If the execution `has_ended`, the stream then goes on with its
    /// `successor`, or else it ends.
    pub(super) fn page(
        &mut self,
        mut text: String,
        has_ended: bool,
        successor: Option<ExecutionId>,
    ) -> FeedPage {
        let is_last = has_ended && successor.is_none();
        if let Some(successor) = successor {
            *self = Self::at_start(successor);
            // With something to send, the stream does not wait, and so reads the successor at once.
            text += HEARTBEAT;
        } else if is_last {
            text += &message(Some("end"), None, &serde_json::json!({"executionId": self.execution}));
        }
        FeedPage { text, is_last }
    }
}
