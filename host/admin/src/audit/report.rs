//! The result of an audit.

use loom_journal::{BrokenEvent, ExecutionId};

loom_journal::documents! {
    derive(serde::Deserialize, schemars::JsonSchema);

    /// What the audit of a log found.
    Audit {
        /// The execution whose log was checked.
        execution_id: ExecutionId,
        /// True if the log is as it was written.
        ok: bool,
        /// How many events, counting from the first, were found to be intact.
        events: u64,
        /// The hash of the last intact event. If you keep it elsewhere, a later audit can show that no event has
        /// been cut off.
        link: String,
        /// How many of the intact events carry a signature.
        signed: u64,
        /// True if the signatures were checked. If they were not, anyone who can write to the store could have
        /// forged the whole log.
        signatures_checked: bool,
        /// True if the sealed values were opened and checked, or if the log has no sealed values.
        values_checked: bool;
        /// Why the sealed values were not opened.
        unopened: String,
        /// The first event that is not as it was written.
        broken: BrokenEvent
    }
}
