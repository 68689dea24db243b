//! A node: finding work, waiting for it to be done, and stopping.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use futures_util::future::select;
use loom_journal::{ExecutionId, Millis};
use loom_store::{Claimant, Due, Fault, Mark, Node, Room, Row, Store};
use parking_lot::Mutex;
use tokio::{task::JoinSet, time::timeout};

use crate::{Clock, Error, Limits, Observer, Result, Runtime, Size, Span, clock::after, host::Host};

/// While a server has nothing to do, its polls slow down to this.
pub(crate) const IDLE_POLL: Span = Span(250);

/// How a node uses its machine. None of it changes what a flow sees.
#[derive(Clone, Debug)]
pub struct Config {
    /// How many flows' instances exist at once.
    pub flow_slots: usize,
    /// How many attempts run at once.
    pub tool_slots: usize,
    /// How much memory parked instances may hold.
    pub resident_memory: Size,
    /// How often the store is checked for what other processes have done.
    pub poll: Span,
    /// How many events of one execution may wait for a commit.
    pub batch: usize,
    /// Drops a flow's instance at every syscall, to show that it replays.
    pub evict_always: bool,
    /// It runs the flows that ask for one of these, and those that ask for none.
    pub labels: Arc<[String]>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            flow_slots: 1000,
            tool_slots: 256,
            resident_memory: Size(1 << 30),
            poll: Span(25),
            batch: 4096,
            evict_always: false,
            labels: Arc::default(),
        }
    }
}

/// One node. Dropping it without [`shutdown`](Self::shutdown) is a crash, and as safe as one.
pub struct Engine {
    pub(crate) host: Arc<Host>,
    node: Node,
    /// What it does in the background, if it has a lease.
    chores: Mutex<JoinSet<()>>,
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.host.abort();
    }
}

impl Engine {
    /// Joins the nodes of `store`. Nothing runs until it is asked for.
    pub async fn new(
        store: Arc<dyn Store>,
        runtime: Arc<dyn Runtime>,
        clock: Arc<dyn Clock>,
        config: Config,
    ) -> Result<Self> {
        let node = store.join().await?;
        let (host, mut chores) = (Arc::new(Host::new(store, runtime, clock, config, &node)), JoinSet::new());
        if let Some(length) = node.lease {
            host.renew(length).await?;
            chores.spawn(host.clone().keep_lease(length));
            chores.spawn(host.clone().find_strays(length));
        }
        if let Some(lines) = host.store.listen() {
            chores.spawn(host.clone().take_hints(lines));
        }
        host.refresh_catalog().await?;
        Ok(Self { host, node, chores: chores.into() })
    }

    /// The store, for reading.
    pub fn store(&self) -> &dyn Store {
        &*self.host.store
    }

    /// The widest of each limit among the projects.
    pub fn limits(&self) -> Limits {
        self.host.catalog().limits
    }

    /// The execution that `id` reaches: its chain's latest, unless `id` ends in a generation.
    /// `ID~0` is the first, and `NAME~` is the chain that a branch names.
    pub async fn locate(&self, id: &str) -> Result<Row> {
        let found = match ExecutionId::from(id).split() {
            (first, Some(0)) => self.store().find(&first.into()).await?,
            (_, Some(_)) => self.store().find(&id.into()).await?,
            _ if let Some(name) = id.strip_suffix('~') => {
                self.store().head(&self.branch(name).await?.ok_or_else(|| Error::no_branch(name))?).await?
            }
            (_, None) => self.store().head(&id.into()).await?,
        };
        found.ok_or_else(|| Error::no_execution(id))
    }

    /// The latest execution of the chain that `id` belongs to.
    pub async fn head(&self, id: &str) -> Result<Row> {
        let row = self.locate(id).await?;
        Ok(self.store().head(&row.id).await?.unwrap_or(row))
    }

