//! Whether code replays a log.

use loom_engine::Difference;
use loom_journal::ExecutionId;

use super::json::responses;

responses! {
    /// The result of replaying a log.
    Replayed {
        /// The execution's id.
        execution_id: ExecutionId,
        /// The number of syscalls in the log.
        calls: usize,
        /// True if the code would have written the same log.
        matches: bool;
        /// Where the code diverges from the log.
        difference: Difference
    }
}
