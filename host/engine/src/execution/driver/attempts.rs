//! Starting the attempt of a step that has been admitted: the last checks, the record, and the launch.
//!
//! A pure attempt is launched at once. An attempt with effects is launched only after its event is on disk, so that
//! after a crash the log shows that it may have run.

use futures_util::FutureExt;
use loom_journal::{Body, Failure, FailureKind, FrameNo, Phase, Step, code, payload::Empty};

use super::{
    Driver, DriverError,
    log::Urgency,
    retry,
    step_tracker::{FinishedAttempt, LaunchedAttempt, PreparedAttempt},
    steps::unknown_result,
};
use crate::{attempt::CallOrigin, notify::SpanId, tools::AdmittedTool};

const INPUT_IS_KEPT: &str = "a step keeps its input until it succeeds";

/// An attempt with effects cannot start before its event is on disk, so that event is committed at once.
pub(super) fn attempt_urgency(admitted: &AdmittedTool) -> Urgency {
    if admitted.tool.spec.has_effects() { Urgency::Soon } else { Urgency::Deferred }
}

impl Driver {
    /// Records and starts the next attempt at the step `no`, unless something forbids it.
    pub(super) async fn begin_attempt(
        &mut self,
        no: FrameNo,
        admitted: AdmittedTool,
    ) -> Result<(), DriverError> {
        let budget = if admitted.tool.spec.is_unmetered() { Ok(()) } else { self.balance().await?.check() };
        let step = self.step(no);
        let input = step.input.clone().expect(INPUT_IS_KEPT);
        let policy = retry::policy(step, &admitted.tool.spec);
        let doubt = retry::reason_not_to_repeat(step, &admitted.attempt(0), &policy, || self.log.now());

        if let Err(failure) = admitted.tool.check_input(&input) {
            self.refuse_attempt(no, failure, Body::SafetyBlocked);
        } else if let Err(failure) = budget {
            self.refuse_attempt(no, failure, Body::QuotaExceeded);
        } else if let Some(reason) = doubt {
            self.put_in_doubt(no, unknown_result(reason));
        } else if let Some(provider) = admitted.inline_provider() {
            self.run_inline(no, provider, &admitted.tool, &input).await?;
        } else {
            self.begin_probation().await?;
            let attempt = admitted.attempt(next_attempt_number(self.step(no)));
            self.record(no, Body::StepAttempted(attempt), attempt_urgency(&admitted));
            self.launch_or_prepare(no, admitted);
        }
        Ok(())
    }

    /// Launches the attempt that the last event has recorded. If the attempt has effects, this only prepares it.
    pub(super) fn launch_or_prepare(&mut self, no: FrameNo, admitted: AdmittedTool) {
        if self.step(no).is_running_with_effects() {
            self.steps.add_prepared(PreparedAttempt { sequence: self.state().sequence, frame: no, admitted });
        } else {
            self.launch(no, admitted);
        }
    }

    /// Launches or withdraws one prepared attempt whose event is on disk. Returns false if there is none.
    pub(super) fn launch_next_prepared(&mut self) -> bool {
        let Some(PreparedAttempt { frame: no, admitted, .. }) = self.steps.pop_durable(self.log.durable())
        else {
            return false;
        };
        // A commit's receipt reports new mail, and the driver reads mail first. So the state has every
        // cancellation that was acknowledged before this attempt's commit.
        let is_cancelling = self.state().pending_cancel().is_some();
        // An attempt runs even then if it may settle an unknown result, or if an operator has asked for more
        // attempts.
        let step = self.step(no);
        let must_run = step.has_unknown_result || step.attempts_before_reset > 0;
        if is_cancelling && !must_run {
            self.record_withdrawal(no);
        } else {
            self.launch(no, admitted);
            self.steps.mark_changed(no);
        }
        true
    }

    /// Records that a prepared attempt was never launched.
    fn record_withdrawal(&mut self, no: FrameNo) {
        self.record(no, Body::StepWithdrawn(Empty {}), Urgency::Soon);
    }

    fn launch(&mut self, no: FrameNo, admitted: AdmittedTool) {
        let step = self.step(no);
        let call = admitted.call(self.call_origin(no), step.input.clone().expect(INPUT_IS_KEPT));
        let retry = retry::policy(step, &admitted.tool.spec);
        let timeout_ms = step.timeout_ms;
        let storage = self.context.storage.clone();
        let started_at = storage.clock().now();
        let running_call = call.clone();
        let mut attempt = Box::pin(async move {
            let report = admitted.run(&running_call, timeout_ms).await;
            FinishedAttempt { frame: no, retry, report, ended_at: storage.clock().now() }
        });
        // Moving a quick attempt to another thread costs more than running it here. So the driver polls the attempt
        // once itself, unless the flow has other handles open whose work could overlap with it.
        let is_alone = self.state().open.len() <= 1;
        let task = if is_alone && let Some(finished) = attempt.as_mut().now_or_never() {
            self.steps.add_finished(finished);
            None
        } else {
            Some(self.steps.spawn(attempt))
        };
        self.steps.add_launched(no, LaunchedAttempt { task, call, started_at });
    }

    fn call_origin(&self, no: FrameNo) -> CallOrigin {
        let state = self.state();
        let frame = &state[no];
        CallOrigin {
            execution: state.id.clone(),
            step: frame.id.clone(),
            number: self.step(no).attempts,
            idempotency_key: self.idempotency_key(no),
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
        while let Some(prepared) = steps.pop_prepared() {
            self.record_withdrawal(prepared.frame);
        }
        // Dropping the tracker aborts its tasks.
        drop(steps);
        for no in self.state().frames_to_settle.clone() {
            if self.state()[no].step().is_some_and(Step::is_uncertain) {
                let message = "the execution was stopped by force before the result was known";
                self.put_in_doubt(no, Failure::new(FailureKind::Unknown, code::CANCELLED, message));
            }
        }
    }
}

fn next_attempt_number(step: &Step) -> u32 {
    match &step.phase {
        // Nobody saw a pure attempt that a crash cut off, so that attempt does not count.
        Phase::Running(attempt) if !attempt.effects => step.attempts,
        _ => step.attempts + 1,
    }
}
