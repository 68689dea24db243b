//! Moving a test clock forward, so that everything happens in the order in which it falls due.

use std::{collections::BTreeSet, time::Duration};

use loom_api::{
    Api, Caller, ErrorCode, Result,
    operations::{ListSchedules, MAX_PAGE_SIZE, Wait},
};
use loom_engine::after;
use loom_journal::{ExecutionId, Millis, Status, payload::SuspendReason};
use loom_manifest::Span;
use loom_store::{ClaimLimits, ClaimingNode, Filter, NodeId, Row};
use tokio::time::{Instant, sleep};

use super::TestClock;

/// How long a skip waits for a task, or for a schedule that is due. The test may be holding either of them up on
/// purpose, so the skip then goes on.
const PATIENCE: Duration = Duration::from_secs(2);
/// A skip fails if some execution runs for this long without waiting.
const BUSY_LIMIT: Duration = Duration::from_secs(60);
const CHECK_INTERVAL: Duration = Duration::from_millis(1);
/// A limit that no test's store reaches.
const ALL: usize = i32::MAX as usize;

/// Work that is due, and that the engine cannot finish by itself.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Unfinished {
    Task { execution: ExecutionId, step: String },
    Schedule { tenant: Option<String>, name: String, due_at: Millis },
}

/// The state of a node on which no execution is running.
struct Lull {
    unfinished: BTreeSet<Unfinished>,
    /// The next time at which something falls due.
    next_at: Option<Millis>,
}

/// Skips `span`. The real time that this takes is added, so a flow that sleeps three times for a day ends in three days.
pub(crate) async fn advance(api: &Api, clock: &TestClock, span: Span) -> Result<()> {
    let _skipping = clock.begin_skip().await;
    let now = api.engine().now();
    if after(now, span.0) - now < span.0 {
        return Err(ErrorCode::Invalid.with("the clock cannot go past the year 9999"));
    }
    let mut given_up = BTreeSet::new();
    let mut remaining = span.0;
    loop {
        let next_at = finish_due_work(api, &mut given_up).await?;
        if remaining == 0 {
            return Ok(());
        }
        let until_next = next_at.map_or(remaining, |time| time.saturating_sub(api.engine().now()));
        let length = until_next.min(remaining);
        jump(api, clock, length).await?;
        remaining -= length;
    }
}

/// Skips to the next time at which something is due, unless a task is open. Returns true if it did.
pub(crate) async fn advance_to_next_timer(api: &Api, clock: &TestClock) -> Result<bool> {
    let _skipping = clock.begin_skip().await;
    let lull = await_lull(api).await?;
    let has_task = lull.unfinished.iter().any(|work| matches!(work, Unfinished::Task { .. }));
    let Some(time) = lull.next_at.filter(|_| !has_task) else { return Ok(false) };
    jump(api, clock, time.saturating_sub(api.engine().now())).await?;
    // A task does not hold up the response, as the caller may be the one that has to run it.
    let deadline = Instant::now() + PATIENCE;
    let is_new_occurrence =
        |work: &Unfinished| matches!(work, Unfinished::Schedule { .. }) && !lull.unfinished.contains(work);
    while await_lull(api).await?.unfinished.iter().any(is_new_occurrence) && Instant::now() < deadline {
        sleep(CHECK_INTERVAL).await;
    }
    Ok(true)
}

/// Waits for all the work that is due, apart from that in `given_up`. Returns when more falls due.
async fn finish_due_work(api: &Api, given_up: &mut BTreeSet<Unfinished>) -> Result<Option<Millis>> {
    let mut awaited = BTreeSet::new();
    let mut last_change = Instant::now();
    let deadline = Instant::now() + BUSY_LIMIT;
    loop {
        let mut lull = await_lull(api).await?;
        lull.unfinished.retain(|work| !given_up.contains(work));
        if lull.unfinished != awaited {
            awaited = lull.unfinished;
            last_change = Instant::now();
        }
        if awaited.is_empty() || last_change.elapsed() >= PATIENCE {
            given_up.append(&mut awaited);
            return Ok(lull.next_at);
        }
        pause_before(deadline).await?;
    }
}

async fn await_lull(api: &Api) -> Result<Lull> {
    let deadline = Instant::now() + BUSY_LIMIT;
    loop {
        if let Some(lull) = read_lull(api).await? {
            return Ok(lull);
        }
        pause_before(deadline).await?;
    }
}

