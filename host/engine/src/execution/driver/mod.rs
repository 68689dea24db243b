//! The driver: the task that owns one execution.
//!
//! A driver alternates between acting and waiting. [`Driver::act`] does the most urgent thing that the state calls
//! for. When there is nothing to do, [`Driver::wait`] sleeps until a commit, an attempt, the guest, a signal or
//! the clock wakes it.
//!
//! To *record* an event is to apply it to the state and add it to a batch in memory. To *commit* is to write that
//! batch to the store. The driver commits when it would otherwise sleep, so one step's outcome and the next
//! step's start share a commit.
//!
//! # A step's path
//!
//! 1. The flow calls `execute`. [`calls`] checks the call and records `STEP_STARTED`.
//! 2. [`steps`] sees that the step needs an attempt. [`admission`] makes it wait in its tool's queue in the store, if
//!    the tool has limits, and then for room on the node.
//! 3. [`attempts`] makes the last checks, records the attempt and launches it. An attempt with effects is launched
//!    only once that record is on disk.
//! 4. When the attempt ends, [`retry`] decides whether the step completes, fails, is retried or is in doubt.
//!    [`outcomes`] records that decision. A retry goes back to 2 after its backoff.
//! 5. [`waits`] hands the outcome to the flow.
//!
//! Most steps need not queue. `STEP_STARTED` then records the first attempt too, and the step is launched directly.
//!
//! # The other files
//!
//! - Taking an execution and letting go of it: [`ownership`], [`creation`] and [`probation`].
//! - Writing: [`recording`], [`commits`] and [`log`].
//! - What wakes the driver: [`polling`], [`mail`], [`inbox`] and [`tickets`].
//! - What it keeps in memory beside the state: [`instance`], [`frame_index`], [`step_tracker`] and [`outputs`].
//! - More about calls and steps: [`call_checks`], [`children`], [`inline`], [`links`] and [`budgets`].
//! - Work that others do for a step: [`dispatch`] and [`outgoing`].
//! - Requests to this execution: [`requests`], [`replies`] and [`entity`].
//! - The execution as a whole: [`start_queue`], [`suspension`], [`cancellation`], [`ending`], [`revival`] and
//!   [`migration`].

mod admission;
mod attempts;
mod budgets;
mod call_checks;
mod calls;
mod cancellation;
mod children;
mod commits;
mod creation;
mod dispatch;
mod ending;
mod entity;
mod frame_index;
mod inbox;
mod inline;
mod instance;
mod links;
mod log;
mod mail;
mod migration;
mod outcomes;
mod outgoing;
mod outputs;
mod ownership;
mod polling;
mod probation;
mod recording;
mod replies;
mod requests;
mod retry;
mod revival;
mod start_queue;
mod step_tracker;
mod steps;
mod suspension;
mod tickets;
mod waits;

use std::{collections::VecDeque, sync::Arc};

use dispatch::Recalls;
pub(crate) use dispatch::TaskBody;
use frame_index::FrameIndex;
use inbox::Inbox;
use instance::Guest;
use log::Log;
use loom_journal::{State, Status, payload::Wait};
use loom_manifest::Limits;
use loom_store::{Fault, Notice, TicketFor};
use outputs::PastOutputs;
use ownership::OwnedExecution;
pub(crate) use ownership::{DriverMode, run};
use polling::{Alarm, DriverEvent};
use probation::Probation;
use replies::Replies;
pub(crate) use replies::unanswered;
use requests::Requests;
use step_tracker::{StepEvent, StepTracker};
use tickets::Tickets;

use super::{DriverContext, Supervisor, WakeUp};
use crate::{
    capacity::{Parties, Signals},
    catalog::Catalog,
};

/// Why a driver cannot go on with its execution.
pub(crate) enum DriverError {
    /// This node no longer owns the execution.
    Fenced,
    /// A commit met a permanent fault, so the log takes no more events.
    CommitFailed(Fault),
    /// A read met a permanent fault. The log still takes the outcomes of running attempts.
    ReadFailed(Fault),
}

