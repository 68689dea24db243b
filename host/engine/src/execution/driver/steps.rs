//! Deciding what each step needs next, from the state and from the attempts that this driver has.

use loom_journal::{
    Body, Digest, Failure, FailureKind, FrameNo, Meta, Phase, Step, code,
    payload::{Dispatch, Empty, Error},
};

use loom_store::TicketFor;

use super::{Driver, log::Urgency, retry::HOST_STOPPED, step_tracker::ActiveAttempt};

/// What the driver must do for a step.
#[derive(PartialEq)]
enum StepAction {
    Nothing,
    /// Queue the step for an attempt.
    Enqueue,
    /// Queue the step once a pause is lifted.
    WaitForUnpause,
    /// Drop the step's pure attempt, which the flow no longer wants.
    StopPureAttempt,
    /// Stop waiting for an attempt that has effects. Its tool is `interruptible`, or it is an abandoned call.
    Interrupt,
    /// Tell the step's running attempt of a cancellation.
    TellAttempt {
        is_interruptible: bool,
    },
    /// Wait for the worker or the execution that makes the step's attempt.
    AwaitDispatched,
    /// Withdraw the step's task if no worker has claimed it.
    Recall {
        interrupts: bool,
    },
    /// Put the step in doubt, for this reason.
    PutInDoubt(&'static str),
}

/// The failure that puts a step in doubt when its attempt has left no report.
pub(super) fn unknown_result(message: &str) -> Failure {
    Failure::new(FailureKind::Unknown, code::INTERRUPTED, message)
}

impl Driver {
    pub(super) fn step(&self, frame_no: FrameNo) -> &Step {
        self.state()[frame_no].step().expect("the frame is a step")
    }

    /// The key that every attempt at the step `frame_no` has, and no other step has.
    ///
    /// A revival gives a step a new approval link, and so a new key. Under the old key, a mail service would refuse
    /// the new mail or drop it as a repeat.
    pub(super) fn idempotency_key(&self, frame_no: FrameNo) -> Digest {
        let state = self.state();
        let key = state.start.seed.derive(&state.id.0, &state[frame_no].id);
        match state.revived_at {
            Some(sequence) if self.carries_link(frame_no) => key.derive("revival", &sequence.to_string()),
            _ => key,
        }
    }

    /// True if this flow or `tool` is paused.
    pub(super) fn is_tool_paused(&self, tool: &str) -> bool {
        self.is_paused || self.catalog.pauses.tools.contains(tool)
    }

    /// Acts on one step that has changed or whose retry is due. Returns false if there is no such step.
    pub(super) async fn advance_next_step(&mut self) -> bool {
        if self.index.next_retry_at().is_some_and(|time| time <= self.log.now())
            && let Some(frame_no) = self.index.pop_next_retry()
        {
            self.steps.mark_changed(frame_no);
        }
        let Some(frame_no) = self.steps.pop_changed() else { return false };
        let action = self.next_action(frame_no);
        let tool = self.state()[frame_no].target.clone();
        self.steps.unmark_paused(frame_no);
        if action != StepAction::Enqueue {
            self.steps.stop_waiting(&tool, frame_no);
        }
        match action {
            StepAction::Nothing if self.steps.active_attempt(frame_no).is_some() => {}
            StepAction::Nothing => self.leave_tools_queue(frame_no),
            StepAction::Enqueue => self.enqueue_step(frame_no, tool).await,
            StepAction::WaitForUnpause => {
                self.steps.mark_paused(frame_no);
                self.pause_ticket(TicketFor::Step(frame_no));
            }
            StepAction::StopPureAttempt => {
                self.steps.stop(frame_no);
                self.steps.mark_changed(frame_no);
            }
            StepAction::Interrupt => {
                let usage = self.steps.stop(frame_no).map(|launched| launched.usage(self.log.now()));
                let meta = Meta { usage, ..self.frame_meta(frame_no) };
                self.record_metered(frame_no, meta, Body::StepInterrupted(Empty {}), Urgency::Soon);
            }
            StepAction::TellAttempt { is_interruptible } => {
                if let Some(ActiveAttempt::Launched(launched)) = self.steps.active_attempt(frame_no) {
                    launched.call.cancel(is_interruptible);
                }
            }
            StepAction::AwaitDispatched => {}
            StepAction::Recall { interrupts } => drop(self.recalls.to_send.insert(frame_no, interrupts)),
            StepAction::PutInDoubt(reason) => self.put_in_doubt(frame_no, unknown_result(reason)),
        }
        true
    }

