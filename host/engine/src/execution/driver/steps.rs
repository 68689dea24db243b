//! Deciding what each step needs next, from the state and from the attempts that this driver has.

use loom_journal::{
    Body, Digest, Failure, FailureKind, FrameNo, Meta, Phase, Step, code,
    payload::{Empty, Error},
};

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
    /// Cut off the step's attempt for a cancellation. The attempt has effects, but its tool is `interruptible`.
    Interrupt,
    /// Put the step in doubt, for this reason.
    PutInDoubt(&'static str),
}

/// The failure that puts a step in doubt when its attempt has left no report.
pub(super) fn unknown_result(message: &str) -> Failure {
    Failure::new(FailureKind::Unknown, code::INTERRUPTED, message)
}

impl Driver {
    pub(super) fn step(&self, no: FrameNo) -> &Step {
        self.state()[no].step().expect("the frame is a step")
    }

    /// The key that every attempt at the step `no` has, and no other step has.
    pub(super) fn idempotency_key(&self, no: FrameNo) -> Digest {
        let state = self.state();
        state.start.seed.derive(&state.id.0, &state[no].id)
    }

    /// True if this flow or `tool` is paused.
    pub(super) fn is_tool_paused(&self, tool: &str) -> bool {
        self.is_paused || self.catalog.pauses.tools.contains(tool)
    }

    /// Acts on one step that has changed or whose retry is due. Returns false if there is no such step.
    pub(super) fn advance_next_step(&mut self) -> bool {
        if self.index.next_retry_at().is_some_and(|time| time <= self.log.now())
            && let Some(no) = self.index.pop_next_retry()
        {
            self.steps.mark_changed(no);
        }
        let Some(no) = self.steps.pop_changed() else { return false };
        let action = self.next_action(no);
        let tool = self.state()[no].target.clone();
        self.steps.unmark_paused(no);
        if action != StepAction::Enqueue {
            self.steps.leave_queue(&tool, no);
        }
        match action {
            StepAction::Nothing => {}
            StepAction::Enqueue => self.enqueue_step(no, tool),
            StepAction::WaitForUnpause => self.steps.mark_paused(no),
            StepAction::StopPureAttempt => {
                self.steps.stop(no);
                self.steps.mark_changed(no);
            }
            StepAction::Interrupt => {
                let usage = self.steps.stop(no).map(|launched| launched.usage(self.log.now()));
                let meta = Meta { usage, ..self.frame_meta(no) };
                self.record_metered(no, meta, Body::StepInterrupted(Empty {}), Urgency::Soon);
            }
            StepAction::PutInDoubt(reason) => self.put_in_doubt(no, unknown_result(reason)),
        }
        true
    }

    fn next_action(&self, no: FrameNo) -> StepAction {
        let state = self.state();
        let step = self.step(no);
        let active = self.steps.active_attempt(no);
        let is_wanted = state.wants_work(no);
        let is_cancelling = state.pending_cancel().is_some();
        let another_attempt = if self.is_tool_paused(&state[no].target) {
            StepAction::WaitForUnpause
        } else {
            StepAction::Enqueue
        };
        match &step.phase {
            // Launching the attempt marks the step as changed again.
            _ if matches!(active, Some(ActiveAttempt::Prepared)) => StepAction::Nothing,
            Phase::Running(attempt) if attempt.effects && attempt.interruptible && is_cancelling => {
                StepAction::Interrupt
            }
            Phase::Running(attempt) if active.is_some() && !attempt.effects && !is_wanted => {
                StepAction::StopPureAttempt
            }
            _ if active.is_some() || state.blocked.is_some() => StepAction::Nothing,
            Phase::Done | Phase::InDoubt(_) | Phase::Exhausted(_) => StepAction::Nothing,
            Phase::RetryOrdered => another_attempt,
            // The log has an attempt with effects running, but this driver has none. So the host stopped during it.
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
    pub(super) fn refuse_attempt(&mut self, no: FrameNo, error: Failure, to_event: fn(Error) -> Body) {
        if self.step(no).is_uncertain() {
            self.put_in_doubt(no, error);
        } else {
            self.record(no, to_event(Error { error }), Urgency::Deferred);
        }
    }

    pub(super) fn put_in_doubt(&mut self, no: FrameNo, error: Failure) {
        self.record(no, Body::EffectInDoubt(Error { error }), Urgency::Soon);
    }
}
