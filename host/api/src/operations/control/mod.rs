//! Starting executions, and acting on them.

mod bulk;
mod commands;
mod gates;
mod offers;
mod receipt;
mod recover;
mod start;
mod wait;

pub use bulk::*;
pub use commands::*;
pub use gates::*;
pub use offers::*;
pub use receipt::*;
pub use recover::*;
pub use start::*;
pub use wait::*;
