//! One node: the drivers that it runs, its lease, and its search for work.
//!
//! A node runs at most one driver for each execution. It starts a driver for a command, for a driver's wake-up,
//! for a hint from another node, or because a sweep of the store has found the execution due. A hint only saves
//! the wait for a sweep. A driver's wake-up is needed, as a sweep skips an execution that this node already owns.

mod cluster;
mod load;
mod sweep;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

pub(crate) use cluster::{find_strays, keep_lease, renew_lease, take_hints};
use load::Load;
use loom_journal::{ExecutionId, Millis};
use loom_manifest::Span;
use loom_store::{ClaimingNode, Fault};
use parking_lot::Mutex;
pub(crate) use sweep::sweep;
use tokio::{sync::Notify, task::AbortHandle};

use crate::{
    capacity::{Parties, Signals},
    catalog::Catalog,
    clock::after,
    config::Config,
    execution::{self, DriverContext, DriverMode, FreshExecution, Parked, Supervisor, WakeUp},
    notify::Hint,
};

/// While a server has nothing to do, its polls slow down to this.
pub(crate) const IDLE_POLL: Span = Span(250);
/// A node that has peers and runs this many executions leaves new ones to whichever node claims them first.
const PLENTY: usize = 64;

pub(crate) struct Node {
    pub(crate) context: Arc<DriverContext>,
    pub(crate) config: Config,
    load: Load,
    /// How many drivers are running or [under way](Parked::is_under_way).
    busy: AtomicUsize,
    /// Tells a waiting command that the store is worth another look.
    pub(crate) changed: Notify,
    /// Tells a server the same. A server cares that an execution has ended only if others wait for its slot.
    pub(crate) has_work: Notify,
    /// True if another node's lease has run out, so that its executions may soon be free.
    may_take_over: AtomicBool,
    /// True if the last sweep may have left some executions for lack of capacity.
    has_backlog: AtomicBool,
    is_draining: AtomicBool,
    /// The map is ordered, so that a simulation repeats exactly.
    drivers: Mutex<BTreeMap<ExecutionId, RunningDriver>>,
}

struct RunningDriver {
    signals: Arc<Signals>,
    task: AbortHandle,
}

impl Node {
    pub(crate) fn new(context: DriverContext, config: Config) -> Self {
        Self {
            context: Arc::new(context),
            load: Load::new(&config),
            busy: AtomicUsize::new(0),
            config,
            changed: Notify::new(),
            has_work: Notify::new(),
            may_take_over: AtomicBool::new(false),
            has_backlog: AtomicBool::new(false),
            is_draining: AtomicBool::new(false),
            drivers: Mutex::default(),
        }
    }

    /// This node, as the store sees it in a claim or a sweep.
    pub(crate) fn claimant(&self) -> ClaimingNode {
        ClaimingNode { id: self.context.storage.node_id(), labels: Some(self.config.labels.clone()) }
    }

    /// True if no execution is running here, and no dead node's executions are about to become free.
    pub(crate) fn is_idle(&self) -> bool {
        self.busy() == 0 && !self.may_take_over.load(SeqCst)
    }

    /// True if the node is at work, and has an execution that is not in the family of `root`.
    pub(crate) fn works_outside(&self, root: &ExecutionId) -> bool {
        self.busy() > 0 && self.drivers.lock().keys().any(|id| id.root() != *root)
    }

    /// How many executions the node is working on, including those that wait for their attempts.
    pub(crate) fn busy(&self) -> usize {
        self.busy.load(SeqCst)
    }

    pub(crate) fn parties_of(&self, id: &ExecutionId, flow: &str) -> Parties {
        self.context.deployments.current().parties_of(id, flow)
    }

    /// Picks up the latest deployment, whoever made it, and tells the drivers if it is new.
    pub(crate) async fn refresh_catalog(&self) -> Result<Arc<Catalog>, Fault> {
        let is_new = self.context.deployments.refresh(&self.context.modules).await?;
        let catalog = self.context.deployments.current();
        if is_new {
            self.context.modules.set_deployed(catalog.modules().cloned().collect());
            self.signal_all(Signals::DEPLOYED);
        }
        Ok(catalog)
    }

