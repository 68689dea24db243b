//! The task that owns one execution.
//!
//! It alternates between acting and waiting. [`Driver::act`] does the one most pressing thing that
//! the state calls for; when there is none, [`Driver::wait`] sleeps until the guest, an attempt, a
//! commit, mail or the clock has news. Events pile up meanwhile and are committed when the driver
//! would otherwise sleep, which is how a step's outcome and the next step's start share a commit.

mod agenda;
mod calls;
mod creation;
mod inbox;
mod inline;
mod log;
mod outcomes;
mod probation;
mod steps;
mod transitions;
mod waits;

use std::{
    collections::VecDeque,
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
};

use agenda::Agenda;
use futures_util::future::BoxFuture;
use inbox::Inbox;
use log::{Acknowledged, Committed, Log, Lost, Urgency};
use loom_journal::{
    Body, ExecutionId, FrameNo, Meta, Millis, State, Status,
    payload::{Recovery, Start, Wait},
};
use loom_manifest::Limits;
use loom_store::{Change, Claim, Claimant, Fault, Fence, NewExecution, Notice, READY};
use probation::Probation;
use steps::{Progress, Steps};
use tokio::sync::OwnedSemaphorePermit;

use super::{
    By, DriverContext, FreshExecution, Supervisor, WakeUp, WriteContext,
    flow_run::{FlowRun, FlowStop},
    listing,
};
use crate::{capacity::Signals, catalog::Catalog, guest::LoadedModule, history::Redaction, storage::Lease};

/// How a driver comes by its execution, and what it may do with it.
pub(crate) enum DriverMode {
    /// The driver claims the execution if a node with these labels may run it.
    Claim(Arc<[String]>),
    /// This node has just created the execution, or is about to.
    Fresh(Box<FreshExecution>),
    /// The driver claims the execution, acts on its notices, and runs nothing.
    NoticesOnly,
}

type GuestSlot = Result<(Arc<LoadedModule>, OwnedSemaphorePermit), String>;

