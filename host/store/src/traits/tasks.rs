//! The tasks that workers claim. A task is one attempt at a step.
//!
//! A driver [offers](crate::Change::OfferTask) a task in the commit of its attempt. A worker claims it, and keeps
//! it with heartbeats. The task ends when the worker completes it or a heartbeat is missed, and in both cases
//! the same write mails the execution. Every method here is safe to repeat.

use std::{collections::BTreeSet, fmt, str::FromStr, sync::Arc};

use async_trait::async_trait;
use loom_journal::{Digest, ExecutionId, FrameNo, Millis};

use super::{fault::Result, mailbox::NewMail, protection::WrappedKey};

/// Hands tasks to workers, and takes their results.
#[async_trait]
pub trait Tasks: Send + Sync {
    /// Claims the tasks that have waited longest. If a claim with the same id holds tasks already, this returns
    /// those and claims no more. It writes nothing if there is nothing to claim.
    async fn claim_tasks(&self, claim: Arc<TaskClaim>) -> Result<Vec<ClaimedTask>>;

    /// Returns the task that has this handle, unless its step has ended or has had another attempt.
    async fn find_task(&self, handle: TaskHandle) -> Result<Option<Task>>;

    /// Keeps a claimed task until `until`, or until its timeout if that is sooner. It also replaces the step's
    /// progress, if one is given. Returns false if the task is no longer claimed.
    async fn extend_task(&self, task: &Task, until: Millis, progress: Option<String>) -> Result<bool>;

    /// Keeps a claimed task at least until `until`, even past its timeout.
    async fn excuse_task(&self, task: &Task, until: Millis) -> Result<()>;

    /// Offers a claimed task again, with the turn `turn`. No worker may have been given the task.
    async fn return_task(&self, task: &Task, turn: Millis) -> Result<()>;

    /// Ends a claimed task, and sends the mail that tells its execution. Returns false if the task has ended
    /// in the other way, or is gone.
    async fn end_task(&self, end: Arc<TaskEnd>) -> Result<bool>;

    /// Withdraws a step's task if no worker has claimed it, and returns true. Otherwise, if `interrupts` is true, it
    /// marks the task as [recalled](Task::is_recalled).
    async fn recall_task(&self, id: &ExecutionId, frame: FrameNo, interrupts: bool) -> Result<bool>;

    /// Returns up to `limit` claimed tasks whose time has run out.
    async fn expired_tasks(&self, now: Millis, limit: usize) -> Result<Vec<Task>>;

    /// Returns the queues in which a task waits or is claimed.
    async fn task_queues(&self) -> Result<BTreeSet<String>>;

    /// Counts the tasks of `queue`.
    async fn task_backlog(&self, queue: &str) -> Result<TaskBacklog>;
}

/// How many tasks one queue has.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskBacklog {
    /// The number of tasks that wait for a worker.
    pub waiting: u64,
    /// The number of tasks that workers hold.
    pub claimed: u64,
    /// The execution whose task is first in line, and when that task was offered.
    pub first: Option<(ExecutionId, Millis)>,
}

/// A task to offer. It replaces the step's earlier task, and keeps that task's progress.
#[derive(Clone, Debug)]
pub struct NewTask {
    /// The step's frame.
    pub frame: FrameNo,
    /// The attempt's number.
    pub attempt: u32,
    /// The queue that workers claim it from.
    pub queue: Arc<str>,
    /// The tool's name.
    pub tool: Arc<str>,
    /// When the task is offered.
    pub at: Millis,
    /// The task with the lowest turn is claimed first.
    pub turn: Millis,
    /// How long a claim lasts with no heartbeat.
    pub heartbeat: u64,
    /// How long a claim lasts at most.
    pub timeout: Option<u64>,
    /// False if the task must run even though its flow no longer waits for it.
    pub may_be_recalled: bool,
    /// The queue of the step's ticket, if that ticket [waits for the claim](crate::TicketAction::Dispatch).
    pub rate_queue: Option<Arc<str>>,
    /// The engine's encoding of what the worker is given.
    pub body: String,
}

/// A worker's request for tasks.
#[derive(Clone, Debug)]
pub struct TaskClaim {
    /// The queue.
    pub queue: Arc<str>,
    /// A repeat of the claim has the same id.
    pub id: Digest,
    /// A random value, from which the secrets of the handles are derived.
    pub seed: Digest,
    /// The most tasks to claim.
    pub limit: usize,
    /// The time.
    pub now: Millis,
    /// If this is set, only this tenant's tasks are claimed.
    pub tenant: Option<String>,
    /// Unless this is empty, only the tasks of these flows are claimed.
    pub flows: Vec<String>,
    /// The tasks of these tools are not claimed.
    pub paused_tools: Vec<String>,
    /// The tasks of these flows are not claimed.
    pub paused_flows: Vec<String>,
    /// The tasks of these tenants are not claimed.
    pub paused_tenants: Vec<String>,
}

/// Names one claim of one task. It cannot be guessed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TaskHandle {
    pub(crate) key: i64,
    pub(crate) secret: Digest,
}

impl fmt::Display for TaskHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{}", self.key, self.secret)
    }
}

impl FromStr for TaskHandle {
    type Err = ();

    fn from_str(text: &str) -> std::result::Result<Self, ()> {
        let (key, secret) = text.split_once('-').ok_or(())?;
        let key = i64::from_str_radix(key, 16).map_err(drop)?;
        Ok(Self { key, secret: Digest(u128::from_str_radix(secret, 16).map_err(drop)?) })
    }
}

/// A task that a worker has claimed at some time.
#[derive(Clone, Debug)]
pub struct Task {
    /// The task's handle.
    pub handle: TaskHandle,
    /// The execution that the step belongs to.
    pub execution: ExecutionId,
    /// That execution's flow.
    pub flow: Arc<str>,
    /// That execution's key, if it has a subject.
    pub wrapped_key: Option<WrappedKey>,
    /// The step's frame.
    pub frame: FrameNo,
    /// The attempt's number.
    pub attempt: u32,
    /// The queue.
    pub queue: Arc<str>,
    /// The tool's name.
    pub tool: Arc<str>,
    /// See [`NewTask::heartbeat`].
    pub heartbeat: u64,
    /// When the task was claimed.
    pub claimed_at: Millis,
    /// When the claim ends, whatever its heartbeats.
    pub times_out_at: Millis,
    /// True if the flow no longer wants the task's result.
    pub is_recalled: bool,
}

/// A task with its values.
#[derive(Clone, Debug)]
pub struct ClaimedTask {
    /// The task.
    pub task: Task,
    /// See [`NewTask::body`].
    pub body: String,
    /// The latest progress of the step's earlier attempts.
    pub progress: Option<String>,
}

/// How a claimed task ends.
#[derive(Clone, Debug)]
pub struct TaskEnd {
    /// The task's handle.
    pub handle: TaskHandle,
    /// True if the task is lost. It then ends only if its time has run out when `mail` arrives.
    pub is_lost: bool,
    /// If this is set, it replaces the step's progress.
    pub progress: Option<String>,
    /// The notice for the task's execution.
    pub mail: NewMail,
}