    /// Makes this node look for work.
    fn request_sweep(&self) {
        self.changed.notify_waiters();
        self.has_work.notify_waiters();
    }

    /// Makes this node and all the others look for work.
    pub(crate) fn announce_work(&self) {
        self.request_sweep();
        self.context.notifier.peers.send(|| Hint::Due);
    }

    fn signal_all(&self, flag: u8) {
        self.drivers.lock().values().for_each(|driver| driver.signals.raise(flag));
    }

    /// Tells an execution's driver of new mail. Returns false if the execution has no driver here.
    fn signal_mail(&self, id: &ExecutionId) -> bool {
        self.drivers.lock().get(id).map(|driver| driver.signals.raise(Signals::MAIL)).is_some()
    }

    /// Announces new mail to whoever owns the execution or may claim it. It claims nothing itself.
    pub(crate) fn announce_mail(&self, id: &ExecutionId) {
        if !self.signal_mail(id) {
            self.request_sweep();
            self.context.notifier.peers.send(|| Hint::Mail(id.clone()));
        }
    }

    /// Makes an execution's driver read its mail. If the execution has no driver here, this tries to claim it.
    fn wake(self: &Arc<Self>, id: ExecutionId) {
        // Only a sweep knows the flow. The executions that are woken in other ways count as one more flow.
        self.wake_as(self.parties_of(&id, ""), id);
    }

    fn wake_as(self: &Arc<Self>, parties: Parties, id: ExecutionId) {
        if !self.is_draining() && !self.context.storage.health().skips(&id) {
            self.start_driver(parties, id, DriverMode::Claim(self.config.labels.clone()));
        }
    }

    /// Tells the drivers of the chain that `id` belongs to that a request waits. Returns false if it has none here.
    pub(crate) fn signal_request(&self, id: &ExecutionId) -> bool {
        let chain = id.chain();
        // The ids of the successors begin with `CHAIN~` and a digit, and `:` is the byte after `9`.
        let successors = ExecutionId(format!("{chain}~0").into())..ExecutionId(format!("{chain}~:").into());
        let drivers = self.drivers.lock();
        let of_chain = drivers.range(successors).filter(|(id, _)| id.split_generation().0 == &*chain.0);
        let of_chain = of_chain.map(|(_, driver)| driver).chain(drivers.get(&chain));
        of_chain.map(|driver| driver.signals.raise(Signals::REQUEST)).count() > 0
    }

    /// Tries to claim the execution `id`, for the requests in its chain's line.
    pub(crate) fn wake_for_request(self: &Arc<Self>, id: ExecutionId, flow: &str) {
        if self.is_draining() || self.context.storage.health().skips(&id) {
            return self.context.request_lines.turn_away(&id);
        }
        self.start_driver(
            self.parties_of(&id, flow),
            id,
            DriverMode::ClaimForRequest(self.config.labels.clone()),
        );
    }

    fn wake_if_absent(self: &Arc<Self>, id: ExecutionId) {
        if !self.drivers.lock().contains_key(&id) {
            self.wake(id);
        }
    }

    /// Makes an execution that has no driver here act on its notices, without running anything.
    pub(crate) fn process_notices(self: &Arc<Self>, id: ExecutionId) {
        self.start_driver(self.parties_of(&id, ""), id, DriverMode::NoticesOnly);
    }

    /// Drives an execution that this node has just created as its own, or is about to create.
    pub(crate) fn adopt(self: &Arc<Self>, execution: Box<FreshExecution>) {
        let id = execution.state.id.clone();
        self.start_driver(self.parties_of(&id, &execution.state.flow), id, DriverMode::Fresh(execution));
    }

    fn start_driver(self: &Arc<Self>, parties: Parties, id: ExecutionId, mode: DriverMode) {
        match self.drivers.lock().entry(id.clone()) {
            Entry::Occupied(_) if matches!(mode, DriverMode::NoticesOnly) => {}
            Entry::Occupied(driver) => driver.get().signals.raise(Signals::MAIL | Signals::REQUEST),
            Entry::Vacant(entry) => {
                let signals = Arc::new(Signals::default());
                self.note_running(Parked { parties, is_under_way: false });
                let stays_with_caller = mode.stays_with_caller();
                // The future is over 10 KB, and spawning would copy it eight times.
                let driver = Box::pin(self.clone().drive(parties, id, signals.clone(), mode));
                let task = if stays_with_caller {
                    tokio::spawn(driver)
                } else {
                    self.context.shared_threads.spawn(driver)
                };
                entry.insert(RunningDriver { signals, task: task.abort_handle() });
            }
        }
    }

