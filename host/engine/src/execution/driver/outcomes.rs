//! Recording how an attempt ended: what it emitted, what it used, and the event that [`retry::decide`] chooses.

use std::sync::Arc;

use loom_journal::{
    Body, FailureKind, FrameNo, Json, Meta, Phase, Usage,
    payload::{EgressDenial, Empty, Retry},
};
use loom_manifest::OnExhausted;
use loom_store::{AttemptHealth, Change, TicketFor};

use super::{
    Driver,
    log::Urgency,
    retry::{self, RetryInputs},
    step_tracker::{FinishedAttempt, LaunchedAttempt},
};
use crate::attempt::{Report, ToolCall};

/// An attempt that has ended.
pub(super) struct EndedAttempt {
    pub(super) report: Report,
    pub(super) policy: Retry,
    pub(super) on_exhausted: OnExhausted,
    pub(super) usage: Usage,
    /// True if the attempt may have changed something, even if it failed.
    pub(super) may_have_acted: bool,
    /// The domain events that it has emitted.
    pub(super) events: Vec<(Arc<str>, Json)>,
}

impl Driver {
    pub(super) fn record_outcome(&mut self, finished: FinishedAttempt, launched: &LaunchedAttempt) {
        let FinishedAttempt { frame: frame_no, retry: policy, mut report, ended_at } = finished;
        let call = &launched.call;
        count_input_and_output(call, &report);
        let usage = launched.usage(ended_at);
        let record = std::mem::take(&mut *call.record());
        if let Some(denial) = record.denials.last() {
            explain_denial(&mut report, denial);
        }

        let urgency = self.urgency_of_end(frame_no);
        for denial in record.denials {
            self.record(frame_no, Body::EgressDenied(denial), urgency);
        }
        let may_have_acted = record.evidence.may_have_changed_something();
        let on_exhausted = call.spec.policy.on_exhausted;
        let events = record.events;
        self.record_end(
            frame_no,
            EndedAttempt { report, policy, on_exhausted, usage, may_have_acted, events },
        );
    }

    fn urgency_of_end(&self, frame_no: FrameNo) -> Urgency {
        if self.step(frame_no).is_running_with_effects() { Urgency::Soon } else { Urgency::Deferred }
    }

    /// Decides what becomes of the step `frame_no`, wherever its attempt ran, and records that.
    pub(super) fn record_end(&mut self, frame_no: FrameNo, ended: EndedAttempt) {
        let EndedAttempt { report, policy, on_exhausted, usage, may_have_acted, events } = ended;
        let state = self.state();
        let is_interruptible =
            matches!(&self.step(frame_no).phase, Phase::Running(it) if it.interruptible && it.effects);
        let was_told_to_stop = match self.step(frame_no).dispatched_to() {
            Some(_) => !state.wants_work(frame_no),
            None => state.pending_cancel().is_some(),
        };
        let is_interrupted = is_interruptible && was_told_to_stop && !matches!(report, Report::Output(_));
        self.leave_queue(TicketFor::Step(frame_no), (!is_interrupted).then(|| health_of(&report)));

        let step = self.step(frame_no);
        let is_awaited = self.state().is_awaited(frame_no);
        let idempotency_key = self.idempotency_key(frame_no);
        let inputs = RetryInputs { step, policy, on_exhausted, is_awaited, idempotency_key };
        let body = if is_interrupted {
            Body::StepInterrupted(Empty {})
        } else {
            retry::decide(&inputs, report, || self.log.now())
        };
        // The idempotency key protects an earlier attempt only for as long as the server remembers the key.
        // A later `loom retry` could come after that, and would then repeat the effect.
        let key_may_expire = step.has_unknown_result && step.idempotent_for_ms.is_some();
        let took_effect = (may_have_acted || key_may_expire) && !matches!(body, Body::StepCompleted(_));
        let urgency = self.urgency_of_end(frame_no);
        if matches!(body, Body::StepCompleted(_) | Body::StepFailed(_)) {
            for (event_type, payload) in events {
                self.record(frame_no, Body::Domain(event_type, payload), urgency);
            }
        }
        let meta = Meta { usage: Some(usage), took_effect, ..self.frame_meta(frame_no) };
        self.record_metered(frame_no, meta, body, urgency);
    }

    /// Records the event that ends an attempt, and charges the usage in `meta` to every budget of the execution.
    pub(super) fn record_metered(&mut self, frame_no: FrameNo, meta: Meta, body: Body, urgency: Urgency) {
        let usage = meta.usage.unwrap_or_default();
        self.log.record(meta, body, urgency);
        for account in self.catalog.accounts(self.state(), self.state().updated_at).into_keys() {
            self.log.add_change(Change::Spend(account, usage));
        }
        self.refresh_frame(frame_no);
    }
}

/// A permanent failure, such as a declined card, shows that the service works.
fn health_of(report: &Report) -> AttemptHealth {
    match report {
        Report::Failed(error) | Report::Interrupted(error) if error.kind != FailureKind::Permanent => {
            AttemptHealth::Failed
        }
        _ => AttemptHealth::Answered,
    }
}

fn count_input_and_output(call: &ToolCall, report: &Report) {
    // The input and output of a tool with an endpoint are its HTTP bodies, which are counted already.
    if call.spec.kind.endpoint().is_none() {
        let output_bytes = if let Report::Output(output) = report { output.text().len() } else { 0 };
        call.count_bytes(call.input.text().len() + output_bytes);
    }
}

/// Adds the broker's message to a failure. The tool knows only that a request was refused, and the host knows
/// the remedy.
fn explain_denial(report: &mut Report, denial: &EgressDenial) {
    if let Report::Failed(error) | Report::Interrupted(error) = report
        && !error.message.contains(&denial.message)
    {
        error.message += &format!("\n{}", denial.message);
    }
}
