//! Operations that start executions, wait for them and act on them.
//!
//! An operation that changes something returns only after the change is on disk.

pub(super) mod bulk;
mod commands;
mod gates;
mod interfaces;
mod offers;
mod publish;
mod receipt;
mod recover;
mod requests;
mod schedules;
mod start;
mod tasks;
mod wait;

pub use bulk::{Affected, Batch, CancelAll, ResolveAll, RetryAll};
pub use commands::{Cancel, Resolve, Retry, SendMessage, VerdictRequest};
pub use gates::{AnswerByKey, Resume};
pub use interfaces::{FlowInterface, InterfaceList, Interfaces, RequestInterface, WorkerInterface};
pub use offers::{Offer, Offers};
pub use publish::{Publication, Publish};
pub use receipt::Receipt;
pub use recover::Recover;
pub use requests::{Call, CallEntity};
pub use schedules::{
    BackfillSchedule, DeleteSchedule, ListSchedules, PauseSchedule, ResumeSchedule, RunSchedule,
    ScheduleDetails, SchedulePage, ScheduledRuns, SetSchedule, ShowSchedule,
};
pub use start::{FirstMessage, FirstRequest, Launched, Run, Start};
pub use tasks::{
    ClaimTask, ClaimTasks, CompleteTask, CompleteTasks, CompletionView, Completions, Heartbeat, Pulse,
    TaskFailure, TaskFailureKind, TaskList, TaskUsage, TaskView,
};
pub use wait::Wait;
