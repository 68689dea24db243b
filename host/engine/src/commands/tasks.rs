//! What workers do: claim tasks, keep them with heartbeats, and complete them. Lost tasks end here too.

use std::{collections::BTreeSet, pin::pin, sync::Arc};

use futures_util::future::{Either, join_all, select};
use loom_journal::{Digest, Failure, FailureKind, Json, Key, Millis, Outcome, Usage, code};
use loom_manifest::{Span, suggest};
use loom_store::{ClaimedTask, MailKind, NewMail, Task, TaskClaim, TaskEnd};

use crate::{
    clock::after,
    engine::Engine,
    error::{Error, Result},
    execution::{AttemptEnd, Notice, TaskBody},
    links::{scrub_failure, scrub_json},
    node::IDLE_POLL,
    storage::{open_text, seal_text},
};

/// How many lost tasks one round of chores ends.
const EXPIRED_PER_ROUND: usize = 256;

/// A worker whose timeout has passed during an outage gets this long to send a result that it may have.
const GRACE_AFTER_TIMEOUT: Millis = 30_000;

/// A worker's request for tasks.
pub struct Claim {
    /// The queue.
    pub queue: Arc<str>,
    /// A claim with the same id gets the same tasks, for as long as it holds any.
    pub id: Option<Digest>,
    /// The most tasks to claim.
    pub limit: usize,
    /// If this is set, only this tenant's tasks are claimed.
    pub tenant: Option<String>,
    /// Unless this is empty, only the tasks of these flows are claimed.
    pub flows: Vec<String>,
}

/// A task, with all that its worker is given.
pub struct WorkerTask {
    /// The task.
    pub task: Task,
    /// The step's id.
    pub step: Arc<str>,
    /// The step's input.
    pub input: Json,
    /// Every attempt at the step has this key.
    pub idempotency_key: String,
    /// The W3C trace context of the step.
    pub traceparent: String,
    /// The latest progress of the step's earlier attempts.
    pub progress: Option<Json>,
}

/// What a worker says about a task that it has finished.
pub struct Completion {
    /// The tool's output or failure.
    pub outcome: Outcome,
    /// The progress for the next attempt.
    pub progress: Option<Json>,
    /// The tokens and the cost of the attempt.
    pub usage: Usage,
}

async fn key_of(engine: &Engine, task: &Task) -> Result<Option<Arc<Key>>> {
    let Some(wrapped) = &task.wrapped_key else { return Ok(None) };
    let key = engine.storage().retry_store_errors(|| engine.keys().unseal(wrapped)).await?;
    key.map(Some).ok_or_else(|| Error::Erased(task.execution.clone()))
}

/// The queues that deployed tools name, and those that still have tasks. A task stays in its queue when a
/// deployment gives its tool another.
pub async fn worker_queues(engine: &Engine) -> Result<BTreeSet<String>> {
    let mut queues = engine.storage().retry_store(|| engine.store().task_queues()).await?;
    queues.extend(engine.catalog().worker_queues().into_iter().map(String::from));
    Ok(queues)
}

