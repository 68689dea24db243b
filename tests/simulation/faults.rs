//! The faults that one node process meets: a skewed clock, stalls, and an unreliable network to the store.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicU64, Ordering::Relaxed},
    },
};

use futures_util::future::BoxFuture;
use loom_engine::Clock;
use loom_journal::{Digest, Millis, payload::SuspendReason};
use loom_store::{
    AppendOutcome, Change, Claim, Commit, EventLog, Fault, MailNo, Mailbox, NewExecution, Queries,
    QueueChange, QueueNews, REQUEST_TOPIC, Receipt, Result, SqlStore, TicketAction,
};
use tokio::sync::{Notify, broadcast};

use crate::{
    intercept::Interceptor,
    limits,
    world::{Bug, Owner, World, pause},
};

/// Virtual time never passes in a livelock, so only a limit on calls can end a livelock.
const MAX_CALLS: u64 = 100_000;

/// One node, from its start until it crashes or drains. This value is the node's clock, its link to the
/// store, and (in [`crate::flows`]) its compiler and tools.
#[derive(Clone)]
pub struct NodeProcess(pub Arc<ProcessState>);

pub struct ProcessState {
    pub world: Arc<World>,
    /// Each start of a node gets the next number. Number 0 is for work outside the cluster.
    pub number: usize,
    /// How far the node's clock is ahead of the true time, in milliseconds.
    pub skew: AtomicI64,
    /// Until this time, the node neither sends nor receives anything.
    stalled_until: AtomicU64,
    stall_changed: Notify,
}

impl std::ops::Deref for NodeProcess {
    type Target = ProcessState;

    fn deref(&self) -> &ProcessState {
        &self.0
    }
}

impl NodeProcess {
    pub fn new(world: &Arc<World>, number: usize) -> Self {
        Self(Arc::new(ProcessState {
            world: world.clone(),
            number,
            skew: 0.into(),
            stalled_until: 0.into(),
            stall_changed: Notify::new(),
        }))
    }

    pub fn stall_until(&self, time: Millis) {
        self.stalled_until.store(time, Relaxed);
        self.stall_changed.notify_waiters();
    }

    pub async fn wait_out_stall(&self) {
        while let left @ 1.. = self.stalled_until.load(Relaxed).saturating_sub(self.world.now()) {
            tokio::select! { biased; () = self.stall_changed.notified() => {}, () = pause(left) => {} }
        }
    }

    /// Waits while a request or a result crosses the network, and then for any stall to end.
    async fn cross_network(&self, delay_rate: u64) {
        let world = &self.world;
        pause(if world.draw(0..1000) < delay_rate { world.draw(5..2000) } else { world.draw(0..4) }).await;
        self.wait_out_stall().await;
    }

    /// Appends a commit. If a bug is planted in the append, behaves as that bug would.
    async fn write(&self, commit: Arc<Commit>) -> Result<AppendOutcome> {
        let store = self.world.store.clone();
        match self.world.bug {
            Some(Bug::NoFence) => {
                let fence =
                    self.world.state().owners.get(&commit.id).map_or(commit.fence, |owner| owner.fence);
                store.append(Commit { fence, ..(*commit).clone() }.into()).await
            }
            Some(Bug::EffectBeforeCommit) if commit.changes.is_empty() && !commit.release => {
                let receipt =
                    Receipt { mail: commit.mail_seen, recipients: Vec::new(), queues: QueueNews::default() };
                tokio::spawn(async move { (pause(3).await, store.append(commit).await) });
                Ok(AppendOutcome::Written(receipt))
            }
            Some(bug @ (Bug::LimitsDoubled | Bug::KeysDropped)) => {
                let mut commit = (*commit).clone();
                for change in &mut commit.changes {
                    if let Change::Queue(QueueChange { action: TicketAction::Join(ticket), .. }) = change {
                        if bug == Bug::KeysDropped {
                            ticket.concurrency_key = None;
                            ticket.rate_key = None;
                        } else {
                            let rules = Arc::make_mut(&mut ticket.rules);
                            rules.concurrency.iter_mut().for_each(|rule| rule.limit *= 2);
                            rules.rate.iter_mut().for_each(|rule| rule.count *= 2);
                        }
                    }
                }
                store.append(commit.into()).await
            }
            Some(Bug::RequestIdsForgotten) => {
                let mut commit = (*commit).clone();
                commit.changes.retain(|change| !matches!(change, Change::BeginRequest { .. }));
                store.append(commit.into()).await
            }
            Some(_) => store.append(commit).await,
            None => {
                let outcome = store.append(commit.clone()).await?;
                if let AppendOutcome::Written(_) = outcome {
                    self.check_leaves_no_request(&commit).await?;
                }
                Ok(outcome)
            }
        }
    }

