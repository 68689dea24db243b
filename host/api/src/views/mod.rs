//! What the API answers with. These shapes are what `--json` prints.

mod failure;
mod frame;
mod frame_history;
mod grant_report;
mod progress;
mod replayed;
mod state;
mod summary;
mod value;
mod waiting;

pub use failure::*;
pub use frame::*;
pub(crate) use frame_history::*;
pub use grant_report::*;
pub use progress::*;
pub use replayed::*;
pub use state::*;
pub use summary::*;
pub use value::*;
pub use waiting::*;