enum Guest {
    Absent,
    Starting(BoxFuture<'static, GuestSlot>),
    Live(Box<FlowRun>),
}

/// What a waiting driver is woken by.
enum DriverEvent {
    Committed(Committed),
    Signalled(u8),
    GuestSlot(GuestSlot),
    Guest(FlowStop),
    Step(Progress),
    Alarm,
    /// Nothing else is ready, and there is something to commit.
    Lull,
}

struct Driver {
    context: Arc<DriverContext>,
    supervisor: Arc<dyn Supervisor>,
    signals: Arc<Signals>,
    /// True if the driver only acts on notices, as if its node were draining.
    is_notices_only: bool,
    /// The deployment in force, as of the last [`Signals::DEPLOYED`].
    catalog: Arc<Catalog>,
    /// The limits of the execution's project, in that deployment.
    limits: Limits,
    /// True if this flow is paused.
    is_paused: bool,
    log: Log,
    agenda: Agenda,
    inbox: Inbox,
    /// Read from the mailbox, and not yet acted on.
    notices: VecDeque<Notice>,
    /// Why one of those notices could not be read. It stays in the mailbox.
    unreadable_notice: Option<String>,
    /// The permanent fault that a read has met.
    unread: Option<Fault>,
    steps: Steps,
    guest: Guest,
    probation: Probation,
    /// Where the flow is stopped, whether or not its instance exists.
    awaiting: Option<Wait>,
    /// See [`FlowRun::next_muted_until`].
    heard: usize,
    alarm: Option<(Millis, BoxFuture<'static, ()>)>,
}

/// Drives `id` until it ends, is evicted or is lost to another node. Returns when a sweep should
/// next take it up, if ever.
pub(crate) async fn run(
    context: &Arc<DriverContext>,
    supervisor: Arc<dyn Supervisor>,
    id: &ExecutionId,
    signals: &Arc<Signals>,
    mode: DriverMode,
) -> Option<Millis> {
    let is_notices_only = matches!(mode, DriverMode::NoticesOnly);
    let owned = match mode {
        DriverMode::Fresh(execution) => {
            Owned { execution: *execution, fence: Fence::FIRST, interrupted: false }
        }
        mode => {
            let lease = context.storage.lease();
            // A driver that runs nothing needs no label.
            let labels = if let DriverMode::Claim(labels) = mode { Some(labels) } else { None };
            let node = Claimant { id: lease.node, labels };
            match claim_and_load(context, id, &node, lease).await.transpose()? {
                Ok(owned) => owned,
                Err(why) => {
                    context.storage.set_aside(id, node.id, why).await;
                    return Some(READY);
                }
            }
        }
    };
    let Owned { execution, fence, interrupted } = owned;
    let FreshExecution { state, writer, mail, pending } = execution;
    let awaiting = state.suspension.as_ref().and_then(|suspension| suspension.awaiting);
    let mut driver = Driver {
        context: context.clone(),
        supervisor,
        signals: signals.clone(),
        is_notices_only,
        catalog: context.deployments.current(),
        limits: Limits::default(),
        is_paused: false,
        agenda: Agenda::default(),
        inbox: Inbox::new(mail),
        notices: VecDeque::new(),
        unreadable_notice: None,
        unread: None,
        steps: Steps::default(),
        guest: Guest::Absent,
        probation: Probation::default(),
        awaiting,
        heard: state.turns.len() + usize::from(awaiting.is_some()),
        alarm: None,
        log: Log::new(context.clone(), state, writer, fence),
    };
    driver.redeployed();
    if let Some(pending) = pending
        && !driver.create(pending).await
    {
        return None;
    }
    let lease = driver.log.writer.lease.clone();
    let obstacle = match driver.run(interrupted).await {
        Ok(()) => driver.obstacle(),
        Err(Lost::Unwritten(fault) | Lost::Unread(fault)) => Some(fault.to_string()),
        Err(Lost::Fenced) if lease.is_lost() => None,
        Err(Lost::Fenced) => {
            tracing::warn!("{id} was taken over by another node");
            None
        }
    };
    let Some(why) = obstacle else { return listing::of(driver.state()).wake_at };
    // Its attempts must have stopped before a retry can begin others.
    drop(driver);
    context.storage.set_aside(id, lease.node, why).await;
    Some(READY)
}

/// An execution that this node owns.
struct Owned {
    execution: FreshExecution,
    fence: Fence,
    /// True if the execution's last owner stopped without letting go of it.
    interrupted: bool,
}

/// Returns `None` if the execution is not there to be claimed. An error says why it cannot run.
async fn claim_and_load(
    context: &DriverContext,
    id: &ExecutionId,
    node: &Claimant,
    lease: Arc<Lease>,
) -> Result<Option<Owned>, String> {
    let storage = &context.storage;
    let claimed = storage.retry_store(|| storage.store().claim(id, node, storage.clock().now())).await;
    let Some(Claim { row, fence, mail, interrupted }) = claimed.map_err(|fault| fault.to_string())? else {
        return Ok(None);
    };
    let read = || async {
        let mut reader = context.history.reader(&row, Redaction::Exact).await?;
        let state = reader.fold(row.tip, None).await?;
        Ok((state, context.keys.encoder(row.link, reader.opener.key().cloned())))
    };
    let (state, encoder) = storage.retry_store_errors(read).await.map_err(|error| error.to_string())?;
    let writer = WriteContext { encoder, seal: row.seal.clone(), lease };
    Ok(Some(Owned { execution: FreshExecution { state, writer, mail, pending: None }, fence, interrupted }))
}

impl Driver {
    fn state(&self) -> &State {
        self.log.state()
    }

    fn is_draining(&self) -> bool {
        self.is_notices_only || self.supervisor.is_draining() || self.obstacle().is_some()
    }

