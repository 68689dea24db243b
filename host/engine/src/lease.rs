//! A node's membership, where the store cannot see a node die.
//!
//! The store's fences keep a stalled node from writing. Its lease keeps it from acting: by its own
//! clock, which counts the time that its machine is suspended, it stops sending requests a little
//! before any other node can take over. A node that has been expelled drops all its work, as in a
//! crash, and joins again under a new name.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use loom_store::{Fault, Node, NodeId};
use tokio::{sync::watch, time::sleep};

use crate::{clock::Stopwatch, host::Host};

/// A lease is renewed this many times in its length, and is not relied on for the last such part.
const RENEWALS: u32 = 6;

enum Term {
    Endless,
    /// It has not been renewed yet.
    Pending,
    /// It holds for `length` from the moment that its renewal was asked for.
    Running {
        since: Stopwatch,
        length: Duration,
    },
    Lost,
}

impl Term {
    fn holds(&self) -> bool {
        match self {
            Self::Endless => true,
            Self::Running { since, length } => since.elapsed() < *length,
            Self::Pending | Self::Lost => false,
        }
    }
}

/// One life of a node.
pub(crate) struct Lease {
    pub(crate) node: NodeId,
    term: watch::Sender<Term>,
}

impl Lease {
    /// One with a length is not in force until it has been renewed.
    pub(crate) fn new(node: &Node) -> Arc<Self> {
        let term = node.lease.map_or(Term::Endless, |_| Term::Pending);
        Arc::new(Self { node: node.id, term: watch::Sender::new(term) })
    }

    pub(crate) fn is_lost(&self) -> bool {
        matches!(*self.term.borrow(), Term::Lost)
    }

    /// Returns at a moment when no other node can have taken this one's work, and so perhaps never.
    pub(crate) async fn in_force(&self) {
        if !self.term.borrow().holds() {
            drop(self.term.subscribe().wait_for(Term::holds).await);
        }
    }
}

impl Host {
    /// Renews the lease once, or joins again if it is too late.
    pub(crate) async fn renew(&self, length: u64) -> Result<(), Fault> {
        loop {
            let lease = self.lease();
            let asked = self.clock.stopwatch();
            let span = Duration::from_millis(length);
            if let Some(renewal) = self.store.renew(lease.node).await? {
                lease
                    .term
                    .send_replace(Term::Running { since: asked.clone(), length: span - span / RENEWALS });
                self.clock.adjust(renewal.now, asked.elapsed().as_millis() as u64);
                self.has_peers.store(renewal.others > 0, SeqCst);
                self.may_expel.store(renewal.may_expel, SeqCst);
                if renewal.has_expelled {
                    tracing::warn!("a node's lease has run out, and its executions are being taken over");
                    self.offer();
                }
                return Ok(());
            }
            if !matches!(lease.term.send_replace(Term::Lost), Term::Lost) {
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
                self.warn_of(&fault, "the lease is not renewed");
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

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, future::BoxFuture};
    use loom_journal::{Digest, Millis};
    use parking_lot::Mutex;

    use super::*;
    use crate::{Clock, clock::NodeClock};

    /// Neither reading moves unless the test moves it.
    #[derive(Default)]
    struct Machine {
        time_of_day: Mutex<Millis>,
        suspended: Mutex<Duration>,
    }

    impl Clock for Machine {
        fn now(&self) -> Millis {
            *self.time_of_day.lock()
        }

        fn sleep_until(&self, _: Millis) -> BoxFuture<'static, ()> {
            std::future::pending().boxed()
        }

        fn entropy(&self) -> Digest {
            Digest(0)
        }

        fn suspended(&self) -> Duration {
            *self.suspended.lock()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn case_a_node_that_was_suspended_past_its_lease_is_not_cleared_until_it_renews() {
        let suspend: fn(&Machine) = |machine| *machine.suspended.lock() += Duration::from_secs(3);
        let pause_every_clock: fn(&Machine) = |machine| *machine.time_of_day.lock() += 3000;
        for lose_three_seconds in [suspend, pause_every_clock] {
            let machine = Arc::new(Machine::default());
            let clock = NodeClock::new(machine.clone());
            let renewed = || Term::Running { since: clock.stopwatch(), length: Duration::from_secs(5) };
            let lease = Lease { node: NodeId(1), term: watch::Sender::new(renewed()) };

            lose_three_seconds(&machine);
            assert!(lease.in_force().now_or_never().is_some());
            lose_three_seconds(&machine);
            let mut cleared = lease.in_force().boxed();
            assert!(cleared.as_mut().now_or_never().is_none());
            lease.term.send_replace(renewed());
            assert!(cleared.now_or_never().is_some());
        }
    }
}
