//! Looking after logs that live for years: compaction, forks, retention, audit, erasure and schedules.
//!
//! Each operation is a function that takes an [`Engine`](loom_engine::Engine), and uses only its public interface.
//! Each change is one transaction, conditional on what was read, so no operation needs a log's owner to stop.
//! Nothing here appends to a log that is still running.

mod audit;
mod branches;
mod compaction;
mod deletion;
mod export;
mod forks;
mod holds;
mod import;
mod lineage;
mod private_notes;
mod retention;
mod schedules;
mod subjects;

pub use audit::{Audit, audit};
pub use branches::{delete_branch, set_branch};
pub use compaction::{Compacted, compact, rebuild_checkpoint};
pub use deletion::delete;
pub use export::{Export, export};
pub use forks::{ForkRequest, Forked, fork};
pub use holds::{Hold, hold, set_hold};
pub use import::import;
pub use lineage::correlated;
pub use retention::{Collected, Fate, collect, retention_period};
pub use schedules::serve;
pub use subjects::{
    Belongings, Erasure, ErasureMode, abandon_keys, erase, erasure, finish_erasures, inbox, subject_ids,
};
