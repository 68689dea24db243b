//! Starting the attempt of a step that has been admitted: the last checks, the record, and the launch.
//!
//! A pure attempt is launched at once. An attempt with effects is launched only after its event is on disk, so that
//! after a crash the log shows that it may have run. So is an attempt that has a ticket, so that its queue has
//! counted it.

use futures_util::FutureExt;
use loom_journal::{Body, Failure, FailureKind, FrameNo, Phase, Step, code, payload::Empty};
use loom_store::{TicketAction, TicketFor};

use super::{
    Driver, DriverError,
    log::Urgency,
    retry,
    step_tracker::{FinishedAttempt, LaunchedAttempt, RecordedAttempt},
    steps::unknown_result,
};
use crate::{attempt::CallOrigin, notify::SpanId, tools::AdmittedTool};

const INPUT_IS_KEPT: &str = "a step keeps its input until it succeeds";

/// An attempt with effects cannot start before its event is on disk, so the driver commits that event soon.
pub(super) fn attempt_urgency(admitted: &AdmittedTool) -> Urgency {
    if admitted.tool.spec.has_effects() { Urgency::Soon } else { Urgency::Deferred }
}

impl Driver {
    /// Records and starts the next attempt at the step `frame_no`, unless something forbids it.
    pub(super) async fn begin_attempt(
        &mut self,
        frame_no: FrameNo,
        admitted: AdmittedTool,
    ) -> Result<(), DriverError> {
        let budget = if admitted.tool.spec.is_unmetered() { Ok(()) } else { self.balance().await?.check() };
        let step = self.step(frame_no);
        let input = step.input.clone().expect(INPUT_IS_KEPT);
        let policy = retry::policy(step, &admitted.tool.spec);
        // The number of the attempt does not matter to this check.
        let doubt = retry::reason_not_to_repeat(step, &admitted.attempt(0), &policy, || self.log.now());

        if let Err(failure) = admitted.tool.check_input(&input) {
            self.refuse_attempt(frame_no, failure, Body::SafetyBlocked);
        } else if let Err(failure) = budget {
            self.refuse_attempt(frame_no, failure, Body::QuotaExceeded);
        } else if let Some(reason) = doubt {
            self.put_in_doubt(frame_no, unknown_result(reason));
        } else if let Some(provider) = admitted.inline_provider() {
            self.begin_ticket(TicketFor::Step(frame_no));
            self.run_inline(frame_no, provider, &admitted.tool, &input).await?;
        } else {
            // After a crash, this logs that the execution is about to run, in case the execution caused the crash.
            if !admitted.is_for_workers() {
                self.begin_probation().await?;
            }
            let attempt = admitted.attempt(next_attempt_number(self.step(frame_no)));
            let action = if admitted.is_for_workers() { TicketAction::Dispatch } else { TicketAction::Begin };
            self.begin_ticket_as(TicketFor::Step(frame_no), action);
            self.record(frame_no, Body::StepAttempted(attempt), attempt_urgency(&admitted));
            self.launch_or_await_commit(frame_no, admitted);
        }
        Ok(())
    }

    /// Launches the attempt that the last event has recorded. If it has effects or a ticket, it first waits
    /// for its commit.
    pub(super) fn launch_or_await_commit(&mut self, frame_no: FrameNo, admitted: AdmittedTool) {
        if admitted.is_for_workers() {
            return self.offer_task(frame_no, &admitted.tool, admitted.link.map(|it| it.link));
        }
        let has_ticket = self.tickets.stage(TicketFor::Step(frame_no)).is_some();
        if has_ticket || self.step(frame_no).is_running_with_effects() {
            self.steps.add_recorded(RecordedAttempt {
                sequence: self.state().sequence,
                frame: frame_no,
                admitted,
            });
        } else {
            self.launch(frame_no, admitted);
        }
    }

