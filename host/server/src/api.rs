//! What operations share: finding an execution for a caller, folding its log, and waiting for it.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use loom_engine::{Engine, Left, Runtime, Sight, Span, Watch};
use loom_journal::{Body, ExecutionId, FrameNo, Json, Sequence, State, Status, payload::Ending};
use loom_store::{READY, Row, Store};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use crate::{
    Caller, Operation, Result,
    operations::Until,
    shares::{Pool, Taken},
    views::{Delivery, Progress, StateView, Waiting},
};

/// A caller who waits sleeps through timers due within this.
const PATIENCE: Span = Span(60_000);
/// The longest wait of one request.
pub(crate) const LONGEST_WAIT: Span = Span(300_000);
/// How often a waiter looks for what other processes have written.
const POLL: Duration = Duration::from_millis(250);
/// How many of the things that an execution waits on are listed.
pub(crate) const MAX_WAITS: usize = 20;
/// The state of a longer log takes megabytes, so only a few are folded at once.
const LONG_LOG: u64 = 1000;
const LONG_FOLDS: usize = 4;

/// What a wait for a chain has found.
pub(crate) enum Reached {
    Head(Box<Row>),
    /// It has just completed on this node, so nothing had to be read.
    Output(Json),
}

/// Loom's operations, on one node.
pub struct Api {
    pub(crate) engine: Engine,
    pub(crate) runtime: Arc<dyn Runtime>,
    /// Set once the node runs everything by itself, and then true when it is stopping. Until then
    /// it runs only what a caller waits for.
    stopping: OnceLock<watch::Sender<bool>>,
    long_folds: Pool,
}

impl Api {
    /// `runtime` is the one that `engine` was given.
    pub fn new(engine: Engine, runtime: Arc<dyn Runtime>) -> Self {
        Self { engine, runtime, stopping: OnceLock::new(), long_folds: Pool::new(LONG_FOLDS) }
    }

    /// Runs an operation, if `caller` may.
    pub async fn call<O: Operation>(&self, caller: &Caller, operation: O) -> Result<O::Output> {
        caller.may(O::ROUTE.action)?;
        operation.run(self, caller).await.map_err(|error| caller.redact(error))
    }

    /// Runs everything as it becomes due, for as long as the future is polled.
    pub fn serve(self: &Arc<Self>) -> impl Future<Output = std::convert::Infallible> {
        self.stopping.get_or_init(Default::default);
        async {
            // A task of its own, which ends with this future, as packing a long log would hold up the sweep.
            let mut chores = tokio::task::JoinSet::new();
            chores.spawn(self.clone().keep_house());
            self.engine.serve().await
        }
    }

    pub(crate) fn is_serving(&self) -> bool {
        self.stopping.get().is_some()
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.get().is_some_and(|stopping| *stopping.borrow())
    }

    pub(crate) async fn stopped(&self) {
        match self.stopping.get() {
            Some(stopping) => drop(stopping.subscribe().wait_for(|it| *it).await),
            None => std::future::pending().await,
        }
    }

    /// Ends every wait, lets running attempts with effects finish, and lets go of every execution.
    pub async fn shutdown(&self) {
        self.stopping.get().map(|stopping| stopping.send_replace(true));
        self.engine.shutdown().await;
    }

    pub(crate) async fn backup(&self, path: &std::path::Path, of_keys: bool) -> Result<()> {
        Ok(if of_keys { self.store().backup_keys(path) } else { self.store().backup(path) }.await?)
    }

    pub(crate) fn store(&self) -> &dyn Store {
        self.engine.store()
    }

    /// The execution that `id` reaches. A flow's children belong to whoever has that flow.
    pub(crate) async fn locate(&self, caller: &Caller, id: &str) -> Result<Row> {
        let id = ExecutionId::within(caller.grant.tenant.as_deref(), id);
        let row = self.engine.locate(&id.0).await?;
        let is_theirs = caller.has_flow(&row.flow)
            || self.store().find(&row.id.root()).await?.is_some_and(|root| caller.has_flow(&root.flow));
        if is_theirs { Ok(row) } else { Err(loom_engine::Error::no_execution(&id.0).into()) }
    }

    /// Gives `read` the state of `row`, now or just after the event `at`.
    pub(crate) async fn fold<T>(
        &self,
        row: &Row,
        at: Option<Sequence>,
        sight: Sight,
        read: impl FnOnce(State) -> T,
    ) -> Result<T> {
        let _turn = self.turn_to_read(row.id.tenant(), at.unwrap_or(row.tip).0).await;
        Ok(read(self.engine.fold(row, at, sight, None).await?))
    }

    /// Waits for a turn, if that is many events.
    pub(crate) async fn turn_to_read(&self, tenant: Option<&str>, events: u64) -> Option<Taken> {
        if events > LONG_LOG { Some(self.long_folds.take(tenant).await) } else { None }
    }

    pub(crate) async fn is_parked(&self, head: &Row) -> Result<bool> {
        Ok(self.engine.is_parked(head, PATIENCE).await?)
    }

