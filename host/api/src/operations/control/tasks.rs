//! What workers ask for: claiming tasks, heartbeats, and completing tasks.

use std::sync::Arc;

use futures_util::future::join_all;
use loom_engine::commands::{self, Claim, Completion, WorkerTask};
use loom_journal::{Digest, Dollars, ExecutionId, Failure, FailureKind, Json, Millis, Usage, code, present};
use loom_manifest::Span;
use loom_store::Task;

use crate::{
    access::{Action, Caller},
    context::{Context, waiting::deadline_after},
    error::{Error, ErrorCode, Result},
    operations::operation::{MAX_PAGE_SIZE, Operation, Route, requests},
    views::{Value, json_or_null, responses},
};

const DEFAULT_WAIT: Span = Span(30_000);

requests! {
    /// Claims the task that has waited longest in a queue. Returns `null` if none comes in time.
    ClaimTask {
        /// The queue, which a tool names as its `worker`.
        queue: String;
        /// How long to wait for a task, up to five minutes. The default is 30 seconds.
        wait: Span,
        /// Makes the request safe to repeat: a repeat gets the task that this claim holds.
        claim_id: String
    }

    /// Claims several tasks at once. It returns as soon as it has any.
    ClaimTasks {
        /// The queue, which a tool names as its `worker`.
        queue: String,
        /// The most tasks to claim, up to 1,000.
        limit: u32;
        /// How long to wait for a task, up to five minutes. The default is 30 seconds.
        wait: Span,
        /// Makes the request safe to repeat: a repeat gets the tasks that this claim holds, and no others.
        claim_id: String
    }

    /// Keeps a claimed task, and tells its worker whether to stop.
    Heartbeat {
        /// The task's handle.
        attempt: String;
        /// How far the work has got. The step's next attempt receives this.
        #[serde(deserialize_with = "present")]
        progress: Value,
        /// How long to keep the task with no further heartbeat. The default is the tool's `heartbeat`.
        keep_for: Span
    }

    /// Ends a claimed task with an output or a failure.
    CompleteTask {
        /// The task's handle.
        attempt: String;
        /// The tool's output. The default is `null`.
        output: Value,
        /// The tool's failure.
        error: TaskFailure,
        /// How far the work has got. The step's next attempt receives this.
        #[serde(deserialize_with = "present")]
        progress: Value,
        /// What the attempt has used, for budgets.
        usage: TaskUsage
    }

    /// Ends several claimed tasks at once.
    CompleteTasks {
        /// Up to 1,000 results.
        results: Vec<CompleteTask>
    }

    /// Why a task failed.
    TaskFailure {
        /// An explanation for people.
        message: String;
        /// A stable, machine-readable code. The default is `error`.
        code: String,
        /// Whether a retry is safe and useful. The default is `unknown`, which says that the work may have taken effect.
        kind: TaskFailureKind,
        /// Details for programs.
        data: Value,
        /// The shortest time to wait before a retry.
        retry_after_ms: u64
    }

    /// What a task has used.
    TaskUsage {;
        /// A model's tokens.
        tokens: u64,
        /// The cost, in dollars.
        cost_usd: Dollars
    }
}

/// Whether a failed task may be retried.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TaskFailureKind {
    /// Another attempt would fail too.
    Permanent,
    /// The work did not take effect, and another attempt may succeed.
    Transient,
    /// The work may have taken effect.
    Unknown,
}

responses! {
    /// One attempt at a step, which a worker has claimed.
    #[schemars(rename = "Task")]
    TaskView {
        /// The handle for heartbeats and for the result.
        attempt: String,
        /// The tool's name.
        tool: Arc<str>,
        /// The tool's input.
        input: Value,
        /// The execution that the step belongs to.
        execution_id: ExecutionId,
        /// That execution's flow.
        flow: Arc<str>,
        /// The step's id.
        step: Arc<str>,
        /// The attempt's number, from 1.
        number: u32,
        /// Every attempt at the step has this key.
        idempotency_key: String,
        /// The W3C trace context of the step.
        traceparent: String,
        /// The task is lost after this long with no heartbeat.
        heartbeat_ms: u64;
        /// The latest progress of the step's earlier attempts.
        #[serde(deserialize_with = "present")]
        progress: Value,
        /// When the task is lost whatever its heartbeats, if the tool or the step has a timeout.
        timeout_at: Millis
    }

    /// The tasks that one claim holds.
    TaskList {
        /// The tasks, oldest first.
        tasks: Vec<TaskView>
    }

    /// The answer to a heartbeat.
    Pulse {
        /// True if the worker should stop, clean up, and complete the task.
        cancelled: bool,
        /// When the task is lost, unless it gets another heartbeat.
        expires_at: Millis
    }

    /// What has become of several results.
    Completions {
        /// One item for each result, in order.
        results: Vec<CompletionView>
    }

    /// What has become of one result.
    CompletionView {;
        /// Why the result was refused. Without this, the result is on disk.
        error: Error
    }
}

impl From<WorkerTask> for TaskView {
    fn from(WorkerTask { task, step, input, idempotency_key, traceparent, progress }: WorkerTask) -> Self {
        Self {
            attempt: task.handle.to_string(),
            tool: task.tool,
            input: input.raw(),
            execution_id: task.execution,
            flow: task.flow,
            step,
            number: task.attempt,
            idempotency_key,
            traceparent,
            heartbeat_ms: task.heartbeat,
            progress: progress.as_ref().map(Json::raw),
            timeout_at: Some(task.times_out_at).filter(|time| *time == loom_engine::after(*time, 0)),
        }
    }
}

