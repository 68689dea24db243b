//! A node's background tasks as a member of a cluster: renewing its lease, and listening to the other nodes.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use loom_store::Fault;
use tokio::{
    sync::broadcast::{Receiver, error::RecvError},
    time::sleep,
};

use super::Node;
use crate::{
    capacity::Signals,
    notify::{CommitOutcome, Hint},
    storage::{Lease, RENEWALS},
};

/// Renews the lease once. If that is too late, the node drops all its work, as in a crash, and joins again.
pub(crate) async fn renew_lease(node: &Node, length: Duration) -> Result<(), Fault> {
    let storage = &node.context.storage;
    loop {
        let lease = storage.lease();
        let asked = storage.clock().stopwatch();
        if let Some(renewal) = storage.store().renew_lease(lease.node).await? {
            lease.extend(asked.clone(), length);
            storage.clock().adjust(renewal.now, asked.elapsed().as_millis() as u64);
            node.context.notifier.peers.set_exist(renewal.others > 0);
            node.may_take_over.store(renewal.may_expel, SeqCst);
            if renewal.has_expelled {
                tracing::warn!("a node's lease has run out, and its executions are being taken over");
                node.announce_work();
            }
            return Ok(());
        }
        if lease.mark_lost() {
            tracing::warn!("this node's lease has run out; it drops its executions, and joins again");
            // Any signal makes a driver look at its lease.
            node.signal_all(Signals::EVICT);
        }
        storage.replace_lease(Lease::new(&storage.store().register_node().await?));
    }
}

/// Keeps renewing the lease, for as long as the future is polled.
pub(crate) async fn keep_lease(node: Arc<Node>, length: Duration) {
    loop {
        sleep(length / RENEWALS).await;
        if let Err(fault) = renew_lease(&node, length).await {
            node.context.storage.warn_of(&fault, "the lease is not renewed");
        }
    }
}

/// Starts a driver for each execution that this node owns without knowing it. A claim whose connection broke
/// can go through after its repeat was refused, and nothing else would ever run that execution.
pub(crate) async fn find_strays(node: Arc<Node>, period: Duration) {
    let storage = &node.context.storage;
    loop {
        sleep(period).await;
        for id in
            storage.store().find_owned_due(storage.node_id(), storage.clock().now()).await.unwrap_or_default()
        {
            node.wake_if_absent(id);
        }
    }
}

/// Acts on the other nodes' hints, until the store closes.
pub(crate) async fn take_hints(node: Arc<Node>, mut lines: Receiver<String>) {
    let notifier = &node.context.notifier;
    // This tells the other nodes of this one before they next renew their leases.
    notifier.peers.send(|| Hint::Due);
    loop {
        let hint = match lines.recv().await {
            Ok(line) => serde_json::from_str(&line).unwrap_or(Hint::Due),
            Err(RecvError::Lagged(_)) => Hint::Due,
            Err(RecvError::Closed) => return,
        };
        notifier.peers.set_exist(true);
        match hint {
            Hint::Mail(id) if node.signal_mail(&id) => {}
            Hint::Mail(_) | Hint::Due => node.request_sweep(),
            Hint::Committed(id) => notifier.watchers.committed(&id, CommitOutcome::Running),
            Hint::Stopped(id) => notifier.watchers.committed(&id, CommitOutcome::Stopped),
            Hint::Offered(queue) => notifier.offers.wake_one(&queue),
            Hint::Progress(delta) => notifier.watchers.progressed(delta),
        }
    }
}