    /// Lets a new execution get as far as its first wait, for at most `wait`.
    pub(crate) async fn open_gates(&self, id: &ExecutionId, wait: Span) -> Result<()> {
        if !self.is_serving() {
            self.engine.drive(id, Span(0)).await;
        }
        let (mut watch, deadline) = (self.engine.watch(id), deadline(wait));
        while self.engine.head(&id.0).await?.listing.wake_at == Some(READY)
            && self.news(&mut watch, deadline).await
        {}
        Ok(())
    }

    /// Waits until something may have been committed. False once `deadline` has passed, or the node is stopping.
    pub(crate) async fn news(&self, watch: &mut Watch, deadline: Instant) -> bool {
        self.hear(watch.committed(), deadline).await.is_some()
    }

    /// What `news` gives, or the default once it is time to look for what other processes have done.
    async fn hear<T: Default>(&self, news: impl Future<Output = T>, deadline: Instant) -> Option<T> {
        let poll = Instant::now() + POLL;
        tokio::select! {
            biased;
            () = self.stopped() => None,
            news = news, if Instant::now() < deadline => Some(news),
            () = sleep_until(poll.min(deadline)) => (poll < deadline).then(T::default),
        }
    }

    /// Waits until the chain of `id` has got so far, for at most `wait`. `watch` is one that has missed nothing.
    pub(crate) async fn wait(
        &self,
        (id, watch): (&ExecutionId, Option<Watch>),
        wait: Option<Span>,
        until: Until,
    ) -> Result<Reached> {
        let head = async || Ok(Reached::Head(self.engine.head(&id.0).await?.into()));
        let Some(wait) = wait else { return head().await };
        if !self.is_serving() {
            let head = self.engine.drive(id, PATIENCE).await;
            return Ok(Reached::Head(head.ok_or_else(|| loom_engine::Error::no_execution(&id.0))?.into()));
        }
        let (mut is_new, deadline) = (watch.is_some(), deadline(wait));
        let mut watch = watch.unwrap_or_else(|| self.engine.watch(id));
        loop {
            if !std::mem::take(&mut is_new) {
                let head = self.engine.head(&id.0).await?;
                if has_ended(&head) || (until == Until::Parked && self.is_parked(&head).await?) {
                    return Ok(Reached::Head(head.into()));
                }
            }
            match self.hear(watch.stopped(), deadline).await {
                Some(Left::Completed(head, output)) if head.chain() == id.chain() => {
                    return Ok(Reached::Output(output));
                }
                Some(_) => {}
                None => return head().await,
            }
        }
    }

    /// What has become of the stored answer to a gate of exactly the execution `id`.
    pub(crate) async fn delivery(&self, id: &ExecutionId, no: FrameNo) -> Result<Delivery> {
        let row = self.engine.locate(&id.exactly()).await?;
        self.fold(&row, None, Sight::Revealed, |state| {
            match state.frame(no).map(|frame| frame.settled.as_ref()) {
                Some(Some(settled)) if settled.outcome.is_ok() => Delivery::Delivered,
                Some(None) if state.listens(no) => Delivery::Queued,
                _ => Delivery::TooLate,
            }
        })
        .await
    }

    pub(crate) async fn waits(&self, row: &Row, sight: Sight) -> Result<Vec<Waiting>> {
        self.fold(row, None, sight, |state| Waiting::all(&state, MAX_WAITS)).await
    }

    /// How far a chain has got, given its head.
    pub(crate) async fn progress(&self, row: Row, sight: Sight) -> Result<Progress> {
        let (store, status) = (self.store(), row.listing.status);
        let mut progress = Progress::new(&row.id, status);
        if status.is_terminal() {
            // The last event mostly says it all, so a long log is not folded again.
            for record in self.engine.history(&row, row.tip, 1, sight).await? {
                match record.decode()?.body {
                    Body::Completed(end) => progress.end(Some(Ending::Completed(end.output)), None),
                    Body::Failed(end) => progress.end(Some(Ending::Failed(end.error)), None),
                    Body::Cancelled(end) => progress.end(None, Some(end.reason)),
                    _ => {
                        let view = self
                            .fold(&row, None, sight, |state| StateView::new(&state, [].into_iter()))
                            .await?;
                        (progress.output, progress.error) = (view.output, view.error);
                    }
                }
            }
        } else if status == Status::Suspended {
            progress.waiting = self.waits(&row, sight).await?;
            // What holds up a child holds up its parent.
            let mut next = 0;
            while let Some(wait) = progress.waiting.get(next).filter(|_| next < MAX_WAITS) {
                if let Some(child) = &wait.child
                    && let Some(child) = store.head(child).await?
                {
                    progress.waiting.extend(self.waits(&child, sight).await?);
                }
                next += 1;
            }
        }
        Ok(progress)
    }
}

pub(crate) fn deadline(wait: Span) -> Instant {
    Instant::now() + Duration::from_millis(wait.min(LONGEST_WAIT).0)
}

/// One that has just been retried is still listed as failed, but is due. An import has got as far as it will.
pub(crate) fn has_ended(head: &Row) -> bool {
    head.is_imported || (head.listing.status.is_terminal() && head.listing.wake_at.is_none())
}
