//! What the drivers of one node share, and the roll of those drivers.

use std::{
    collections::{BTreeMap, HashMap, btree_map::Entry},
    ops::RangeInclusive,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU8, Ordering::SeqCst},
    },
    task::Context,
};

use futures_util::task::AtomicWaker;
use loom_journal::ExecutionId;
use loom_store::{Claimant, Deployment, Fault, Node, Store};
use parking_lot::{Mutex, RwLock};
use tokio::{
    sync::{Notify, Semaphore},
    task::AbortHandle,
};

use crate::{
    Clock, Config, Keyring, Observer, Runtime,
    catalog::Catalog,
    clock::{NodeClock, after},
    driver::{self, Newborn},
    engine::IDLE_POLL,
    fairness::Busy,
    health::Health,
    hints::Hint,
    lease::Lease,
    modules::Modules,
    residents::Residents,
    throttle::Throttle,
    watching::Watchers,
};

pub(crate) struct Host {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) clock: NodeClock,
    pub(crate) config: Config,
    pub(crate) lease: RwLock<Arc<Lease>>,
    /// Whether other nodes hold leases.
    pub(crate) has_peers: AtomicBool,
    /// Whether one of those has run out, so that its executions may soon be free.
    pub(crate) may_expel: AtomicBool,
    pub(crate) health: Health,
    pub(crate) modules: Modules,
    pub(crate) residents: Residents,
    pub(crate) tool_slots: Arc<Semaphore>,
    /// Lets one execution at a time run, of those that were running during several crashes.
    pub(crate) suspects: Arc<Semaphore>,
    /// Tells a waiting command that it is worth looking at the store again.
    pub(crate) changed: Notify,
    /// Tells a server the same. To it, an execution's end is news only if others wait for the room.
    pub(crate) has_work: Notify,
    /// Whether the last sweep may have left some for want of room.
    pub(crate) has_backlog: AtomicBool,
    pub(crate) busy: Busy,
    /// Each tenant's part of `tool_slots`.
    pub(crate) shares: Mutex<HashMap<String, Arc<Semaphore>>>,
    pub(crate) watchers: Arc<Watchers>,
    pub(crate) observer: OnceLock<Arc<dyn Observer>>,
    pub(crate) keyring: OnceLock<Keyring>,
    pub(crate) draining: AtomicBool,
    catalog: RwLock<Arc<Catalog>>,
    throttles: Mutex<HashMap<String, Arc<Throttle>>>,
    /// In order, so that a simulation repeats.
    drivers: Mutex<BTreeMap<ExecutionId, (Arc<Signals>, AbortHandle)>>,
}

/// Flags for one driver.
#[derive(Default)]
pub(crate) struct Signals {
    flags: AtomicU8,
    waker: AtomicWaker,
    /// The driver is only to act on its notices, as if its node were draining.
    pub(crate) is_visit: bool,
}

impl Signals {
    pub(crate) const MAIL: u8 = 1;
    pub(crate) const EVICT: u8 = 2;
    pub(crate) const DRAIN: u8 = 4;
    pub(crate) const DEPLOYED: u8 = 8;

    pub(crate) fn raise(&self, flag: u8) {
        self.flags.fetch_or(flag, SeqCst);
        self.waker.wake();
    }

    /// Clears and returns the raised flags.
    pub(crate) fn take(&self) -> u8 {
        self.flags.swap(0, SeqCst)
    }

    pub(crate) fn poll(&self, cx: &Context<'_>) -> u8 {
        self.waker.register(cx.waker());
        self.take()
    }
}