    fn leave_tools_queue(&mut self, frame_no: FrameNo) {
        if self.tickets.stage(TicketFor::Step(frame_no)).is_some() {
            self.leave_queue(TicketFor::Step(frame_no), None);
            self.reindex_frame(frame_no);
        }
    }

    fn next_action(&self, frame_no: FrameNo) -> StepAction {
        let state = self.state();
        let step = self.step(frame_no);
        let active = self.steps.active_attempt(frame_no);
        let is_wanted = state.wants_work(frame_no);
        let is_cancelling = state.pending_cancel().is_some();
        let may_clean_up =
            || matches!(active, Some(ActiveAttempt::Launched(it)) if it.call.record().watches_cancellation);
        let another_attempt = if self.is_tool_paused(&state[frame_no].target) {
            StepAction::WaitForUnpause
        } else {
            StepAction::Enqueue
        };
        match &step.phase {
            // Launching the attempt marks the step as changed again.
            _ if matches!(active, Some(ActiveAttempt::Recorded)) => StepAction::Nothing,
            Phase::Running(attempt) if attempt.dispatched_to == Some(Dispatch::Worker) && !is_wanted => {
                StepAction::Recall { interrupts: is_cancelling || attempt.interruptible }
            }
            // The callee's log has the outcome, so a flow that has given up on the reply need not outlive it.
            Phase::Running(attempt)
                if attempt.dispatched_to == Some(Dispatch::Call) && !state[frame_no].is_open() =>
            {
                StepAction::Interrupt
            }
            Phase::Running(attempt) if attempt.dispatched_to.is_some() => StepAction::AwaitDispatched,
            Phase::Running(attempt)
                if attempt.effects
                    && is_cancelling
                    && active.is_some()
                    && (!attempt.interruptible || may_clean_up()) =>
            {
                StepAction::TellAttempt { is_interruptible: attempt.interruptible }
            }
            Phase::Running(attempt) if attempt.effects && attempt.interruptible && is_cancelling => {
                StepAction::Interrupt
            }
            Phase::Running(attempt) if active.is_some() && !attempt.effects && !is_wanted => {
                StepAction::StopPureAttempt
            }
            _ if active.is_some() || state.blocked.is_some() || self.awaits_admission() => {
                StepAction::Nothing
            }
            Phase::Done | Phase::InDoubt(_) | Phase::Exhausted(_) => StepAction::Nothing,
            Phase::RetryOrdered => another_attempt,
            // The log says that an attempt is running, but this driver did not start it. So a crash cut it off.
            // An idempotent attempt is repeated even if the flow no longer wants it, because that settles the step.
            Phase::Running(attempt) if attempt.effects && attempt.idempotent => another_attempt,
            Phase::Running(attempt) if attempt.effects => StepAction::PutInDoubt(HOST_STOPPED),
            _ if !is_wanted && step.has_unknown_result => {
                StepAction::PutInDoubt("the step's retries were stopped after an unknown result")
            }
            Phase::Backoff(retry_at) if *retry_at > self.log.now() => StepAction::Nothing,
            _ if is_wanted => another_attempt,
            _ => StepAction::Nothing,
        }
    }

    /// Ends a step that may not have another attempt. `to_event` makes the event that fails the step. If an earlier
    /// attempt may have taken effect, the step is put in doubt instead.
    pub(super) fn refuse_attempt(&mut self, frame_no: FrameNo, error: Failure, to_event: fn(Error) -> Body) {
        if self.step(frame_no).is_uncertain() {
            self.put_in_doubt(frame_no, error);
        } else {
            self.record(frame_no, to_event(Error { error }), Urgency::Deferred);
        }
    }

    pub(super) fn put_in_doubt(&mut self, frame_no: FrameNo, error: Failure) {
        self.record(frame_no, Body::EffectInDoubt(Error { error }), Urgency::Soon);
    }
}
