//! The upkeep of logs that live for years: compaction, forks, retention, audit and erasure. Schedules and
//! projections are here too.
//!
//! Each operation is a function that takes an [`Engine`](loom_engine::Engine), and uses only its public interface.
//!
//! - Each change is one transaction, which the store applies only if what was read still holds. So no operation
//!   needs the owner of a log to stop.
//! - Nothing here appends to a log that can still run. To cancel an execution, an operation sends the engine's
//!   ordinary command.
//!
//! A *chain* is an execution with the successors that it has continued as. A *family* is a chain that has no
//! parent, with all of its descendants. The family's first execution is its *root*.

mod audit;
mod compaction;
mod deletion;
mod entity_history;
mod erasure;
mod export;
mod forks;
mod holds;
mod import;
mod private_notes;
pub mod projections;
mod retention;
mod retention_policy;
mod schedules;
mod serving;
mod subjects;

pub use audit::{Audit, audit};
pub use compaction::{Compacted, compact, rebuild_checkpoint};
pub use deletion::delete;
pub use erasure::{Erasure, ErasureMode, abandon_keys, erase, erasure, finish_erasures};
pub use export::{Export, export};
pub use forks::{ForkRequest, Forked, correlated, delete_branch, fork, set_branch};
pub use holds::{Hold, hold, set_hold};
pub use import::import;
pub use retention::{Collected, RetentionOutcome, collect};
pub use retention_policy::retention_period;
pub use schedules::{
    NewSchedule, Schedule, backfill_schedule, delete_schedule, describe_refused_schedules, find_schedule,
    list_schedules, pause_schedule, run_schedule, set_schedule,
};
pub use serving::serve;
pub use subjects::{UnreadMessages, inbox, subject_ids};
