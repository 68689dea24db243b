//! The part of `loom doctor` that looks at waiting work: growing queues, open breakers, deadlocks and full nodes.

use loom_engine::{catalog::QueueKind, commands::worker_queues};
use loom_journal::{ExecutionId, Millis, Status, payload::SuspendReason};
use loom_manifest::Span;
use loom_store::{ExecutionGroup, Obstacle, QueueWait, TicketFor, WaitScope};

use super::{
    doctor::{Finding, Remedy},
    queues::{NodeView, QueueView},
};
use crate::{context::Context, error::Result, operations::read::List};

/// A queue whose oldest item has waited for less than this is only taking a burst.
const BURST: Millis = 5000;

/// If work has waited this long for room on a node, the nodes are too few or too small.
const OVERLOADED: Millis = 10_000;

/// How many of a queue's oldest starts are checked for a deadlock, and how far each is followed.
const DEADLOCK_SEARCH: usize = 10;

/// Leaves out the milliseconds, which would only make a message harder to read.
fn rounded(millis: u64) -> Span {
    Span(millis / 1000 * 1000)
}

pub(super) async fn find_in_queues(context: &Context, findings: &mut Vec<Finding>) -> Result<()> {
    let engine = &context.engine;
    engine.refresh_catalog().await?;
    for size in engine.store().queue_sizes(engine.now()).await? {
        let Some(queue) = QueueView::of(engine, &size) else { continue };
        let waits =
            engine.store().queue_waits(WaitScope::Queue(size.queue), engine.now(), DEADLOCK_SEARCH).await?;
        let mut problem = waits.first().and_then(|oldest| Some((oldest, describe_backlog(&queue, oldest)?)));
        for wait in &waits {
            if let Some(why) = describe_deadlock(context, wait).await? {
                problem = Some((wait, why));
                break;
            }
        }
        let Some((wait, why)) = problem else { continue };
        let Some(row) = engine.store().find(&wait.execution).await? else { continue };
        findings.push(Finding {
            count: queue.depth,
            filter: List {
                flow: (queue.kind == QueueKind::Flow).then_some(queue.name),
                reason: Some(SuspendReason::Queued),
                ..List::default()
            },
            flow: row.flow,
            why,
            example: row.id,
            since: size.oldest_at.unwrap_or(row.updated_at),
            remedy: Remedy::Queues,
        });
    }
    Ok(())
}

/// Finds the queues whose tasks wait while no worker holds any.
pub(super) async fn find_unserved(context: &Context, findings: &mut Vec<Finding>) -> Result<()> {
    let engine = &context.engine;
    for queue in worker_queues(engine).await? {
        let backlog = engine.store().task_backlog(&queue).await?;
        if let Some((id, since)) = backlog.first
            && backlog.claimed == 0
            && let age @ BURST.. = engine.now().saturating_sub(since)
            && let Some(row) = engine.store().find(&id).await?
        {
            findings.push(Finding {
                count: backlog.waiting,
                filter: List { reason: Some(SuspendReason::Worker), ..List::default() },
                flow: row.flow,
                why: format!(
                    "no worker is serving the queue `{queue}`, where a task has waited for {}",
                    rounded(age)
                ),
                example: id,
                since,
                remedy: Remedy::Queues,
            });
        }
    }
    Ok(())
}

fn describe_backlog(queue: &QueueView, oldest: &QueueWait) -> Option<String> {
    let owner = format!("the {} `{}`", queue.kind.name(), queue.name);
    let age = queue.oldest_age_ms?;
    match oldest.obstacle {
        Obstacle::Pause => Some(format!("the queue of {owner} is paused, or its tenant is")),
        _ if queue.breaker_open_until.is_some() => {
            Some(format!("the breaker of {owner} is open, because its attempts keep failing"))
        }
        _ if queue.depth > queue.earlier_depth && age >= BURST => Some(format!(
            "the backlog of {owner} is growing: it has gone from {} to {}, and the oldest has waited for {}",
            queue.earlier_depth,
            queue.depth,
            rounded(age)
        )),
        _ => None,
    }
}

/// Follows a start to the chain that holds its place, and on to a start which that chain waits for. It is a deadlock
/// if that leads back to the first start.
async fn describe_deadlock(context: &Context, first: &QueueWait) -> Result<Option<String>> {
    let store = context.store();
    let mut holders = Vec::new();
    let mut obstacle = first.obstacle.clone();
    while let Obstacle::Concurrency(Some(holder)) = obstacle
        && first.purpose == TicketFor::Start
        && holders.len() < DEADLOCK_SEARCH
        && store.find(&holder).await?.is_some_and(|row| row.listing.reason == Some(SuspendReason::Child))
    {
        let is_descendant = |id: &ExecutionId| id.0.starts_with(&format!("{holder}/"));
        holders.push(holder.to_string());
        if is_descendant(&first.execution) {
            return Ok(Some(format!(
                "it may be deadlocked: its `concurrency` waits for {}, which waits for it as a child",
                holders.join(", then for ")
            )));
        }
        let waits = store
            .queue_waits(WaitScope::Family(holder.root()), context.engine.now(), DEADLOCK_SEARCH)
            .await?;
        let Some(next) = waits.into_iter().find(|wait| is_descendant(&wait.execution)) else { break };
        obstacle = next.obstacle;
    }
    Ok(None)
}

/// Finds the starts that no limit holds back, and that a running server has still not taken up.
pub(super) fn find_unstarted(context: &Context, groups: &[ExecutionGroup], findings: &mut Vec<Finding>) {
    for ExecutionGroup { oldest: row, count } in groups {
        let age = context.engine.now().saturating_sub(row.started_at);
        let waits_for_node = row.listing.status == Status::Pending && row.listing.reason.is_none();
        if waits_for_node && row.label.is_none() && age >= OVERLOADED && context.serving.has_started() {
            findings.push(Finding {
                count: *count,
                flow: row.flow.clone(),
                why: format!("the oldest start has waited for {} for room on a node", rounded(age)),
                example: row.id.clone(),
                since: row.started_at,
                remedy: Remedy::Queues,
                filter: List {
                    flow: Some(row.flow.to_string()),
                    status: Some(Status::Pending),
                    ..List::default()
                },
            });
        }
    }
}

/// Warns if steps have long waited for room on this node.
pub(super) fn warn_of_full_node(context: &Context) -> Option<String> {
    let node = NodeView::of(&context.engine);
    let age = node.oldest_age_ms.filter(|age| *age >= OVERLOADED)?;
    let fullest = node.resources.iter().max_by_key(|resource| 1000 * resource.used / resource.size.max(1))?;
    Some(format!(
        "{} executions wait for room on this node, the oldest for {}; it is shortest of `{}` (`loom queues`)",
        node.depth,
        rounded(age),
        fullest.name
    ))
}