impl Host {
    pub(crate) fn new(
        store: Arc<dyn Store>,
        runtime: Arc<dyn Runtime>,
        clock: Arc<dyn Clock>,
        config: Config,
        node: &Node,
    ) -> Self {
        Self {
            store,
            runtime,
            clock: NodeClock::new(clock),
            lease: Lease::new(node).into(),
            has_peers: AtomicBool::new(false),
            may_expel: AtomicBool::new(false),
            health: Health::default(),
            modules: Modules::default(),
            residents: Residents::new(config.flow_slots, config.resident_memory.0),
            tool_slots: Arc::new(Semaphore::new(config.tool_slots)),
            suspects: Arc::new(Semaphore::new(1)),
            changed: Notify::new(),
            has_work: Notify::new(),
            has_backlog: AtomicBool::new(false),
            busy: Busy::default(),
            shares: Mutex::default(),
            watchers: Arc::default(),
            observer: OnceLock::new(),
            keyring: OnceLock::new(),
            draining: AtomicBool::new(false),
            catalog: RwLock::default(),
            throttles: Mutex::default(),
            drivers: Mutex::default(),
            config,
        }
    }

    pub(crate) fn lease(&self) -> Arc<Lease> {
        self.lease.read().clone()
    }

    pub(crate) fn claimant(&self) -> Claimant {
        Claimant { id: self.lease.read().node, labels: Some(self.config.labels.clone()) }
    }

    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.catalog.read().clone()
    }

    pub(crate) fn throttle(&self, tool: &str) -> Arc<Throttle> {
        self.throttles.lock().entry(tool.into()).or_default().clone()
    }

    /// The latest among these versions. If that is damaged, an earlier one stands in for it.
    async fn read_catalog(&self, versions: RangeInclusive<u64>) -> Result<Option<Catalog>, Fault> {
        let Some(Deployment { version, catalog }) = self.store.deployment(versions).await? else {
            return Ok(None);
        };
        let error = match Catalog::parse(version, &catalog) {
            Ok(catalog) => return Ok(Some(catalog)),
            Err(error) => error,
        };
        let earlier = self.readable_catalog(version.saturating_sub(1)).await?;
        let catalog = earlier.unwrap_or_default().in_place_of(version, &error.to_string());
        catalog.trouble().inspect(|trouble| tracing::error!("{trouble}"));
        Ok(Some(catalog))
    }

    /// The latest deployment that is not damaged, up to the version `last`.
    pub(crate) async fn readable_catalog(&self, mut last: u64) -> Result<Option<Catalog>, Fault> {
        while last > 0
            && let Some(Deployment { version, catalog }) = self.store.deployment(1..=last).await?
        {
            if let Ok(catalog) = Catalog::parse(version, &catalog) {
                return Ok(Some(catalog));
            }
            last = version - 1;
        }
        Ok(None)
    }

    /// Whether the stored deployment `version` is whole. Before the first one, the version is 0.
    pub(crate) async fn is_readable(&self, version: u64) -> Result<bool, Fault> {
        Ok(self.readable_catalog(version).await?.map_or(0, |catalog| catalog.version) == version)
    }

    /// Picks up the latest deployment, whoever made it.
    pub(crate) async fn refresh_catalog(&self) -> Result<Arc<Catalog>, Fault> {
        if let Some(catalog) = self.read_catalog(self.catalog().version + 1..=u64::MAX).await? {
            self.modules.prune(|module| catalog.modules().any(|it| it == module));
            let mut current = self.catalog.write();
            if catalog.version > current.version {
                *current = Arc::new(catalog);
                drop(current);
                self.drivers.lock().values().for_each(|(signals, _)| signals.raise(Signals::DEPLOYED));
            }
        }
        Ok(self.catalog())
    }

    pub(crate) fn call_sweepers(&self) {
        self.changed.notify_waiters();
        self.has_work.notify_waiters();
    }

    /// Tells an execution's driver of new mail, and says whether the driver is here.
    pub(crate) fn tell_of_mail(&self, id: &ExecutionId) -> bool {
        self.drivers.lock().get(id).map(|(signals, _)| signals.raise(Signals::MAIL)).is_some()
    }

    /// Tells whoever owns an execution, or may claim it, of new mail.
    pub(crate) fn poke(&self, id: &ExecutionId) {
        if !self.tell_of_mail(id) {
            self.call_sweepers();
            self.hint(|| Hint::Mail(id.clone()));
        }
    }

    /// Like [`poke`](Self::poke), but tries to claim an execution that has no driver here.
    pub(crate) fn deliver(self: &Arc<Self>, id: ExecutionId) {
        if !self.tell_of_mail(&id) {
            self.hint(|| Hint::Mail(id.clone()));
            self.wake(id);
        }
    }

    /// Has an execution's driver read its mail, or else tries to claim it.
    pub(crate) fn wake(self: &Arc<Self>, id: ExecutionId) {
        if !self.draining.load(SeqCst) && !self.health.shuns(&id) {
            self.launch(id, None, false);
        }
    }

    pub(crate) fn wake_if_absent(self: &Arc<Self>, id: ExecutionId) {
        if !self.drivers.lock().contains_key(&id) {
            self.wake(id);
        }
    }

    /// Has every driver look at its lease.
    pub(crate) fn rouse_all(&self) {
        self.drivers.lock().values().for_each(|(signals, _)| signals.raise(Signals::EVICT));
    }

    /// Has an execution that has no driver here act on its notices, and run nothing.
    pub(crate) fn visit(self: &Arc<Self>, id: ExecutionId) {
        self.launch(id, None, true);
    }

    /// Drives an execution that this node has just created as its own, or is to create.
    pub(crate) fn adopt(self: &Arc<Self>, newborn: Newborn) {
        self.launch(newborn.state.id.clone(), Some(newborn), false);
    }

    fn launch(self: &Arc<Self>, id: ExecutionId, newborn: Option<Newborn>, is_visit: bool) {
        match self.drivers.lock().entry(id.clone()) {
            Entry::Occupied(_) if is_visit => {}
            Entry::Occupied(driver) => driver.get().0.raise(Signals::MAIL),
            Entry::Vacant(place) => {
                let signals = Arc::new(Signals { is_visit, ..Signals::default() });
                self.busy.add(&id, 1);
                let task = tokio::spawn(self.clone().drive(id, signals.clone(), newborn));
                place.insert((signals, task.abort_handle()));
            }
        }
    }

    async fn drive(self: Arc<Self>, id: ExecutionId, signals: Arc<Signals>, newborn: Option<Newborn>) {
        let wake_at = driver::run(&self, &id, &signals, newborn).await;
        self.drivers.lock().remove(&id);
        // Mail that came as the driver was leaving.
        if signals.take() & Signals::MAIL != 0 && !signals.is_visit {
            self.wake(id.clone());
        }
        if self.draining.load(SeqCst) {
            self.hint(|| Hint::Due);
        }
        self.rest(&id);
        if signals.is_visit
            || wake_at.is_some_and(|time| time <= after(self.clock.now(), IDLE_POLL.max(self.config.poll).0))
        {
            self.call_sweepers();
        } else if wake_at.is_some() || id.root() == id.chain() {
            self.changed.notify_waiters();
        }
    }

    /// Notes that a driver has parked or left.
    pub(crate) fn rest(&self, id: &ExecutionId) {
        if self.busy.add(id, -1) == 0 {
            self.changed.notify_waiters();
        }
        if self.has_backlog.load(SeqCst) {
            self.has_work.notify_waiters();
        }
    }

    /// Asks every driver to finish its running attempts and let go. False once there are none.
    pub(crate) fn drain(&self) -> bool {
        let drivers = self.drivers.lock();
        if !self.draining.swap(true, SeqCst) {
            drivers.values().for_each(|(signals, _)| signals.raise(Signals::DRAIN));
        }
        !drivers.is_empty()
    }

    /// Stops every driver where it stands, as a crash would.
    pub(crate) fn abort(&self) {
        self.draining.store(true, SeqCst);
        std::mem::take(&mut *self.drivers.lock()).into_values().for_each(|(_, task)| task.abort());
    }
}
