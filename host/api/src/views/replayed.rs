use loom_engine::Difference;
use loom_journal::ExecutionId;

use super::value::answers;

answers! {
    /// The result of checking a log against code.
    Replayed {
        /// The execution.
        execution_id: ExecutionId,
        /// How many syscalls its log holds.
        calls: usize,
        /// Whether the code would have made that log.
        matches: bool;
        /// Where it would not.
        difference: Difference
    }
}
