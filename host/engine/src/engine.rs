//! The public handle on a node: starting it, running it, reaching its parts, and stopping it.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::future::select;
use loom_journal::{ExecutionId, Millis, payload::SuspendReason};
use loom_manifest::{Limits, Span};
use loom_store::{ActivityCursor, ClaimLimits, ClaimingNode, Fault, Row, Store, WaitScope};
use parking_lot::Mutex;
use tokio::{task::JoinSet, time::timeout};

use crate::{
    attempt::AttemptHost,
    capacity::{AttemptReport, Capacity},
    catalog::{Catalog, Deployments},
    clock::{Clock, NodeClock, after},
    config::Config,
    error::Result,
    execution::DriverContext,
    guest::Modules,
    history::History,
    node::{self, IDLE_POLL, Node, sweep},
    notify::{Notifier, Observer, Watch},
    public_url::PublicUrl,
    storage::{Keyring, Keys, Lease, Storage},
    tools::{Runtime, ToolAdmission},
};

/// The shortest time between the starts of two rounds of chores.
const CHORE_PAUSE: Millis = 10;

/// One node. Dropping it without [`shutdown`](Self::shutdown) is a crash, and is as safe as a crash.
///
/// To act on executions, pass it to the functions in [`commands`](crate::commands).
pub struct Engine {
    node: Arc<Node>,
    /// On SQLite this holds the lock by which other processes see that this node is alive.
    membership: loom_store::Membership,
    /// The tasks that keep the lease and listen to other nodes.
    background: Mutex<JoinSet<()>>,
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.node.abort();
    }
}

/// Builds the services of a node, each from those that come before it.
fn assemble(storage: Storage, runtime: Runtime, config: &Config) -> DriverContext {
    let storage = Arc::new(storage);
    let keys = Arc::new(Keys::new(storage.clone()));
    let notifier = Arc::new(Notifier::new(storage.clone()));
    let capacity = Arc::new(Capacity::new(storage.clock().clone(), config));
    let modules = Arc::new(Modules::new(storage.clone(), runtime.compiler().clone()));
    let host = AttemptHost {
        clock: storage.clock().clone(),
        capacity: capacity.clone(),
        notifier: notifier.clone(),
    };
    DriverContext {
        history: History::new(storage.clone(), keys.clone()),
        deployments: Deployments::new(storage.clone()),
        tools: Arc::new(ToolAdmission { runtime, modules: modules.clone(), host: Arc::new(host) }),
        storage,
        keys,
        modules,
        capacity,
        notifier,
        request_lines: Default::default(),
        shared_threads: tokio::runtime::Handle::current(),
        max_batch: config.batch,
        evict_always: config.evict_always,
        public_url: config.public_url.clone(),
    }
}

impl Engine {
    /// Joins the nodes of `store`. No execution runs until a caller asks for that.
    pub async fn new(
        store: Arc<dyn Store>,
        runtime: Runtime,
        clock: Arc<dyn Clock>,
        config: Config,
    ) -> Result<Self> {
        let membership = store.register_node().await?;
        let storage = Storage::new(store.clone(), NodeClock::new(clock), Lease::new(&membership));
        let node = Arc::new(Node::new(assemble(storage, runtime, &config), config));
        let mut background = JoinSet::new();
        if let Some(length) = membership.lease.map(Duration::from_millis) {
            node::renew_lease(&node, length).await?;
            background.spawn(node::keep_lease(node.clone(), length));
            background.spawn(node::find_strays(node.clone(), length));
        }
        if let Some(lines) = store.listen() {
            background.spawn(node::take_hints(node.clone(), lines));
        }
        node.refresh_catalog().await?;
        Ok(Self { node, membership, background: background.into() })
    }

    /// Gives the node its keys. This must come before any other use of the engine.
    pub fn with_keyring(self, keyring: Keyring) -> Self {
        self.keys().set_keyring(keyring);
        self
    }

    /// Tells `observer` of everything that ends from now on. An engine can have only one observer.
    pub fn observe(&self, observer: Arc<dyn Observer>) {
        self.context().notifier.set_observer(observer);
    }

    pub(crate) fn node(&self) -> &Arc<Node> {
        &self.node
    }

    pub(crate) fn context(&self) -> &DriverContext {
        &self.node.context
    }

    /// The store itself. A call made on it is not repeated after a fault.
    pub fn store(&self) -> &dyn Store {
        self.storage().store()
    }

    /// The store, with retries and health checks.
    pub fn storage(&self) -> &Storage {
        &self.context().storage
    }

    /// Finds executions and reads their logs.
    pub fn history(&self) -> &History {
        &self.context().history
    }

    /// The keys that seal subjects' data.
    pub fn keys(&self) -> &Keys {
        &self.context().keys
    }

    /// The stored modules.
    pub fn modules(&self) -> &Modules {
        &self.context().modules
    }