    /// Launches or withdraws one recorded attempt whose event is on disk. Returns false if there is none.
    pub(super) fn launch_next_committed(&mut self) -> bool {
        let Some(RecordedAttempt { frame: frame_no, admitted, .. }) =
            self.steps.pop_durable(self.log.durable())
        else {
            return false;
        };
        // A pure attempt has waited only for its ticket's commit, and the flow may have lost interest meanwhile.
        if !self.step(frame_no).is_running_with_effects() {
            if self.state().wants_work(frame_no) && matches!(self.step(frame_no).phase, Phase::Running(_)) {
                self.launch(frame_no, admitted);
            }
            self.steps.mark_changed(frame_no);
            return true;
        }
        // Any cancellation that was stored before this attempt's commit has been read by now.
        let is_cancelling = self.state().pending_cancel().is_some();
        // An attempt runs even then if it may settle an unknown result, or if an operator has asked for more
        // attempts.
        let step = self.step(frame_no);
        let must_run = step.has_unknown_result || step.attempts_before_reset > 0;
        if is_cancelling && !must_run {
            self.record_withdrawal(frame_no);
        } else {
            self.launch(frame_no, admitted);
            self.steps.mark_changed(frame_no);
        }
        true
    }

    /// Records that a recorded attempt was never launched.
    fn record_withdrawal(&mut self, frame_no: FrameNo) {
        self.record(frame_no, Body::StepWithdrawn(Empty {}), Urgency::Soon);
    }

    fn launch(&mut self, frame_no: FrameNo, admitted: AdmittedTool) {
        let step = self.step(frame_no);
        let call = admitted.call(self.call_origin(frame_no), step.input.clone().expect(INPUT_IS_KEPT));
        let retry = retry::policy(step, &admitted.tool.spec);
        let timeout_ms = step.timeout_ms;
        let storage = self.context.storage.clone();
        let started_at = storage.clock().now();
        let running_call = call.clone();
        let mut attempt = Box::pin(async move {
            let report = admitted.run(&running_call, timeout_ms).await;
            FinishedAttempt { frame: frame_no, retry, report, ended_at: storage.clock().now() }
        });
        // Moving a quick attempt to another thread costs more than running it here. So the driver polls the attempt
        // once itself, unless the flow has other handles open whose work could overlap with it.
        let is_alone = self.state().open.len() <= 1;
        let task = if is_alone && let Some(finished) = attempt.as_mut().now_or_never() {
            self.steps.add_finished(finished);
            None
        } else {
            // The attempt may compute for long, and no other thread could take it from a caller's thread.
            Some(self.steps.spawn(attempt, &self.context.shared_threads))
        };
        self.steps.add_launched(frame_no, LaunchedAttempt { task, call, started_at });
    }

    fn call_origin(&self, frame_no: FrameNo) -> CallOrigin {
        let state = self.state();
        let frame = &state[frame_no];
        CallOrigin {
            execution: state.id.clone(),
            step: frame.id.clone(),
            number: self.step(frame_no).attempts,
            idempotency_key: self.idempotency_key(frame_no),
            span: SpanId::of(state, &frame.id),
            tool: frame.target.clone(),
            limits: self.limits,
            key: self.log.writer.encoder.key().cloned(),
            lease: self.log.writer.lease.clone(),
            driver: Some(self.signals.clone()),
        }
    }

    /// Stops every attempt at once, and puts in doubt each step that may have taken effect.
    pub(super) fn kill_attempts(&mut self) {
        let mut steps = std::mem::take(&mut self.steps);
        while let Some(recorded) = steps.pop_recorded() {
            if self.step(recorded.frame).is_running_with_effects() {
                self.record_withdrawal(recorded.frame);
            }
        }
        // Dropping the tracker aborts its tasks.
        drop(steps);
        for frame_no in self.state().frames_to_settle.clone() {
            if self.state()[frame_no].step().is_some_and(Step::is_uncertain) {
                let message = "the execution was stopped by force before the result was known";
                self.put_in_doubt(frame_no, Failure::new(FailureKind::Unknown, code::CANCELLED, message));
            }
        }
    }
}

fn next_attempt_number(step: &Step) -> u32 {
    match &step.phase {
        // An attempt with no effects does not count if a crash cut it off.
        Phase::Running(attempt) if !attempt.effects => step.attempts,
        _ => step.attempts + 1,
    }
}