/// Claims tasks. If there is none, this waits for one until `give_up` is ready.
pub async fn claim_tasks(
    engine: &Engine,
    claim: Claim,
    give_up: impl Future<Output = ()>,
) -> Result<Vec<WorkerTask>> {
    let mut give_up = pin!(give_up);
    let catalog = engine.refresh_catalog().await?;
    if !catalog.worker_queues().contains(&*claim.queue)
        && !worker_queues(engine).await?.contains(&*claim.queue)
    {
        let known = suggest(&claim.queue, catalog.worker_queues());
        return Err(Error::NotFound(format!("no tool has `worker = {:?}`; {known}", claim.queue)));
    }
    let offers = &engine.context().notifier.offers;
    let signal = offers.signal_of(&claim.queue);
    let seed = engine.clock().entropy();
    loop {
        let pauses = engine.catalog().pauses.clone();
        let request = Arc::new(TaskClaim {
            queue: claim.queue.clone(),
            id: claim.id.unwrap_or(seed.derive("claim", "")),
            seed,
            limit: if pauses.all { 0 } else { claim.limit },
            now: engine.now(),
            tenant: claim.tenant.clone(),
            flows: claim.flows.clone(),
            paused_tools: Vec::from_iter(pauses.tools),
            paused_flows: Vec::from_iter(pauses.flows),
            paused_tenants: Vec::from_iter(pauses.tenants),
        });
        let claimed = engine.storage().retry_store(|| engine.store().claim_tasks(request.clone())).await?;
        if !claimed.is_empty() {
            offers.wake_one(&claim.queue);
            return open_tasks(engine, claimed).await;
        }
        // Another process may offer a task and not say so.
        let poll = engine.clock().sleep_until(after(engine.now(), IDLE_POLL.0));
        let offered = pin!(signal.notified());
        if let Either::Left(_) = select(give_up.as_mut(), select(offered, poll)).await {
            return Ok(Vec::new());
        }
    }
}

/// Leaves out each task that cannot be read, so that it holds up no other. A damaged task is then lost. A task
/// whose key this node lacks goes back to the end of its queue.
async fn open_tasks(engine: &Engine, claimed: Vec<ClaimedTask>) -> Result<Vec<WorkerTask>> {
    let mut missing_key = None;
    let mut tasks = Vec::new();
    for ClaimedTask { task, body, progress } in claimed {
        let key = match key_of(engine, &task).await {
            Ok(key) => key,
            Err(Error::Erased(_)) => continue,
            Err(error) => {
                return_task(engine, &task).await?;
                missing_key = Some(error);
                continue;
            }
        };
        let open = |text| open_text(key.as_deref(), text);
        match open(body).and_then(|text| serde_json::from_str(&text).ok()) {
            Some(TaskBody { step, mut input, idempotency_key, traceparent, link }) => {
                if let Some(link) = link {
                    match engine.storage().retry_store_errors(|| engine.keys().notary()).await {
                        Ok(notary) => input = link.add_to(&input, &notary, engine.now()),
                        Err(error) => {
                            return_task(engine, &task).await?;
                            missing_key = Some(error);
                            continue;
                        }
                    }
                }
                let progress = progress.and_then(open).and_then(|text| Json::parse(&text).ok());
                tasks.push(WorkerTask { task, step, input, idempotency_key, traceparent, progress });
            }
            None => tracing::error!("a task of {} cannot be read", task.execution),
        }
    }
    missing_key.filter(|_| tasks.is_empty()).map_or(Ok(tasks), Err)
}

async fn return_task(engine: &Engine, task: &Task) -> Result<()> {
    Ok(engine.storage().retry_store(|| engine.store().return_task(task, engine.now())).await?)
}

fn stale() -> Error {
    Error::Conflict(
        "that attempt is over: it was completed, it missed a heartbeat or its timeout, or its execution has ended".into(),
    )
}

/// The task that the handle `attempt` names.
pub async fn find_task(engine: &Engine, attempt: &str) -> Result<Task> {
    let not_a_handle = |()| Error::Invalid("`attempt` must be the handle that a claim returned".into());
    let handle = attempt.parse().map_err(not_a_handle)?;
    engine.storage().retry_store(|| engine.store().find_task(handle)).await?.ok_or_else(stale)
}

fn seal_progress(engine: &Engine, key: Option<&Key>, progress: Option<&Json>) -> Result<Option<String>> {
    let Some(progress) = progress else { return Ok(None) };
    engine.limits().check_value("the progress", progress).map_err(Error::Invalid)?;
    let mut progress = progress.clone();
    scrub_json(&mut progress);
    Ok(Some(seal_text(key, progress.text().into())))
}

