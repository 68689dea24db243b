//! Recording how an attempt ended: what it emitted, what it used, and the event that [`retry::decide`] chooses.

use loom_journal::{Body, FailureKind, FrameNo, Meta, payload::EgressDenial};
use loom_store::{AttemptHealth, Change, TicketFor};

use super::{
    Driver,
    log::Urgency,
    retry::{self, RetryInputs},
    step_tracker::{FinishedAttempt, LaunchedAttempt},
};
use crate::attempt::{Report, ToolCall};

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

        self.leave_queue(TicketFor::Step(frame_no), Some(health_of(&report)));
        let step = self.step(frame_no);
        let inputs = RetryInputs {
            step,
            policy,
            on_exhausted: call.spec.policy.on_exhausted,
            is_awaited: self.state().is_awaited(frame_no),
            idempotency_key: call.idempotency_key,
        };
        let body = retry::decide(&inputs, report, || self.log.now());

        // The idempotency key protects an earlier attempt only for as long as the server remembers the key.
        // A later `loom retry` could come after that, and would then repeat the effect.
        let key_may_expire = step.has_unknown_result && step.idempotent_for_ms.is_some();
        let may_have_acted = record.evidence.may_have_changed_something() || key_may_expire;
        let took_effect = may_have_acted && !matches!(body, Body::StepCompleted(_));
        let urgency = if step.is_running_with_effects() { Urgency::Soon } else { Urgency::Deferred };
        for denial in record.denials {
            self.record(frame_no, Body::EgressDenied(denial), urgency);
        }
        if matches!(body, Body::StepCompleted(_) | Body::StepFailed(_)) {
            for (event_type, payload) in record.events {
                self.record(frame_no, Body::Domain(event_type, payload), urgency);
            }
        }
        self.record_metered(
            frame_no,
            Meta { usage: Some(usage), took_effect, ..self.frame_meta(frame_no) },
            body,
            urgency,
        );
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
