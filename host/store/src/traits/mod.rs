//! The contract of a store. Each file holds one trait and the types that the trait introduces.
//!
//! Nothing here knows about SQL or imports from the rest of the crate. The crate's own documentation
//! lists the invariants that every implementation must keep.

mod deployments;
mod event_log;
mod fault;
mod index_value;
mod lifecycle;
mod mailbox;
mod maintenance;
mod nodes;
mod projections;
mod protection;
mod queries;
mod queues;
mod requests;
mod schedules;
mod scheduling;
mod state;
mod tasks;

pub use deployments::*;
pub use event_log::*;
pub use fault::*;
pub use index_value::*;
pub use lifecycle::*;
pub use mailbox::*;
pub use maintenance::*;
pub use nodes::*;
pub use projections::*;
pub use protection::*;
pub use queries::*;
pub use queues::*;
pub use requests::*;
pub use schedules::*;
pub use scheduling::*;
pub use state::*;
pub use tasks::*;

/// Durable storage that any number of nodes can share.
///
/// This trait is only the sum of the narrow traits, and every type that implements them all implements
/// it. A `&dyn Store` coerces to any one of them, so a function can ask for a `&dyn Mailbox` alone.
pub trait Store:
    DataProtection
    + DeploymentStore
    + EventLog
    + LogLifecycle
    + Mailbox
    + Maintenance
    + NodeRegistry
    + Projections
    + Queries
    + Queues
    + Requests
    + Schedules
    + Scheduling
    + StateStore
    + Tasks
    + 'static
{
}

impl<T> Store for T where
    T: DataProtection
        + DeploymentStore
        + EventLog
        + LogLifecycle
        + Mailbox
        + Maintenance
        + NodeRegistry
        + Projections
        + Queries
        + Queues
        + Requests
        + Schedules
        + Scheduling
        + StateStore
        + Tasks
        + 'static
{
}