async fn pause_before(deadline: Instant) -> Result<()> {
    if Instant::now() >= deadline {
        let seconds = BUSY_LIMIT.as_secs();
        return Err(
            ErrorCode::Conflict.with(format!("time cannot skip: a flow is still running after {seconds} s"))
        );
    }
    sleep(CHECK_INTERVAL).await;
    Ok(())
}

/// Returns `None` if an execution is running or is about to.
async fn read_lull(api: &Api) -> Result<Option<Lull>> {
    let engine = api.engine();
    if engine.busy() > 0 {
        return Ok(None);
    }
    let now = engine.now();
    let open = open_executions(api).await?;
    let mut unfinished = open_tasks(api, &open).await?;
    let mut times = Vec::new();
    for (tenant, name, due_at) in next_occurrences(api).await? {
        if due_at <= now {
            unfinished.insert(Unfinished::Schedule { tenant, name, due_at });
        } else {
            times.push(due_at);
        }
    }
    let claimed = engine.store().expired_tasks(after(0, u64::MAX), ALL).await?;
    times.extend(claimed.iter().map(|task| task.times_out_at));

    // This only looks, so it asks as a node that owns nothing.
    let node = ClaimingNode { id: NodeId(0), labels: None };
    let due = engine.store().find_due(&node, None, now, &ClaimLimits::per_flow(1)).await?;
    times.extend(due.earliest);
    times.extend(due.next_queue_at);
    let next_at = times.into_iter().min();
    let has_due_work =
        !(due.claimable.is_empty() && due.queues.is_empty()) || next_at.is_some_and(|time| time <= now);
    // The reads above are not one snapshot, so they count only if no execution has changed meanwhile.
    if has_due_work || engine.busy() > 0 || open_executions(api).await? != open {
        return Ok(None);
    }
    Ok(Some(Lull { unfinished, next_at }))
}

async fn open_executions(api: &Api) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for status in Status::ALL.into_iter().filter(|status| !status.is_terminal()) {
        let filter = Filter { status: Some(status), limit: ALL, ..Filter::default() };
        rows.extend(api.engine().store().list(&filter).await?);
    }
    Ok(rows)
}

/// The tasks of the executions in `open` that are offered or claimed.
async fn open_tasks(api: &Api, open: &[Row]) -> Result<BTreeSet<Unfinished>> {
    let mut tasks = BTreeSet::new();
    // A row has only the most urgent of its execution's reasons to wait.
    for row in open.iter().filter(|row| row.listing.reason.is_some_and(|it| it <= SuspendReason::Worker)) {
        let progress =
            api.call(&operator(), Wait { id: row.id.with_generation(), ..Wait::default() }).await?;
        for wait in progress.waiting.into_iter().filter(|wait| wait.reason == SuspendReason::Worker) {
            tasks.insert(Unfinished::Task { execution: wait.execution_id, step: wait.on.to_string() });
        }
    }
    Ok(tasks)
}

/// For each schedule that is not paused: its tenant, its name, and the first occurrence that it has not handled.
async fn next_occurrences(api: &Api) -> Result<Vec<(Option<String>, String, Millis)>> {
    let mut occurrences = Vec::new();
    let mut request = ListSchedules { limit: Some(MAX_PAGE_SIZE), ..ListSchedules::default() };
    loop {
        let page = api.call(&operator(), request.clone()).await?;
        let active = page.schedules.into_iter().filter(|schedule| !schedule.paused);
        occurrences.extend(active.filter_map(|it| Some((it.tenant, it.name, it.next_at?))));
        if page.next.is_none() {
            return Ok(occurrences);
        }
        request.cursor = page.next;
    }
}

fn operator() -> Caller {
    Caller::operator("test-clock")
}

async fn jump(api: &Api, clock: &TestClock, length: u64) -> Result<()> {
    keep_tasks(api, after(api.engine().now(), length)).await?;
    clock.jump(length);
    // A claim or a heartbeat may have come just before the jump.
    let kept = keep_tasks(api, api.engine().now()).await;
    clock.wake_sleepers();
    kept
}

/// Keeps each claimed task for at least a whole `heartbeat` after `time`. Workers live in
/// real time, so they cannot send the heartbeats of the time that is skipped. A task's `timeout` still applies.
async fn keep_tasks(api: &Api, time: Millis) -> Result<()> {
    let store = api.engine().store();
    let claimed = store.expired_tasks(after(0, u64::MAX), ALL).await?;
    let Some(longest) = claimed.iter().map(|task| task.heartbeat).max() else { return Ok(()) };
    let until = after(time, longest);
    for task in store.expired_tasks(until, ALL).await? {
        store.extend_task(&task, until, None).await?;
    }
    Ok(())
}
