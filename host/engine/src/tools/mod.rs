//! Running tools. This is the seam through which tool providers plug into the engine.
//!
//! A tool in a component is run by that component's module. Every other kind of tool is run by a provider that
//! has been registered with the [`Runtime`]. An [`AttemptProvider`] makes attempts, which the engine journals and
//! retries. An [`InlineProvider`] runs inside the driver with no attempts, and may return one write to the store.
//!
//! Nothing here writes to a log. The driver journals what these return.

mod admitted;
mod inline;
mod provider;
mod runtime;

pub(crate) use admitted::{AdmittedTool, AttemptLink, Requester, ToolAdmission};
pub use inline::{
    Callee, EntityRef, InlineOutcome, InlineProvider, InlineStep, OutgoingRequest, Prerequisite,
    PublishedEvent,
};
pub use provider::{AttemptProvider, Denial, Provider, ToolDescription};
pub use runtime::Runtime;
