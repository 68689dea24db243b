//! Failed writes and crashes, injected between a node and the store.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use loom_store::{Fault, Result, SqlStore};

use super::world::World;
use crate::support::intercept::Interceptor;

/// A scenario that makes this many commits is taken to be in a livelock.
const MAX_COMMITS: usize = 20_000;

/// What goes wrong with the store. Commits are numbered from 0.
#[derive(Clone, Copy, Debug)]
pub enum FaultPlan {
    /// The node crashes instead of writing this commit.
    CrashBefore(usize),
    /// The node crashes as soon as this commit is written.
    CrashAfter(usize),
    /// Of every three writes, one fails and one is written but reported as failed.
    Flaky,
}

/// Applies the world's fault plan to one node's calls of the store. A restarted node gets a new injector.
pub struct FaultInjector {
    world: Arc<World>,
    has_crashed: AtomicBool,
    writes: AtomicUsize,
}

impl FaultInjector {
    pub fn new(world: Arc<World>) -> Self {
        Self { world, has_crashed: false.into(), writes: 0.into() }
    }

    /// Runs a write, which [`FaultPlan::Flaky`] may fail. A crashed node's write never runs or returns.
    async fn write<T>(&self, write: impl Future<Output = Result<T>>) -> Result<T> {
        if self.has_crashed.load(SeqCst) {
            return pending().await;
        }
        let is_flaky = matches!(*self.world.fault_plan.lock().unwrap(), Some(FaultPlan::Flaky));
        match self.writes.fetch_add(1, SeqCst) % 3 {
            0 if is_flaky => Err(Fault::passing("simulated: busy")),
            1 if is_flaky => write.await.and(Err(Fault::passing("simulated: no acknowledgement"))),
            _ => write.await,
        }
    }

    /// Runs a write that counts as a commit. The fault plan may crash the node before or after it.
    async fn commit<T>(&self, write: impl Future<Output = Result<T>>) -> Result<T> {
        let counted = async {
            let number = self.world.commits.fetch_add(1, SeqCst);
            let plan = *self.world.fault_plan.lock().unwrap();
            if number == MAX_COMMITS {
                // A panic here would end only one task, and virtual time never passes in a livelock.
                eprintln!("livelock in {:?}", std::thread::current().name());
                std::process::abort();
            }
            match plan {
                Some(FaultPlan::CrashBefore(at)) if at == number => {}
                Some(FaultPlan::CrashAfter(at)) if at == number => drop(write.await),
                _ => return write.await,
            }
            self.has_crashed.store(true, SeqCst);
            self.world.crashed.notify_one();
            pending().await
        };
        self.write(counted).await
    }
}

impl Interceptor for FaultInjector {
    fn store(&self) -> &SqlStore {
        &self.world.store
    }

    async fn intercept<T: Send>(
        &self,
        method: &'static str,
        call: impl Future<Output = Result<T>> + Send,
    ) -> Result<T> {
        // The compiler does not check these names. A method that is not listed here never fails.
        match method {
            "append" | "put_subject" | "shred" | "swap_encryption_key" => self.commit(call).await,
            "create"
            | "claim"
            | "send_mail"
            | "advance_queue"
            | "swap_value"
            | "create_with_history"
            | "compact"
            | "delete"
            | "set_legal_hold"
            | "move_branch" => self.write(call).await,
            "find_question" if *self.world.question_delay.lock().unwrap() > 0 => {
                let found = call.await;
                let delay = *self.world.question_delay.lock().unwrap();
                tokio::time::sleep(Duration::from_millis(delay)).await;
                found
            }
            _ => call.await,
        }
    }
}
