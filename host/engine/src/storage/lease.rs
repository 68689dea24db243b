//! A node's lease, for a store that cannot see a node die.
//!
//! The store's fences keep a stalled node from writing. The lease keeps it from acting: the node stops sending
//! requests a little before any other node can take over. It measures that time on its own clock, which also
//! counts the time that its machine is suspended.

use std::time::Duration;

use loom_store::{Membership, NodeId};
use parking_lot::RwLock;
use tokio::sync::Notify;

use crate::clock::Stopwatch;

/// A lease is renewed this many times in its length. The node does not rely on the last such part.
pub(crate) const RENEWALS: u32 = 6;

enum Term {
    Endless,
    /// The lease has not been renewed yet.
    Pending,
    /// The lease holds for `length` from the moment that its renewal was asked for.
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

/// One membership of a node in the cluster. A node that loses its lease joins again under a new id.
pub(crate) struct Lease {
    pub(crate) node: NodeId,
    term: RwLock<Term>,
    /// A `watch` channel would wake the waiting attempts in a random order, which a simulation cannot repeat.
    renewed: Notify,
}

impl Lease {
    /// A lease that has a length is not in force until it has been renewed.
    pub(crate) fn new(node: &Membership) -> Self {
        let term = node.lease.map_or(Term::Endless, |_| Term::Pending);
        Self { node: node.id, term: term.into(), renewed: Notify::new() }
    }

    /// Notes that the store has granted a renewal for `length`. The stopwatch began when the node `asked`.
    pub(crate) fn extend(&self, asked: Stopwatch, length: Duration) {
        *self.term.write() = Term::Running { since: asked, length: length - length / RENEWALS };
        self.renewed.notify_waiters();
    }

    /// Returns false if the lease was known to be lost already.
    pub(crate) fn mark_lost(&self) -> bool {
        !matches!(std::mem::replace(&mut *self.term.write(), Term::Lost), Term::Lost)
    }

    pub(crate) fn is_lost(&self) -> bool {
        matches!(*self.term.read(), Term::Lost)
    }

    /// Waits until no other node can have taken this node's work. For a lost lease, it never returns.
    pub(crate) async fn in_force(&self) {
        loop {
            let renewed = self.renewed.notified();
            if self.term.read().holds() {
                return;
            }
            renewed.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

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
            let lease = Lease { node: NodeId(1), term: renewed().into(), renewed: Notify::new() };

            lose_three_seconds(&machine);
            assert!(lease.in_force().now_or_never().is_some());
            lose_three_seconds(&machine);
            let mut cleared = lease.in_force().boxed();
            assert!(cleared.as_mut().now_or_never().is_none());
            lease.extend(clock.stopwatch(), Duration::from_secs(6));
            assert!(cleared.now_or_never().is_some());
        }
    }
}