    /// Runs the chain of `id`, its ancestors and their descendants, until the chain and its root
    /// have ended or nothing among them is due within `patience`. Returns the chain's head, unless it is
    /// deleted. After a permanent fault, which it logs, it returns the head as it last read that.
    pub async fn drive(&self, id: &ExecutionId, patience: Span) -> Option<Row> {
        let (host, root) = (&self.host, id.root());
        let head = async |id| host.persist(|| host.store.head(id)).await;
        let has_ended = |row: &Row| row.listing.status.is_terminal() && row.listing.wake_at.is_none();
        let mut has_told = false;
        let mut last_read = None;
        loop {
            let changed = host.changed.notified();
            let due = self.sweep(Some(&root)).await;
            let row = match head(id).await {
                Ok(row) => row?,
                Err(fault) => {
                    tracing::error!("{id} cannot be read: {fault}");
                    return last_read;
                }
            };
            if let Some(label) = row.label.as_deref().filter(|label| host.lacks(label) && !has_ended(&row))
                && !std::mem::replace(&mut has_told, true)
            {
                tracing::warn!("{id} runs only in a process with --label {label}");
            }
            let is_quiet = due.earliest.is_none_or(|time| time > after(host.clock.now(), patience.0));
            let has_root_ended = async || head(&root).await.ok().flatten().as_ref().is_none_or(has_ended);
            if is_quiet || host.health.shuns_any_of(&root) || (has_ended(&row) && has_root_ended().await) {
                return Some(row);
            }
            last_read = Some(row);
            self.pause(changed, due.upcoming).await;
        }
    }

    /// Runs whatever is due or was abandoned, among the descendants of `root` or everywhere, until
    /// nothing is. Returns the executions it took up.
    pub async fn recover(&self, root: Option<&ExecutionId>) -> Vec<ExecutionId> {
        let is_idle = || self.host.busy.total() == 0 && !self.host.may_expel.load(SeqCst);
        let mut taken = Vec::new();
        loop {
            let changed = self.host.changed.notified();
            let was_idle = is_idle();
            let due = self.sweep(root).await;
            if was_idle && is_idle() && due.claimable.is_empty() && due.mailed.is_empty() {
                taken.sort();
                taken.dedup();
                return self.readable(taken).await;
            }
            taken.extend(due.claimable);
            self.pause(changed, due.upcoming).await;
        }
    }

    /// Leaves out the executions whose rows are damaged, as no caller could look those up.
    async fn readable(&self, ids: Vec<ExecutionId>) -> Vec<ExecutionId> {
        let mut readable = Vec::new();
        for id in ids {
            if self.host.persist(|| self.store().find(&id)).await.is_ok() {
                readable.push(id);
            }
        }
        readable
    }

    /// Runs everything, schedules included, for as long as the future is polled.
    pub async fn serve(&self) -> ! {
        // The deployment whose schedules were last tended, and when they next need it.
        let (mut tended, mut next, up_since) = (0, None, self.now());
        let (host, mut poll, mut mark) = (&self.host, self.host.config.poll, Mark::default());
        loop {
            let has_work = host.has_work.notified();
            let due = self.sweep(None).await;
            let version = host.catalog().version;
            if tended != version || next.is_some_and(|time| time <= self.now()) {
                (tended, next) = (version, self.tend_schedules(up_since).await);
            }
            let is_idle = due.earliest == due.upcoming;
            poll = host.config.poll.max(if is_idle { IDLE_POLL.min(Span(2 * poll.0)) } else { Span(0) });
            let alarm = due.upcoming.into_iter().chain(next).min().unwrap_or(after(0, u64::MAX));
            let look = async {
                host.clock.sleep_until(after(self.now(), poll.0)).await;
                mark = host.store.changed(mark).await;
            };
            select(pin!(has_work), select(host.clock.sleep_until(alarm), pin!(look))).await;
        }
    }