    /// The compiler and the tool providers.
    pub fn runtime(&self) -> &Runtime {
        &self.context().tools.runtime
    }

    /// The address at which people can open approval links.
    pub fn public_url(&self) -> &PublicUrl {
        &self.context().public_url
    }

    /// The node's clock.
    pub fn clock(&self) -> &NodeClock {
        self.storage().clock()
    }

    /// The time.
    pub fn now(&self) -> Millis {
        self.clock().now()
    }

    /// The latest deployment that this node has read.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.context().deployments.current()
    }

    /// The latest deployment in the store.
    pub async fn refresh_catalog(&self) -> std::result::Result<Arc<Catalog>, Fault> {
        self.node.refresh_catalog().await
    }

    /// The latest deployment that is not damaged, up to the version `last`.
    pub async fn readable_catalog(&self, last: u64) -> std::result::Result<Option<Catalog>, Fault> {
        self.context().deployments.last_readable(last).await
    }

    /// The widest of each limit among the projects.
    pub fn limits(&self) -> Limits {
        self.catalog().limits
    }

    /// Starts to watch `id`, its ancestors and their descendants.
    pub fn watch(&self, id: &ExecutionId) -> Watch {
        self.context().notifier.watchers.watch(id)
    }

    /// Makes every node look for work, after the caller has stored some.
    pub fn announce_work(&self) {
        self.node.announce_work();
    }

    /// How many executions this node is working on.
    pub fn busy(&self) -> usize {
        self.node.busy()
    }

    /// What the attempts on this node use, and how many wait for room.
    pub fn attempts(&self) -> AttemptReport {
        self.context().capacity.attempts.report()
    }

    /// Runs the family of `id`, and returns the head of its chain, unless the chain has been deleted.
    ///
    /// It stops when the chain and its root have ended, or when nothing in the family is due within `patience`.
    /// After a permanent fault, which it logs, it returns the head as it last read it.
    pub async fn drive(&self, id: &ExecutionId, patience: Span) -> Option<Row> {
        let root = id.root();
        let head = async |id| self.storage().retry_store(|| self.store().find_head(id)).await;
        let has_root_ended = async || head(&root).await.ok().flatten().is_none_or(|row| row.has_ended());
        let mut has_warned = false;
        let mut last_read = None;
        loop {
            let changed = self.node.changed.notified();
            let was_working_elsewhere = self.node.works_outside(&root);
            let due = sweep(&self.node, Some(&root)).await;
            let row = match head(id).await {
                Ok(row) => row?,
                Err(fault) => {
                    tracing::error!("{id} cannot be read: {fault}");
                    return last_read;
                }
            };
            if let Some(label) = row.label.as_deref()
                && self.node.config.lacks_label(label)
                && !row.has_ended()
                && !has_warned
            {
                has_warned = true;
                tracing::warn!("{id} runs only in a process with --label {label}");
            }
            let is_quiet = due.earliest.is_none_or(|time| time > after(self.now(), patience.0))
                && !self.expects_turn(&root, patience).await.unwrap_or(false);
            let is_stuck = self.storage().health().skips_any_of(&root);
            // The family may have called an entity, or published an event, whose work is not in the family.
            let are_others_done = !was_working_elsewhere
                && !self.node.works_outside(&root)
                && !self.expects_reply(&row, patience, false);
            if is_stuck || (are_others_done && (is_quiet || (row.has_ended() && has_root_ended().await))) {
                return Some(row);
            }
            last_read = Some(row);
            self.wait_for_change(changed, due.next_search()).await;
        }
    }

    /// Runs whatever is due or was abandoned, among the descendants of `root` or everywhere, until nothing
    /// is left. Returns the executions that it took up.
    pub async fn recover(&self, root: Option<&ExecutionId>) -> Vec<ExecutionId> {
        let mut taken = Vec::new();
        loop {
            let changed = self.node.changed.notified();
            let was_idle = self.node.is_idle();
            let due = sweep(&self.node, root).await;
            if was_idle && self.node.is_idle() && due.claimable.is_empty() && due.with_news.is_empty() {
                taken.sort();
                taken.dedup();
                return self.without_damaged(taken).await;
            }
            taken.extend(due.claimable.iter().map(|execution| execution.id.clone()));
            self.wait_for_change(changed, due.next_search()).await;
        }
    }

    /// Leaves out the executions whose rows are damaged, as no caller could look those up.
    async fn without_damaged(&self, ids: Vec<ExecutionId>) -> Vec<ExecutionId> {
        let mut readable = Vec::new();
        for id in ids {
            if self.storage().retry_store(|| self.store().find(&id)).await.is_ok() {
                readable.push(id);
            }
        }
        readable
    }

    /// Runs every execution as it becomes due, for as long as the future is polled.
    ///
    /// `timed_work` returns the time at which it wants to be called next. It is also called after each new
    /// deployment, and while the store has a [chore](loom_store::DueWork::next_chore) that is due.
    pub async fn serve<F: Future<Output = Option<Millis>>>(&self, mut timed_work: impl FnMut() -> F) -> ! {
        let fastest_poll = self.node.config.poll;
        let mut poll = fastest_poll;
        let mut cursor = ActivityCursor::default();
        let mut seen_version = 0;
        let mut next_call = None;
        let mut last_call = 0;
        loop {
            let has_work = self.node.has_work.notified();
            let due = sweep(&self.node, None).await;
            let version = self.catalog().version;
            // A chore that keeps failing must not keep the node busy.
            let next_chore = due.next_chore.map(|time| time.max(last_call + CHORE_PAUSE));
            if seen_version != version
                || next_call.into_iter().chain(next_chore).any(|time| time <= self.now())
            {
                seen_version = version;
                last_call = self.now();
                next_call = timed_work().await;
            }
            let is_idle = due.earliest == due.upcoming;
            poll = if is_idle { fastest_poll.max(IDLE_POLL.min(Span(2 * poll.0))) } else { fastest_poll };
            let alarm = due
                .next_search()
                .into_iter()
                .chain(next_call)
                .chain(next_chore)
                .min()
                .unwrap_or(after(0, u64::MAX));
            let store_changed = async {
                self.clock().sleep_until(after(self.now(), poll.0)).await;
                cursor = self.store().wait_for_activity(cursor).await;
            };
            select(pin!(has_work), select(self.clock().sleep_until(alarm), pin!(store_changed))).await;
        }
    }

    /// True if [`drive`](Self::drive) would stop at `head`, which has not ended. If workers can reach this node,
    /// a step that has just been offered to them keeps `head` from being parked.
    pub async fn is_parked(&self, head: &Row, patience: Span, has_workers: bool) -> Result<bool> {
        let now = self.now();
        let is_far = |time: Option<Millis>| time.is_none_or(|time| time > after(now, patience.0));
        if !is_far(head.listing.wake_at) || self.expects_reply(head, patience, has_workers) {
            return Ok(false);
        }
        let root = head.id.root();
        if self.expects_turn(&root, patience).await? {
            return Ok(false);
        }
        let family =
            self.store().find_due(&self.node.claimant(), Some(&root), now, &ClaimLimits::per_flow(0)).await?;
        // The head is read again, as the chain may have gone on or ended meanwhile.
        Ok(is_far(family.earliest) && self.history().head(&head.id.0).await? == *head)
    }

    /// True if `head` has waited for less than `patience` for a call's reply, or for a worker if there may be any.
    fn expects_reply(&self, head: &Row, patience: Span, has_workers: bool) -> bool {
        let waits = match head.listing.reason {
            Some(SuspendReason::Call) => true,
            Some(SuspendReason::Worker) => has_workers,
            _ => false,
        };
        waits && self.now() < after(head.updated_at, patience.0)
    }

    /// True if a queue is likely to call a start or a step of the family of `root` within `patience`.
    async fn expects_turn(&self, root: &ExecutionId, patience: Span) -> Result<bool> {
        const SAMPLE: usize = 20;
        let now = self.now();
        let waits = || self.store().queue_waits(WaitScope::Family(root.clone()), now, SAMPLE);
        let waits = self.storage().retry_store(waits).await?;
        Ok(waits
            .iter()
            .any(|wait| wait.is_moving || wait.until.is_some_and(|time| time <= after(now, patience.0))))
    }

    /// Some executions that were due by `time`, and that no live node owns.
    pub async fn unattended(&self, time: Millis) -> Result<Vec<ExecutionId>> {
        let any_node = ClaimingNode { labels: None, ..self.node.claimant() };
        let due = self.store().find_due(&any_node, None, time, &ClaimLimits::per_flow(10_000)).await?;
        Ok(due.claimable.into_iter().map(|execution| execution.id).collect())
    }

    /// Starts no more attempts or executions. This is the first thing that [`shutdown`](Self::shutdown) does.
    pub fn stop_starting(&self) {
        self.node.drain();
    }

    /// Starts nothing more, waits for the running attempts that have effects, and lets go of every execution.
    pub async fn shutdown(&self) {
        loop {
            let changed = self.node.changed.notified();
            if !self.node.drain() {
                break;
            }
            self.wait_for_change(changed, None).await;
        }
        if self.membership.lease.is_some() {
            self.background.lock().abort_all();
            // If this fails, the lease runs out by itself.
            drop(timeout(Duration::from_secs(2), self.store().release_lease(self.storage().node_id())).await);
        }
    }

    /// Waits for `changed`, for the time `upcoming` or for the next poll, whichever comes first.
    pub(crate) async fn wait_for_change(&self, changed: impl Future<Output = ()>, upcoming: Option<Millis>) {
        let poll = after(self.now(), self.node.config.poll.0);
        select(pin!(changed), self.clock().sleep_until(upcoming.map_or(poll, |time| time.min(poll)))).await;
    }
}
