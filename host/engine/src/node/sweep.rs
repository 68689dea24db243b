//! Asking the store what is due, and starting drivers for it.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use loom_journal::ExecutionId;
use loom_store::{DueWork, Fault};

use super::Node;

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
    let limits = node.load.sweep_limits(context.deployments.current().has_tenants());
    let claimant = node.claimant();
    let mut due =
        storage.retry_store(|| storage.store().find_due(&claimant, root, clock.now(), &limits)).await?;
    due.claimable.retain(|id| !storage.health().skips(id));
    due.with_unseen_mail.retain(|id| !storage.health().skips(id));
    let count = due.claimable.len();
    if count > 1 && context.notifier.peers.exist() {
        // Otherwise every node would try to claim the same execution first.
        due.claimable.rotate_left(clock.entropy().0 as usize % count);
    }
    // The catalog is read after the sweep, so that no work meets an older deployment than its sender saw.
    storage.retry_store(|| node.refresh_catalog()).await?;
    let has_hit_a_limit = limits.overrides.values().chain([&limits.per_tenant]).any(|limit| *limit <= count);
    node.has_backlog.store(has_hit_a_limit, SeqCst);
    // Each tenant was offered all the spare capacity, so together they may have found too much.
    for id in due.claimable.iter().filter(|id| node.has_capacity_for(id)).chain(&due.with_unseen_mail) {
        node.wake(id.clone());
    }
    Ok(due)
}
