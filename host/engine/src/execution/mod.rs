//! Running one execution: its driver, its flow's instance, and replay.
//!
//! A driver holds the folded state of one execution. It decides what happens next from that state alone, and
//! writes the decision to the log. So recovery is no special path: a driver does the same whether it has just
//! loaded its state or has had it in memory all along.
//!
//! A driver cannot reach its node. It gets a [`DriverContext`] with the services that it uses, and it hands
//! each [`WakeUp`] to a [`Supervisor`] as a value. Only the node starts drivers and looks for work.

mod context;
mod difference;
mod driver;
mod entities;
mod events;
mod flow_run;
mod fresh;
mod listing;
mod notice;
mod replay;
mod request_lines;
mod root;
mod start_request;

pub(crate) use context::{DriverContext, Parked, Supervisor, WakeUp};
pub use difference::Difference;
pub(crate) use driver::{DriverMode, TaskBody, run, unanswered};
pub(crate) use entities::{Destination, find_destination, query};
pub(crate) use events::starts_for_event;
pub(crate) use fresh::{FreshExecution, PendingCreate, WriteContext};
pub use listing::question;
pub use notice::By;
pub(crate) use notice::{AttemptEnd, Notice};
pub(crate) use replay::replay;
pub(crate) use request_lines::{IncomingRequest, MailedRequest, Refusal, RequestEnd, RequestLines, Verdict};
pub(crate) use root::{build_execution, membership_of_flow};
pub use start_request::{IfEnded, StartCause, StartRequest, check_new_id, schedule_as_actor};