    /// Why the execution is to be set aside, once its running attempts have ended.
    fn obstacle(&self) -> Option<String> {
        // The notice may be a cancellation, so the flow must not go on without it.
        let notice = self.unreadable_notice.as_ref().filter(|_| !self.state().status.is_terminal());
        self.unread.as_ref().map(Fault::to_string).or_else(|| notice.cloned())
    }

    async fn run(&mut self, interrupted: bool) -> Result<(), Lost> {
        self.review_all();
        // The store has the questions already: they were written with their events.
        self.log.forget_changes();
        if interrupted && !self.state().status.is_terminal() && self.state().blocked.is_none() {
            self.record_lifecycle(Body::Recovered(Recovery { counts: false }));
            self.probation = Probation::Due;
        }
        loop {
            if self.log.writer.lease.is_lost() {
                return Err(Lost::Fenced);
            } else if self.log.is_full() {
                // The next batch fills while this one is written.
                self.await_commit().await?;
                self.log.commit_now();
            }
            if self.act().await {
                continue;
            }
            // A draining driver reads mail but does not act on all of it.
            if !self.is_draining() {
                self.log.see_mail(self.inbox.latest);
            }
            if self.is_done() {
                self.guest = Guest::Absent;
                // Setting it aside lets go of it too, and leaves no moment in which another node claims it.
                if self.obstacle().is_none() {
                    self.log.release();
                }
                self.flush().await?;
                if self.inbox.is_stale {
                    self.signals.raise(Signals::MAIL);
                }
                return Ok(());
            }
            match self.wait().await {
                DriverEvent::Committed(receipt) => self.committed(receipt)?,
                DriverEvent::Signalled(flags) => self.signalled(flags),
                DriverEvent::GuestSlot(room) => {
                    self.begin_probation().await?;
                    self.instantiate(room);
                }
                DriverEvent::Guest(stop) => self.stopped(stop),
                DriverEvent::Step(progress) => match self.progressed(progress).await {
                    Err(Lost::Unread(fault)) => self.unread = Some(fault),
                    result => result?,
                },
                DriverEvent::Alarm => self.alarm = None,
                DriverEvent::Lull => {}
            }
        }
    }

    /// Does the most pressing thing, and says whether there was one.
    async fn act(&mut self) -> bool {
        if self.read_mail().await || self.take_notice().await {
            return true;
        }
        if self.state().status.is_terminal() {
            return false;
        }
        // Mail that could not be read may forbid them.
        if self.obstacle().is_some() {
            self.steps.drop_prepared();
        }
        if self.launch_attempts() {
            return true;
        }
        if self.is_draining() {
            self.evict();
            self.steps.stop_all_without_effects();
            return false;
        }
        self.enforce_limits()
            || self.tend_steps()
            || self.conclude()
            || self.tend_guest().await
            || self.end_probation()
            || self.suspend()
    }

    /// Whether there is no more reason to own the execution.
    fn is_done(&self) -> bool {
        match self.state().status {
            status if status.is_terminal() => true,
            _ if self.is_draining() => self.steps.is_idle(),
            // One that a pause holds is let go, as only a sweep hears of the deployment that lifts it.
            Status::Suspended if self.steps.is_idle() => {
                matches!(self.guest, Guest::Absent) || self.is_held_up()
            }
            _ => false,
        }
    }

    async fn tend_guest(&mut self) -> bool {
        if self.state().ending.is_some() || self.state().blocked.is_some() || self.is_paused {
            return false;
        }
        if let Some(wait) = self.awaiting {
            return self.serve(wait).await;
        }
        if let Guest::Absent = self.guest {
            self.guest = Guest::Starting(Box::pin(self.room()));
        }
        false
    }

    fn room(&self) -> impl Future<Output = GuestSlot> + use<> {
        let context = self.context.clone();
        let module = self.state().module.clone();
        async move { Ok((context.modules.load(&module).await?, context.capacity.residents.slot().await)) }
    }

