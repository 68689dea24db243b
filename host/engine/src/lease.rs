//! A node's membership, where the store cannot see a node die.
//!
//! The store's fences keep a stalled node from writing. Its lease keeps it from acting: by its own
//! monotonic clock it stops sending requests a little before any other node can take over. A node
//! that has been expelled drops all its work, as in a crash, and joins again under a new name.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use loom_store::{Fault, Node, NodeId};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use crate::host::Host;

/// A lease is renewed this many times in its length, and is not relied on for the last such part.
const RENEWALS: u32 = 6;

#[derive(Clone, Copy, PartialEq)]
enum Term {
    Endless,
    Until(Instant),
    Lost,
}

/// One life of a node.
pub(crate) struct Lease {
    pub(crate) node: NodeId,
    term: watch::Sender<Term>,
}

impl Lease {
    /// One with a length is not in force until it has been renewed.
    pub(crate) fn new(node: &Node) -> Arc<Self> {
        let term = node.lease.map_or(Term::Endless, |_| Term::Until(Instant::now()));
        Arc::new(Self { node: node.id, term: watch::Sender::new(term) })
    }

    pub(crate) fn is_lost(&self) -> bool {
        *self.term.borrow() == Term::Lost
    }

    /// Returns at a moment when no other node can have taken this one's work, and so perhaps never.
    pub(crate) async fn in_force(&self) {
        let holds =
            |term: &Term| *term == Term::Endless || matches!(term, Term::Until(end) if Instant::now() < *end);
        if !holds(&self.term.borrow()) {
            drop(self.term.subscribe().wait_for(holds).await);
        }
    }
}

impl Host {
    /// Renews the lease once, or joins again if it is too late.
    pub(crate) async fn renew(&self, length: u64) -> Result<(), Fault> {
        loop {
            let (lease, asked, span) = (self.lease(), Instant::now(), Duration::from_millis(length));
            if let Some(renewal) = self.store.renew(lease.node).await? {
                lease.term.send_replace(Term::Until(asked + span - span / RENEWALS));
                self.clock.adjust(renewal.now, asked.elapsed().as_millis() as u64);
                self.has_peers.store(renewal.others > 0, SeqCst);
                self.may_expel.store(renewal.may_expel, SeqCst);
                if renewal.has_expelled {
                    tracing::warn!("a node's lease has run out, and its executions are being taken over");
                    self.offer();
                }
                return Ok(());
            }
            if lease.term.send_replace(Term::Lost) != Term::Lost {
                tracing::warn!("this node's lease has run out; it drops its executions, and joins again");
                self.rouse_all();
            }
            let node = self.store.join().await?;
            *self.lease.write() = Lease::new(&node);
        }
    }

    /// Keeps the lease, for as long as the future is polled.
    pub(crate) async fn keep_lease(self: Arc<Self>, length: u64) {
        loop {
            sleep(Duration::from_millis(length) / RENEWALS).await;
            if let Err(fault) = self.renew(length).await {
                tracing::warn!("{fault}; the lease is not renewed");
            }
        }
    }

    /// A claim whose connection broke may have gone through after the one that repeated it was
    /// turned away. Nothing else would ever run that execution.
    pub(crate) async fn find_strays(self: Arc<Self>, length: u64) {
        loop {
            sleep(Duration::from_millis(length)).await;
            for id in self.store.owned(self.lease().node, self.clock.now()).await.unwrap_or_default() {
                self.wake_if_absent(id);
            }
        }
    }
}
