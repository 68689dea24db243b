//! Running tools. This is the seam through which tool providers plug into the engine.
//!
//! A tool in a component is run by that component's module. Every other kind of tool is run by a provider that
//! has been registered with the [`Runtime`], so the engine knows no integration by name. A [`ToolProvider`] makes
//! attempts in the outside world. An [`InlineProvider`] works on the store, within the step's own commit.
//!
//! Nothing here writes to a log. The driver journals what these return.

mod admitted;
mod inline;
mod provider;
mod runtime;

pub(crate) use admitted::{AdmittedTool, ToolAdmission};
pub use inline::{InlineOutcome, InlineProvider, InlineStep, Prerequisite};
pub use provider::{Denial, Provider, ToolDescription, ToolProvider};
pub use runtime::Runtime;