    /// Drops a guest that the host had no room for, and replays it after a pause.
    fn start_guest_later(&mut self, why: String) {
        self.evict();
        let context = self.context.clone();
        let room = self.room();
        self.guest = Guest::Starting(Box::pin(async move {
            context.capacity.free_memory(&why).await;
            room.await
        }));
    }

    fn instantiate(&mut self, room: GuestSlot) {
        match room {
            Ok((module, slot)) => {
                let allowance = self.catalog.allowance(&self.state().start);
                self.guest =
                    Guest::Live(Box::new(FlowRun::new(self.state(), module, allowance, slot, self.heard)));
            }
            Err(missing) => self.block(transitions::BLOCKED, missing, None),
        }
    }

    fn session(&self) -> Option<&FlowRun> {
        if let Guest::Live(session) = &self.guest { Some(session) } else { None }
    }

    fn redeployed(&mut self) {
        self.catalog = self.context.deployments.current();
        self.log.deployment = self.catalog.version;
        self.limits = self.catalog.limits_of(&self.state().start);
        self.is_paused = self.catalog.holds(self.state());
        self.steps.requeue();
        if self.is_paused {
            self.evict();
        }
    }

    fn evict(&mut self) {
        if let Guest::Live(session) = std::mem::replace(&mut self.guest, Guest::Absent) {
            self.heard = session.next_muted_until();
        }
    }

    fn signalled(&mut self, flags: u8) {
        self.inbox.is_stale |= flags & Signals::MAIL != 0;
        if flags & Signals::DEPLOYED != 0 {
            self.redeployed();
        }
        if flags & Signals::EVICT != 0 {
            self.evict();
        }
    }

