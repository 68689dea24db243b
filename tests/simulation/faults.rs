//! One life of a node, and all that stands between it and the world: its clock and its network.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicU64, Ordering::Relaxed},
    },
};

use futures_util::future::BoxFuture;
use loom_engine::Clock;
use loom_journal::{Digest, Millis};
use loom_store::{AppendOutcome, Change, Claim, Commit, EventLog, Fault, Receipt, Result, SqlStore};
use tokio::sync::{Notify, broadcast};

use crate::{
    meddled::Meddler,
    world::{Bug, World, pause},
};

/// Virtual time never passes in a livelock, so only a count can end one.
const MAX_CALLS: u64 = 100_000;

#[derive(Clone)]
pub struct Life(pub Arc<Vitals>);

pub struct Vitals {
    pub world: Arc<World>,
    pub number: usize,
    pub skew: AtomicI64,
    /// Until then nothing that it does reaches the world, and nothing reaches it.
    stalled_until: AtomicU64,
    thawed: Notify,
}

impl std::ops::Deref for Life {
    type Target = Vitals;

    fn deref(&self) -> &Vitals {
        &self.0
    }
}

impl Life {
    pub fn new(world: &Arc<World>, number: usize) -> Self {
        Self(Arc::new(Vitals {
            world: world.clone(),
            number,
            skew: 0.into(),
            stalled_until: 0.into(),
            thawed: Notify::new(),
        }))
    }

    pub fn stall_until(&self, time: Millis) {
        self.stalled_until.store(time, Relaxed);
        self.thawed.notify_waiters();
    }

    pub async fn awake(&self) {
        while let left @ 1.. = self.stalled_until.load(Relaxed).saturating_sub(self.world.now()) {
            tokio::select! { biased; () = self.thawed.notified() => {}, () = pause(left) => {} }
        }
    }

    async fn travel(&self, odds_of_delay: u64) {
        let world = &self.world;
        pause(if world.draw(0..1000) < odds_of_delay { world.draw(5..2000) } else { world.draw(0..4) }).await;
        self.awake().await;
    }

    /// The write as the planted bug would have it.
    async fn write(&self, commit: Arc<Commit>) -> Result<AppendOutcome> {
        let store = self.world.store.clone();
        match self.world.bug {
            Some(Bug::NoFence) => {
                let fence = self.world.book().claims.get(&commit.id).map_or(commit.fence, |claim| claim.1);
                store.append(Commit { fence, ..(*commit).clone() }.into()).await
            }
            Some(Bug::EffectBeforeCommit) if commit.changes.is_empty() && !commit.release => {
                let receipt = Receipt { mail: commit.mail_seen, recipients: Vec::new() };
                tokio::spawn(async move { (pause(3).await, store.append(commit).await) });
                Ok(AppendOutcome::Written(receipt))
            }
            _ => store.append(commit).await,
        }
    }
}

impl Clock for Life {
    fn now(&self) -> Millis {
        self.world.now().saturating_add_signed(self.skew.load(Relaxed))
    }

    fn sleep_until(&self, time: Millis) -> BoxFuture<'static, ()> {
        let life = self.clone();
        Box::pin(async move {
            while let left @ 1.. = time.saturating_sub(life.now()) {
                pause(left.min(10_000)).await;
            }
            life.awake().await;
        })
    }

    fn entropy(&self) -> Digest {
        self.world.entropy()
    }
}

impl Meddler for Life {
    fn store(&self) -> &SqlStore {
        &self.world.store
    }

    async fn meddle<T: Send>(
        &self,
        name: &'static str,
        call: impl Future<Output = Result<T>> + Send,
    ) -> Result<T> {
        let world = &self.world;
        let [fails, loses, delays] = world.book().odds;
        self.travel(delays).await;
        if world.note("call", (self.number, name)) > MAX_CALLS {
            world.check(false, || "the nodes call the store without end".into());
            return pending().await;
        }
        let outage_until = world.book().outage_until;
        if world.now() < outage_until || world.draw(0..1000) < fails {
            world.note("failed call", ());
            return Err(Fault::passing("simulated: out of reach"));
        }
        let odds_of_damage = world.book().odds_of_damage;
        if world.draw(0..1000) < odds_of_damage {
            world.note("permanent fault", (self.number, name));
            return Err(Fault::permanent("simulated: damaged"));
        }
        let answer = call.await;
        world.check(answer.is_ok(), || format!("the store refused `{name}`: {:?}", answer.as_ref().err()));
        self.travel(delays).await;
        if world.draw(0..1000) < loses {
            world.note("lost acknowledgement", ());
            return Err(Fault::passing("simulated: no answer"));
        }
        answer
    }

    async fn append(&self, commit: Arc<Commit>) -> Result<AppendOutcome> {
        let consumed =
            Vec::from_iter(commit.changes.iter().filter(|it| matches!(it, Change::ConsumeMail(_))).cloned());
        if self.world.bug == Some(Bug::ConsumedApart) && !consumed.is_empty() {
            let first = Commit {
                changes: consumed,
                events: Vec::new(),
                listing: None,
                release: false,
                ..(*commit).clone()
            };
            self.meddle("append", self.write(first.into())).await?;
        }
        let types = Vec::from_iter(commit.events.iter().map(|it| it.event_type.clone()));
        let write = async {
            let appended = self.write(commit.clone()).await?;
            let what = if appended == AppendOutcome::Fenced { "refused append" } else { "append" };
            self.world.note(what, (self.number, &commit.id, commit.after.0, types));
            Ok(appended)
        };
        self.meddle("append", write).await
    }

    fn claimed(&self, claim: &Claim) {
        self.world.book().claims.insert(claim.row.id.clone(), (self.number, claim.fence));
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