fn require_queue(caller: &Caller, queue: &str) -> Result<()> {
    if caller.has_queue(queue) {
        return Ok(());
    }
    Err(ErrorCode::Forbidden.with(format!(
        "`{}` is only for the queues {}",
        caller.name,
        caller.grant.queues.join(", ")
    )))
}

/// Finds the task of a handle, if the caller could have claimed it.
async fn find_task(context: &Context, caller: &Caller, attempt: &str) -> Result<Task> {
    let task = commands::find_task(&context.engine, attempt).await?;
    require_queue(caller, &task.queue)?;
    caller.require_flow(&task.flow)?;
    caller.resolve_tenant(Some(task.execution.tenant().unwrap_or_default().into()))?;
    Ok(task)
}

impl Operation for ClaimTasks {
    type Output = TaskList;
    const ROUTE: Route = Route::post("/v1/tasks/claim-many", Action::Work);

    async fn run(self, context: &Context, caller: &Caller) -> Result<TaskList> {
        require_queue(caller, &self.queue)?;
        let claim = Claim {
            // Nobody else's claim, and no claim on another queue, can have the same id.
            id: self.claim_id.map(|id| Digest::of(&[&*caller.name, &self.queue, &id].map(str::as_bytes))),
            queue: self.queue.into(),
            limit: self.limit.min(MAX_PAGE_SIZE) as usize,
            tenant: caller.grant.tenant.clone(),
            flows: caller.grant.flows.clone(),
        };
        let deadline = deadline_after(self.wait.unwrap_or(DEFAULT_WAIT));
        let give_up = async {
            drop(tokio::time::timeout_at(deadline, context.serving.stopping()).await);
        };
        let tasks = commands::claim_tasks(&context.engine, claim, give_up).await?;
        Ok(TaskList { tasks: tasks.into_iter().map(Into::into).collect() })
    }
}

impl Operation for ClaimTask {
    type Output = Option<TaskView>;
    const ROUTE: Route = Route::post("/v1/tasks/claim", Action::Work);

    async fn run(self, context: &Context, caller: &Caller) -> Result<Self::Output> {
        let claim = ClaimTasks { queue: self.queue, limit: 1, wait: self.wait, claim_id: self.claim_id };
        Ok(claim.run(context, caller).await?.tasks.pop())
    }
}

impl Operation for Heartbeat {
    type Output = Pulse;
    const ROUTE: Route = Route::post("/v1/tasks/heartbeat", Action::Work);

    async fn run(self, context: &Context, caller: &Caller) -> Result<Pulse> {
        let task = find_task(context, caller, &self.attempt).await?;
        let progress = self.progress.map(Json::from);
        let expires_at =
            commands::heartbeat(&context.engine, &task, progress.as_ref(), self.keep_for).await?;
        Ok(Pulse { cancelled: task.is_recalled, expires_at })
    }
}

impl From<TaskFailure> for Failure {
    fn from(failure: TaskFailure) -> Self {
        Self {
            code: failure.code.unwrap_or_else(|| code::UNHANDLED_ERROR.into()),
            message: failure.message,
            data: failure.data.map(Into::into),
            kind: match failure.kind {
                Some(TaskFailureKind::Permanent) => FailureKind::Permanent,
                Some(TaskFailureKind::Transient) => FailureKind::Transient,
                Some(TaskFailureKind::Unknown) | None => FailureKind::Unknown,
            },
            retry_after_ms: failure.retry_after_ms,
        }
    }
}

impl Operation for CompleteTask {
    type Output = ();
    const ROUTE: Route = Route::post("/v1/tasks/complete", Action::Work);

    async fn run(self, context: &Context, caller: &Caller) -> Result<()> {
        let outcome = match (self.output, self.error) {
            (Some(_), Some(_)) => return Err(ErrorCode::Invalid.with("give `output` or `error`, not both")),
            (None, Some(failure)) => Err(failure.into()),
            (output, None) => Ok(json_or_null(output)),
        };
        let TaskUsage { tokens, cost_usd } = self.usage.unwrap_or_default();
        let usage =
            Usage { tokens: tokens.unwrap_or(0), cost_usd: cost_usd.unwrap_or_default(), ..Usage::default() };
        let task = find_task(context, caller, &self.attempt).await?;
        let completion = Completion { outcome, progress: self.progress.map(Into::into), usage };
        Ok(commands::complete_task(&context.engine, &task, completion).await?)
    }
}

impl Operation for CompleteTasks {
    type Output = Completions;
    const ROUTE: Route = Route::post("/v1/tasks/complete-many", Action::Work);

    async fn run(self, context: &Context, caller: &Caller) -> Result<Completions> {
        if self.results.len() > MAX_PAGE_SIZE as usize {
            return Err(ErrorCode::Invalid.with(format!("give at most {MAX_PAGE_SIZE} results at once")));
        }
        let results = join_all(self.results.into_iter().map(|result| result.run(context, caller))).await;
        Ok(Completions {
            results: results.into_iter().map(|result| CompletionView { error: result.err() }).collect(),
        })
    }
}