    /// Sleeps until there is news.
    async fn wait(&mut self) -> DriverEvent {
        let time = [self.next_deadline(), self.log.linger_until()].into_iter().flatten().min();
        let time = time.filter(|_| !self.is_draining());
        if time != self.alarm.as_ref().map(|(time, _)| *time) {
            self.alarm = time.map(|time| (time, self.context.storage.clock().sleep_until(time)));
        }
        // A guest gives up its room to others if all it waits for is the world, or its turn at a tool.
        let is_waiting = self.awaiting.is_some() && !self.steps.has_attempts() && self.log.is_settled();
        let memory = self.session().filter(|_| is_waiting).map(FlowRun::memory);
        let ticket = memory.map(|memory| {
            self.context.capacity.residents.park(self.signals.clone(), memory, self.state().turns.len())
        });
        let is_parked = ticket.is_some() && self.state().status == Status::Suspended && self.steps.is_idle();
        if is_parked {
            self.wake_up(WakeUp::Parked(self.state().id.clone()));
        }
        let news = poll_fn(|cx| self.poll(cx)).await;
        if is_parked {
            self.wake_up(WakeUp::Unparked(self.state().id.clone()));
        }
        ticket.inspect(|ticket| self.context.capacity.residents.unpark(*ticket));
        news
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<DriverEvent> {
        if let Poll::Ready(receipt) = self.log.poll_commit(cx) {
            return Poll::Ready(DriverEvent::Committed(receipt));
        }
        if let flags @ 1.. = self.signals.poll(cx) {
            return Poll::Ready(DriverEvent::Signalled(flags));
        }
        // Before the guest, so that a step with room has begun by the time it could be abandoned.
        if let Poll::Ready(progress) = self.steps.poll(cx) {
            return Poll::Ready(DriverEvent::Step(progress));
        }
        let guest = match &mut self.guest {
            Guest::Starting(room) => room.as_mut().poll(cx).map(DriverEvent::GuestSlot),
            Guest::Live(session) if self.awaiting.is_none() => {
                session.poll(self.log.state(), cx).map(DriverEvent::Guest)
            }
            _ => Poll::Pending,
        };
        if guest.is_ready() {
            return guest;
        }
        // A guest that has only yielded is likely about to add its next call to this commit.
        let is_computing = matches!(self.guest, Guest::Live(_)) && self.awaiting.is_none();
        if self.log.commit_if_due(if is_computing { 50 } else { 0 }) {
            return Poll::Ready(DriverEvent::Lull);
        }
        self.alarm
            .as_mut()
            .map_or(Poll::Pending, |(_, alarm)| alarm.as_mut().poll(cx).map(|()| DriverEvent::Alarm))
    }

    /// Waits until everything recorded is on disk.
    async fn flush(&mut self) -> Result<(), Lost> {
        while self.log.commit_now() {
            self.await_commit().await?;
        }
        Ok(())
    }

    /// Waits for the commit in flight, if there is one.
    async fn await_commit(&mut self) -> Result<(), Lost> {
        if self.log.is_committing() {
            let receipt = poll_fn(|cx| self.log.poll_commit(cx)).await;
            self.committed(receipt)?;
        }
        Ok(())
    }

    fn committed(&mut self, receipt: Committed) -> Result<(), Lost> {
        let acknowledged = self.log.acknowledge(receipt);
        self.follow_up(acknowledged)
    }

    /// Passes a commit's wake-ups to the node, and notes whether the commit has found new mail.
    fn follow_up(&mut self, Acknowledged { mail, wake_ups }: Acknowledged) -> Result<(), Lost> {
        wake_ups.into_iter().for_each(|wake_up| self.wake_up(wake_up));
        self.inbox.is_stale |= mail? > self.inbox.latest;
        Ok(())
    }

    fn wake_up(&self, wake_up: WakeUp) {
        self.supervisor.clone().handle(wake_up);
    }

    /// Creates a child or a successor in the commit of the last event. `change` says which of the two it is.
    fn create_child(
        &mut self,
        change: fn(NewExecution) -> Change,
        id: ExecutionId,
        flow: Arc<str>,
        start: Start,
    ) {
        let label = self.context.deployments.current().spec(&start).and_then(|spec| spec.label.clone());
        let is_unowned = self.supervisor.leaves_unowned(label.as_deref(), self.log.pending_children());
        let (row, child) =
            FreshExecution::new(id, flow, start, self.state().updated_at, &self.log.writer, label);
        self.log.add_child(change, NewExecution { is_unowned, ..row }, child);
    }

    /// Journals an event about the whole execution.
    fn record_lifecycle(&mut self, body: Body) {
        self.record_command(body, None);
    }

    /// Journals one that somebody may have asked for.
    fn record_command(&mut self, body: Body, by: By) {
        let touches_frames = !matches!(
            body,
            Body::Suspended(_)
                | Body::Recovered(_)
                | Body::Unpaused(_)
                | Body::ProbationBegan(_)
                | Body::ProbationEnded(_)
        );
        let quotes = matches!(&body, Body::Blocked(it) if it.actual.is_some())
            && self.catalog.could_quote(self.state());
        let sensitive = if quotes { vec!["/expected".into(), "/actual".into()] } else { Vec::new() };
        self.log.record(Meta { by, sensitive, ..Meta::default() }, body, Urgency::Soon);
        if touches_frames {
            self.review_all();
        }
    }

    /// Journals an event about an existing frame.
    fn record(&mut self, no: FrameNo, body: Body, urgency: Urgency) {
        let domain = matches!(body, Body::Domain(..));
        self.log.record(Meta { domain, ..self.meta(no) }, body, urgency);
        self.review(no);
    }

    /// Journals somebody's reply to a frame.
    fn record_reply(&mut self, no: FrameNo, body: Body, by: By) {
        self.log.record(Meta { by, ..self.meta(no) }, body, Urgency::Soon);
        self.review(no);
    }

    fn meta(&self, no: FrameNo) -> Meta {
        Meta { frame: Some(no), id: Some(self.state()[no].id.clone()), ..Meta::default() }
    }
}