struct Driver {
    context: Arc<DriverContext>,
    supervisor: Arc<dyn Supervisor>,
    /// The parties under which the node counts this driver.
    parties: Parties,
    signals: Arc<Signals>,
    /// True if the driver only acts on notices, as if its node were draining.
    is_notices_only: bool,
    /// The deployment in force, as of the last [`Signals::DEPLOYED`].
    catalog: Arc<Catalog>,
    /// The limits of the execution's project, in that deployment.
    limits: Limits,
    /// True if that deployment pauses this flow.
    is_paused: bool,
    /// True if that deployment makes the flow's starts go through a queue.
    has_start_queue: bool,
    log: Log,
    index: FrameIndex,
    inbox: Inbox,
    /// The notices that the driver has read from the mailbox and has not acted on yet.
    notices: VecDeque<Notice>,
    /// Why a notice could not be read. That notice stays in the mailbox.
    unreadable_notice: Option<String>,
    /// The permanent fault that a read of the store has met.
    read_fault: Option<Fault>,
    steps: StepTracker,
    tickets: Tickets,
    recalls: Recalls,
    requests: Requests,
    replies: Replies,
    outputs: PastOutputs,
    guest: Guest,
    probation: Probation,
    /// What the flow is waiting for. This stays set while the flow's instance is evicted.
    awaiting: Option<Wait>,
    /// What the next instance prints is hidden until it has completed this many interactions, because it has been shown.
    muted_until: usize,
    alarm: Option<Alarm>,
}

impl Driver {
    fn new(
        context: Arc<DriverContext>,
        supervisor: Arc<dyn Supervisor>,
        parties: Parties,
        signals: Arc<Signals>,
        is_notices_only: bool,
        execution: OwnedExecution,
    ) -> Self {
        let OwnedExecution { state, writer, mail, fence, tickets, .. } = execution;
        let awaiting = state.suspension.as_ref().and_then(|suspension| suspension.awaiting);
        let mut driver = Self {
            context: context.clone(),
            supervisor,
            parties,
            signals,
            is_notices_only,
            catalog: context.deployments.current(),
            limits: Limits::default(),
            is_paused: false,
            has_start_queue: false,
            index: FrameIndex::default(),
            inbox: Inbox::new(mail),
            notices: VecDeque::new(),
            unreadable_notice: None,
            read_fault: None,
            steps: StepTracker::default(),
            tickets: Tickets::new(tickets),
            recalls: Recalls::default(),
            requests: Requests::new(mail),
            replies: Replies::default(),
            outputs: PastOutputs::default(),
            guest: Guest::Absent,
            probation: Probation::default(),
            awaiting,
            muted_until: state.interactions.len() + usize::from(awaiting.is_some()),
            alarm: None,
            log: Log::new(context, state, writer, fence),
        };
        driver.apply_deployment();
        driver
    }

    fn state(&self) -> &State {
        self.log.state()
    }

    /// The main loop. It returns when the driver has no more reason to own the execution.
    async fn drive(&mut self, was_interrupted: bool) -> Result<(), DriverError> {
        self.refresh_all_frames();
        // Building the index has asked the store to open each question. The store has them already, because each
        // was committed with its event.
        self.log.discard_batch();
        // A ticket may belong to a step that no longer waits for one.
        for purpose in self.tickets.purposes() {
            if let TicketFor::Step(frame_no) = purpose {
                self.steps.mark_changed(frame_no);
            }
        }
        if self.state().has_just_been_forked() {
            self.require_admission();
        }
        // An execution that waits to be admitted has run no code that could have caused the crash.
        if was_interrupted && !self.awaits_admission() {
            self.record_recovery();
        }
        loop {
            if self.log.writer.lease.is_lost() {
                return Err(DriverError::Fenced);
            }
            self.index_new_attributes().await;
            if self.log.is_full() {
                // Only the previous commit is awaited. The next batch fills while this one is written.
                self.await_commit().await?;
                self.log.start_commit();
            }
            if self.act().await {
                continue;
            }
            // A draining driver reads its mail but does not act on all of it, so the next owner must read it again.
            if !self.is_draining() && !self.requests.are_held_by_commit {
                self.log.mark_mail_seen(self.inbox.latest);
            }
            if self.is_done() {
                return self.release().await;
            }
            self.drop_past_outputs();
            match self.wait().await {
                DriverEvent::CommitEnded(result) => self.on_commit_ended(result)?,
                DriverEvent::Signalled(flags) => self.on_signals(flags),
                DriverEvent::InstanceReady(resources) => {
                    self.begin_probation().await?;
                    match self.restore_past_outputs().await {
                        Ok(()) => self.instantiate(resources),
                        Err(error) => self.defer_read_fault(error)?,
                    }
                }
                DriverEvent::FlowStopped(stop) => {
                    self.prepare_for_child(&stop).await;
                    match self.load_keys_of_callers().await {
                        Ok(()) => self.on_flow_stopped(stop),
                        Err(fault) => self.defer_read_fault(DriverError::ReadFailed(fault))?,
                    }
                }
                DriverEvent::Step(StepEvent::Admitted(admission)) => {
                    self.on_admission(admission).await.or_else(|error| self.defer_read_fault(error))?;
                }
                DriverEvent::Step(StepEvent::Finished(finished, launched)) => {
                    self.record_outcome(finished, &launched);
                }
                DriverEvent::Alarm => self.alarm = None,
                DriverEvent::CommitStarted => {}
            }
        }
    }