    /// Whether [`drive`](Self::drive) would stop at `head`, which has not ended.
    pub async fn is_parked(&self, head: &Row, patience: Span) -> Result<bool> {
        let (host, now) = (&self.host, self.now());
        let is_far = |time: Option<Millis>| time.is_none_or(|time| time > after(now, patience.0));
        let family =
            async || host.store.due(&host.claimant(), Some(&head.id.root()), now, &Room::default()).await;
        // The head again, as it may have gone on, or ended, since it was read.
        Ok(is_far(head.listing.wake_at)
            && is_far(family().await?.earliest)
            && self.head(&head.id.0).await? == *head)
    }

    /// Some executions that were due by `time`, and that no live node owns.
    pub async fn unattended(&self, time: Millis) -> Result<Vec<ExecutionId>> {
        let anyone = Claimant { labels: None, ..self.host.claimant() };
        Ok(self.store().due(&anyone, None, time, &Room::each(10_000)).await?.claimable)
    }

    /// Has `observer` told of all that ends from now on. There can be only one.
    pub fn observe(&self, observer: Arc<dyn Observer>) {
        assert!(self.host.observer.set(observer).is_ok(), "it has an observer already");
    }

    /// The time.
    pub fn now(&self) -> Millis {
        self.host.clock.now()
    }

    /// How many executions this node is working on.
    pub fn busy(&self) -> usize {
        self.host.busy.total()
    }

    /// Starts nothing more, waits for running attempts with effects, and lets go of everything.
    pub async fn shutdown(&self) {
        loop {
            let changed = self.host.changed.notified();
            if !self.host.drain() {
                break;
            }
            self.pause(changed, None).await;
        }
        if self.node.lease.is_some() {
            self.chores.lock().abort_all();
            // If this fails, the lease runs out, and nothing waits for that.
            drop(timeout(Duration::from_secs(2), self.store().leave(self.host.lease().node)).await);
        }
    }

    /// Takes up what is due. After a permanent fault it finds nothing, and the node is unhealthy until a sweep succeeds.
    async fn sweep(&self, root: Option<&ExecutionId>) -> Due {
        let swept = self.try_sweep(root).await;
        self.host.health.note_sweep(swept.as_ref().err());
        swept.unwrap_or_else(|fault| {
            self.warn_of(&fault, "nothing that is due can be taken up");
            Due::default()
        })
    }

    async fn try_sweep(&self, root: Option<&ExecutionId>) -> std::result::Result<Due, Fault> {
        let host = &self.host;
        host.health.take_expired(self.now()).into_iter().for_each(|id| host.wake(id));
        let (room, node) = (host.room(), host.claimant());
        let mut due = host.persist(|| host.store.due(&node, root, host.clock.now(), &room)).await?;
        due.claimable.retain(|id| !host.health.shuns(id));
        due.mailed.retain(|id| !host.health.shuns(id));
        if let (count @ 2.., true) = (due.claimable.len(), host.has_peers.load(SeqCst)) {
            // Or every node would reach for the same one first.
            due.claimable.rotate_left(host.clock.entropy().0 as usize % count);
        }
        // After the sweep, so that no work it found meets an older deployment than its sender did.
        host.persist(|| host.refresh_catalog()).await?;
        let is_short = room.others.values().chain([&room.each]).any(|room| *room <= due.claimable.len());
        host.has_backlog.store(is_short, SeqCst);
        // Each tenant was offered all the room that there was.
        for id in due.claimable.iter().filter(|id| host.has_room_for(id)).chain(&due.mailed) {
            host.wake(id.clone());
        }
        Ok(due)
    }

    pub(crate) async fn pause(&self, changed: impl Future<Output = ()>, upcoming: Option<Millis>) {
        let poll = after(self.host.clock.now(), self.host.config.poll.0);
        select(pin!(changed), self.host.clock.sleep_until(upcoming.map_or(poll, |time| time.min(poll))))
            .await;
    }
}