/// Keeps `task` for `keep_for`, which defaults to its tool's `heartbeat`. Returns when the task will be lost.
pub async fn heartbeat(
    engine: &Engine,
    task: &Task,
    progress: Option<&Json>,
    keep_for: Option<Span>,
) -> Result<Millis> {
    let progress = seal_progress(engine, key_of(engine, task).await?.as_deref(), progress)?;
    let until = after(engine.now(), keep_for.map_or(task.heartbeat, |span| span.0)).min(task.times_out_at);
    let extend = || engine.store().extend_task(task, until, progress.clone());
    if engine.storage().retry_store(extend).await? { Ok(until) } else { Err(stale()) }
}

/// Ends `task` with its worker's result. A repeat succeeds until the step has ended.
pub async fn complete_task(engine: &Engine, task: &Task, completion: Completion) -> Result<()> {
    let limits = engine.limits();
    match &completion.outcome {
        Ok(output) => limits.check_value("the output", output).map_err(Error::Invalid)?,
        Err(failure) => limits.check_failure("the failure", failure).map_err(Error::Invalid)?,
    }
    let key = key_of(engine, task).await?;
    if end_task(engine, task, key.as_deref(), completion, false).await? { Ok(()) } else { Err(stale()) }
}

async fn end_task(
    engine: &Engine,
    task: &Task,
    key: Option<&Key>,
    completion: Completion,
    is_lost: bool,
) -> Result<bool> {
    let Completion { mut outcome, progress, usage } = completion;
    // Every task is scrubbed, because a deployment may have removed its tool's `links` since the claim.
    match &mut outcome {
        Ok(output) => scrub_json(output),
        Err(failure) => scrub_failure(failure),
    }
    let now = engine.now();
    let usage = Usage { ms: now.saturating_sub(task.claimed_at), ..usage };
    let end = Box::new(AttemptEnd { outcome, is_lost, usage });
    let notice = Notice::AttemptEnded {
        execution: task.execution.clone(),
        frame: task.frame,
        attempt: task.attempt,
        end,
    };
    let mail = notice.post(task.execution.clone(), now, MailKind::Notice);
    let end = Arc::new(TaskEnd {
        handle: task.handle,
        is_lost,
        progress: seal_progress(engine, key, progress.as_ref())?,
        mail: NewMail { body: seal_text(key, mail.body), ..mail },
    });
    let has_ended = engine.storage().retry_store(|| engine.store().end_task(end.clone())).await?;
    if has_ended {
        engine.node().announce_mail(&task.execution);
    }
    Ok(has_ended)
}

/// Ends some of the tasks whose heartbeat or timeout has run out. Only a node that serves workers may call this.
pub async fn expire_tasks(engine: &Engine) -> Result<()> {
    let expired = engine.store().expired_tasks(engine.now(), EXPIRED_PER_ROUND).await?;
    join_all(expired.iter().map(|task| expire_task(engine, task))).await.into_iter().collect()
}

async fn expire_task(engine: &Engine, task: &Task) -> Result<()> {
    let now = engine.now();
    // While no server could reach the store, the worker could send neither a heartbeat nor its result.
    let reachable_since = engine.storage().reachable_since();
    let grace =
        if now >= task.times_out_at { task.heartbeat.min(GRACE_AFTER_TIMEOUT) } else { task.heartbeat };
    let fair_until = after(reachable_since, grace);
    if task.claimed_at < reachable_since && now < fair_until {
        return Ok(engine.store().excuse_task(task, fair_until).await?);
    }
    let failure = if now >= task.times_out_at {
        let limit = Span(task.times_out_at - task.claimed_at);
        Failure::new(
            FailureKind::Unknown,
            code::TIMEOUT,
            format!("the attempt took longer than its limit of {limit}"),
        )
    } else {
        let message = format!("the worker missed its heartbeat of {}", Span(task.heartbeat));
        Failure::new(FailureKind::Unknown, code::INTERRUPTED, message)
    };
    // The failure holds nobody's data, so it needs no key.
    let completion = Completion { outcome: Err(failure), progress: None, usage: Usage::default() };
    end_task(engine, task, None, completion, true).await.map(drop)
}