    /// Does the most urgent thing. Returns false if there is nothing to do but wait.
    ///
    /// The methods that it tries are in order of priority. Each returns true if it has done something.
    async fn act(&mut self) -> bool {
        if self.read_mail().await || self.read_called_tickets().await || self.handle_next_notice().await {
            return true;
        }
        if self.state().status.is_terminal() {
            return self.advance_requests().await;
        }
        // Mail that could not be read may hold a cancellation, which would forbid these attempts.
        if self.set_aside_reason().is_some() {
            self.steps.drop_recorded();
        }
        if self.launch_next_committed() {
            return true;
        }
        if self.is_draining() {
            self.evict();
            self.steps.stop_all_without_effects();
            return false;
        }
        self.advance_admission().await
            || self.enforce_expiry()
            || self.enforce_quarantine()
            || self.advance_next_step().await
            || self.send_next_recall().await
            || self.end_if_nothing_is_owed()
            || self.advance_flow().await
            || self.renew_long_entity()
            || self.advance_requests().await
            || self.end_probation()
            || self.update_suspension()
    }

    /// True if there is no more reason to own the execution.
    fn is_done(&self) -> bool {
        match self.state().status {
            // A request may wait for the last commit before it is refused.
            status if status.is_terminal() => {
                status == Status::Continued || self.log.is_flushed() || !self.has_request()
            }
            _ if self.is_draining() => self.steps.is_idle(),
            Status::Pending => self.is_pending_admission(),
            // A suspended execution is kept only for the sake of its instance. A paused one is let go even so,
            // because only a sweep learns of the deployment that lifts the pause.
            Status::Suspended if self.steps.is_idle() && (self.log.is_flushed() || !self.has_request()) => {
                matches!(self.guest, Guest::Absent) || self.is_held_by_pause()
            }
            _ => false,
        }
    }

    /// True if the driver must start nothing new, and stop once its attempts with effects have ended.
    fn is_draining(&self) -> bool {
        self.is_notices_only || self.supervisor.is_draining() || self.set_aside_reason().is_some()
    }

    /// Keeps a failed read for later, so that the running attempts may finish before the execution is set aside.
    fn defer_read_fault(&mut self, error: DriverError) -> Result<(), DriverError> {
        let DriverError::ReadFailed(fault) = error else { return Err(error) };
        self.evict();
        self.read_fault = Some(fault);
        Ok(())
    }

    /// Why the execution must be set aside, once its running attempts have ended.
    fn set_aside_reason(&self) -> Option<String> {
        if let Some(fault) = &self.read_fault {
            return Some(fault.to_string());
        }
        // The notice may be a cancellation, so the flow must not go on without it.
        if self.state().status.is_terminal() { None } else { self.unreadable_notice.clone() }
    }

    fn on_signals(&mut self, flags: u8) {
        if flags & Signals::MAIL != 0 {
            self.inbox.is_stale = true;
            self.tickets.are_stale = true;
        }
        if flags & Signals::REQUEST != 0 {
            self.requests.is_line_empty = false;
        }
        if flags & Signals::DEPLOYED != 0 {
            self.apply_deployment();
        }
        if flags & Signals::EVICT != 0 {
            self.evict();
        }
    }

    /// Switches to the node's current deployment, with its limits and its pauses.
    fn apply_deployment(&mut self) {
        self.catalog = self.context.deployments.current();
        self.log.deployment = self.catalog.version;
        self.limits = self.catalog.limits_of(&self.state().start);
        self.is_paused = self.catalog.must_wait(self.state());
        self.has_start_queue = self.catalog.start_queue(&self.state().flow, &self.state().start).is_some();
        self.steps.requeue_all();
        if self.is_paused || self.awaits_admission() {
            self.evict();
        }
    }

    fn tell_node(&self, wake_up: WakeUp) {
        self.supervisor.clone().handle(wake_up);
    }
}