    /// The task of one driver.
    async fn drive(
        self: Arc<Self>,
        parties: Parties,
        id: ExecutionId,
        signals: Arc<Signals>,
        mode: DriverMode,
    ) {
        let is_notices_only = matches!(mode, DriverMode::NoticesOnly);
        let wake_at = execution::run(&self.context, self.clone(), parties, &id, &signals, mode).await;
        self.drivers.lock().remove(&id);
        // Mail may have come while the driver was leaving.
        if signals.take() & Signals::MAIL != 0 && !is_notices_only {
            self.wake(id.clone());
        }
        let lines = &self.context.request_lines;
        if lines.first(&id).is_some() && !self.signal_request(&id) {
            lines.turn_away(&id);
        }
        if self.is_draining() {
            self.context.notifier.peers.send(|| Hint::Due);
        }
        self.note_not_running(Parked { parties, is_under_way: false });
        if is_notices_only || wake_at.is_some_and(|time| time <= self.latest_next_poll()) {
            self.request_sweep();
        } else if wake_at.is_some() || id.root() == id.chain() {
            self.changed.notify_waiters();
        }
    }

    /// A server's next poll comes by this time, even if the server is idle.
    fn latest_next_poll(&self) -> Millis {
        after(self.context.storage.clock().now(), IDLE_POLL.max(self.config.poll).0)
    }

    /// Notes that a driver has started, or is no longer parked.
    fn note_running(&self, was: Parked) {
        self.load.add(was.parties);
        if !was.is_under_way {
            self.busy.fetch_add(1, SeqCst);
        }
    }

    /// Notes that a driver has parked or left.
    fn note_not_running(&self, parked: Parked) {
        self.load.remove(parked.parties);
        if !parked.is_under_way && self.busy.fetch_sub(1, SeqCst) == 1 {
            self.changed.notify_waiters();
        }
        if self.has_backlog.load(SeqCst) {
            self.request_sweep();
        }
    }

    /// Asks every driver to finish its running attempts and let go. Returns false once no driver is left.
    pub(crate) fn drain(&self) -> bool {
        let drivers = self.drivers.lock();
        if !self.is_draining.swap(true, SeqCst) {
            drivers.values().for_each(|driver| driver.signals.raise(Signals::DRAIN));
        }
        !drivers.is_empty()
    }

    /// Stops every driver where it stands, as a crash would.
    pub(crate) fn abort(&self) {
        self.is_draining.store(true, SeqCst);
        std::mem::take(&mut *self.drivers.lock()).into_values().for_each(|driver| driver.task.abort());
    }
}

impl Supervisor for Node {
    fn handle(self: Arc<Self>, wake_up: WakeUp) {
        match wake_up {
            WakeUp::Created(execution) => self.adopt(execution),
            WakeUp::MaybeCreated(id) => self.wake(id),
            WakeUp::Unowned => self.announce_work(),
            WakeUp::Mail(id) => {
                if !self.signal_mail(&id) {
                    self.context.notifier.peers.send(|| Hint::Mail(id.clone()));
                    self.wake(id);
                }
            }
            WakeUp::Called(id) => self.announce_mail(&id),
            WakeUp::Parked(parked) => self.note_not_running(parked),
            WakeUp::Unparked(parked) => self.note_running(parked),
        }
    }

    fn is_draining(&self) -> bool {
        self.is_draining.load(SeqCst)
    }

    fn leaves_unowned(&self, parties: Parties, label: Option<&str>, pending: usize) -> bool {
        let is_busy = self.context.notifier.peers.exist() && self.busy() + pending >= PLENTY;
        is_busy
            || self.load.spare(parties) <= pending
            || label.is_some_and(|label| self.config.lacks_label(label))
    }
}
