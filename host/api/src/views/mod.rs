//! The views of executions and deployments that operations return. `--json` prints these types.
//!
//! Their field names are a public format, and their doc comments are the descriptions in the OpenAPI
//! document. A view is a pure function of a row, a state or a release: nothing here reads the store or
//! checks access.

mod frame;
mod frame_history;
mod grant_report;
mod json;
mod outcome;
mod progress;
mod replayed;
mod reply;
mod state;
mod stream_position;
mod summary;
mod time;
mod waiting;

pub use frame::{AttemptView, FrameStatus, FrameView};
pub(crate) use frame_history::FrameHistories;
pub use grant_report::{FlowGrants, GrantReport, ToolGrants};
pub use json::Value;
pub(crate) use json::{json_or_null, responses};
pub use outcome::FailureView;
pub(crate) use outcome::Outcome;
pub use progress::{Delivery, Progress};
pub use replayed::Replayed;
pub use reply::{Reply, ReplyStatus};
pub use state::{StateView, SuspendedOn};
pub use stream_position::StreamPosition;
pub use summary::{Point, Summary};
pub use time::Time;
pub(crate) use waiting::MAX_WAITS;
pub use waiting::Waiting;
