//! Reading executions. None of it wakes one.

mod change;
mod diff;
mod events;
mod list;
mod replay;
mod show;
mod stats;
mod surface;
mod transcript;

pub use change::*;
pub use diff::*;
pub use events::*;
pub use list::*;
pub use replay::*;
pub use show::*;
pub use stats::*;
pub use surface::*;
pub use transcript::*;