    /// A crash may follow any commit, and nothing then wakes an idle execution for the mail that it has seen.
    async fn check_leaves_no_request(&self, commit: &Commit) -> Result<()> {
        if commit.listing.as_ref().is_some_and(|listing| listing.reason == Some(SuspendReason::Request)) {
            let waiting = self.world.store.messages(&commit.id, REQUEST_TOPIC, MailNo(0)).await?;
            let is_unseen = waiting.iter().all(|mail| mail.no > commit.mail_seen);
            self.world.check(is_unseen, || format!("{} is idle with a request in its mailbox", commit.id));
        }
        Ok(())
    }
}

impl Clock for NodeProcess {
    fn now(&self) -> Millis {
        self.world.now().saturating_add_signed(self.skew.load(Relaxed))
    }

    fn sleep_until(&self, time: Millis) -> BoxFuture<'static, ()> {
        let process = self.clone();
        Box::pin(async move {
            while let left @ 1.. = time.saturating_sub(process.now()) {
                pause(left.min(10_000)).await;
            }
            process.wait_out_stall().await;
        })
    }

    fn entropy(&self) -> Digest {
        self.world.entropy()
    }
}

impl Interceptor for NodeProcess {
    fn store(&self) -> &SqlStore {
        &self.world.store
    }

    async fn intercept<T: Send>(
        &self,
        method: &'static str,
        call: impl Future<Output = Result<T>> + Send,
    ) -> Result<T> {
        let world = &self.world;
        let rates = world.state().fault_rates;
        self.cross_network(rates.delay).await;
        if world.note("call", (self.number, method)) > MAX_CALLS {
            world.check(false, || "the nodes call the store without end".into());
            return pending().await;
        }
        let outage_until = world.state().outage_until;
        if world.now() < outage_until || world.draw(0..1000) < rates.failure {
            world.note("failed call", ());
            return Err(Fault::passing("simulated: out of reach"));
        }
        let permanent_rate = world.state().fault_rates.permanent;
        if world.draw(0..1000) < permanent_rate {
            world.note("permanent fault", (self.number, method));
            return Err(Fault::permanent("simulated: damaged"));
        }
        let answer = call.await;
        world.check(answer.is_ok(), || format!("the store refused `{method}`: {:?}", answer.as_ref().err()));
        self.cross_network(rates.delay).await;
        if world.draw(0..1000) < rates.lost_result {
            world.note("lost acknowledgement", ());
            return Err(Fault::passing("simulated: no answer"));
        }
        answer
    }

    async fn append(&self, commit: Arc<Commit>) -> Result<AppendOutcome> {
        let consumed =
            Vec::from_iter(commit.changes.iter().filter(|it| matches!(it, Change::ConsumeMail(_))).cloned());
        if self.world.bug == Some(Bug::ConsumedOutsideTransaction) && !consumed.is_empty() {
            let first = Commit {
                changes: consumed,
                events: Vec::new(),
                listing: None,
                release: false,
                ..(*commit).clone()
            };
            self.intercept("append", self.write(first.into())).await?;
        }
        let types = Vec::from_iter(commit.events.iter().map(|it| it.event_type.clone()));
        let write = async {
            let tip = async || self.world.store.find(&commit.id).await.unwrap().map(|row| row.tip);
            let is_new = tip().await.is_none_or(|tip| tip == commit.after);
            let earlier = limits::waiting_tickets(&self.world, &commit).await;
            let appended = self.write(commit.clone()).await?;

            if is_new && matches!(appended, AppendOutcome::Written(_)) && tip().await.is_some() {
                limits::note_commit(&self.world, &commit, earlier).await;
            }
            let what = if appended == AppendOutcome::Fenced { "refused append" } else { "append" };
            self.world.note(what, (self.number, &commit.id, commit.after.0, types));
            Ok(appended)
        };
        self.intercept("append", write).await
    }

    async fn create(&self, execution: Arc<NewExecution>) -> Result<bool> {
        let write = async {
            let is_created = self.world.store.create(execution.clone()).await?;
            if is_created {
                limits::note_creation(&self.world, &execution);
            }
            Ok(is_created)
        };
        self.intercept("create", write).await
    }

    fn on_claim(&self, claim: &Claim) {
        let owner = Owner { process: self.number, fence: claim.fence };
        self.world.state().owners.insert(claim.row.id.clone(), owner);
        if claim.interrupted {
            self.world.note("takeover", (self.number, &claim.row.id));
            self.world.takeover.notify_waiters();
        }
    }

    fn broadcast(&self, line: String) {
        if !self.world.one_in(5) {
            drop(self.world.hints.send(line));
        }
    }

    fn listen(&self) -> Option<broadcast::Receiver<String>> {
        Some(self.world.hints.subscribe())
    }
}
