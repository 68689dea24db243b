//! Asking the store what is due, and starting drivers for it.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use futures_util::future::join_all;
use loom_journal::{ExecutionId, Millis};
use loom_store::{DueWork, Fault};

use super::Node;
use crate::{catalog::Catalog, notify::Hint};

/// How soon a node sweeps again if a queue is still due after it has been advanced.
const QUEUE_PAUSE: Millis = 5;

/// Takes up what is due, among the descendants of `root` or everywhere. After a permanent fault it finds
/// nothing, and the node is unhealthy until a sweep succeeds.
pub(crate) async fn sweep(node: &Arc<Node>, root: Option<&ExecutionId>) -> DueWork {
    let storage = &node.context.storage;
    let swept = try_sweep(node, root).await;
    storage.health().note_sweep(swept.as_ref().err());
    swept.unwrap_or_else(|fault| {
        storage.warn_of(&fault, "nothing that is due can be taken up");
        DueWork::default()
    })
}

async fn try_sweep(node: &Arc<Node>, root: Option<&ExecutionId>) -> Result<DueWork, Fault> {
    let context = &node.context;
    let storage = &context.storage;
    let clock = storage.clock();
    for id in storage.health().take_expired(clock.now()) {
        node.wake(id);
    }
    let mut due = find_due(node, root).await?;
    // The catalog is read after the sweep, so that no work meets an older deployment than its sender saw.
    let catalog = storage.retry_store(|| node.refresh_catalog()).await?;
    if !due.queues.is_empty() {
        advance_queues(node, &catalog, &due.queues).await;
        due = find_due(node, root).await?;
        storage.retry_store(|| node.refresh_catalog()).await?;
        if !due.queues.is_empty() {
            // Either a queue has more to do, or the database's clock is a little behind this node's.
            due.next_queue_at = Some(clock.now() + QUEUE_PAUSE);
        }
    }
    due.claimable.retain(|execution| !storage.health().skips(&execution.id));
    due.with_news.retain(|id| !storage.health().skips(id));
    let count = due.claimable.len();
    if count > 1 && context.notifier.peers.exist() {
        // Otherwise every node would try to claim the same execution first.
        due.claimable.rotate_left(clock.entropy().0 as usize % count);
    }
    // This is set first, so that no driver which parks meanwhile fails to ask for another sweep.
    node.has_backlog.store(true, SeqCst);
    let mut has_backlog = due.has_more;
    for execution in &due.claimable {
        let parties = catalog.parties_of(&execution.id, &execution.flow);
        // Each flow was offered all the spare capacity, so together they may have found too much.
        if execution.has_called_step || node.load.spare(parties) > 0 {
            node.wake_as(parties, execution.id.clone());
        } else {
            has_backlog = true;
        }
    }
    node.has_backlog.store(has_backlog, SeqCst);
    for id in &due.with_news {
        node.wake(id.clone());
    }
    Ok(due)
}

async fn find_due(node: &Node, root: Option<&ExecutionId>) -> Result<DueWork, Fault> {
    let storage = &node.context.storage;
    let limits = node.load.sweep_limits(node.context.deployments.current().has_tenants());
    let claimant = node.claimant();
    storage.retry_store(|| storage.store().find_due(&claimant, root, storage.clock().now(), &limits)).await
}

/// A queue that cannot be advanced holds up no other work.
async fn advance_queues(node: &Node, catalog: &Catalog, queues: &[Arc<str>]) {
    let storage = &node.context.storage;
    let advance = async |queue: &Arc<str>| {
        let rules = Arc::new(catalog.queue_rules(queue));
        let advanced =
            storage.retry_store(|| storage.store().advance_queue(rules.clone(), storage.clock().now()));
        if let Err(fault) = advanced.await {
            storage.warn_of(&fault, "a queue stands still");
        }
    };
    join_all(queues.iter().map(advance)).await;
    // The tickets that have been called may be for other nodes.
    node.context.notifier.peers.send(|| Hint::Due);
}
