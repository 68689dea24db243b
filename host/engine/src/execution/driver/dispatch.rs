//! The attempts that a worker or another execution makes.
//!
//! Such an attempt is *dispatched* in the commit that records it, and its end comes as a notice. In between the
//! step needs no driver, and a crash does not cut it off.

use std::collections::BTreeMap;

use loom_journal::{
    Body, Failure, FailureKind, FrameNo, Json, Outcome, Usage, code,
    payload::{Dispatch, Empty, Error, Output},
};
use loom_manifest::ToolSpec;
use loom_store::{Change, NewTask, TicketFor};
use serde::{Deserialize, Serialize};

use super::{Driver, log::Urgency, outcomes::EndedAttempt, retry};
use crate::{
    attempt::Report,
    catalog::{Tool, head_start},
    execution::AttemptEnd,
    links::StepLink,
    notify::SpanId,
    storage::seal_text,
};

/// What a task's row holds for its worker.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TaskBody {
    pub(crate) step: std::sync::Arc<str>,
    pub(crate) input: Json,
    pub(crate) idempotency_key: String,
    pub(crate) traceparent: String,
    /// The approval link is added to the input as the task is claimed, so that the store never holds its token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) link: Option<StepLink>,
}

/// The steps whose tasks the flow no longer wants. The value is true if the worker is to be interrupted.
#[derive(Default)]
pub(super) struct Recalls {
    pub(super) to_send: BTreeMap<FrameNo, bool>,
}

impl Driver {
    /// Offers the attempt that the last event has recorded to the workers of `tool`.
    pub(super) fn offer_task(&mut self, frame_no: FrameNo, tool: &Tool, link: Option<StepLink>) {
        let worker = tool.spec.kind.worker().expect("the tool has workers");
        let state = self.state();
        let frame = &state[frame_no];
        let step = self.step(frame_no);
        let body = TaskBody {
            step: frame.id.clone(),
            input: step.input.clone().expect("a step keeps its input until it succeeds"),
            idempotency_key: self.idempotency_key(frame_no).to_string(),
            traceparent: SpanId::of(state, &frame.id).to_string(),
            link,
        };
        let ticket = self.tickets.get(TicketFor::Step(frame_no)).filter(|_| tool.spec.policy.rate.is_some());
        let task = NewTask {
            frame: frame_no,
            attempt: step.attempts,
            queue: worker.queue.as_str().into(),
            tool: frame.target.clone(),
            at: state.updated_at,
            turn: state.updated_at.saturating_add_signed(-head_start(&state.start)),
            heartbeat: worker.heartbeat.0,
            timeout: step.timeout_ms.into_iter().chain(tool.spec.policy.timeout.map(|span| span.0)).min(),
            may_be_recalled: state.wants_work(frame_no),
            rate_queue: ticket.map(|ticket| ticket.queue),
            body: seal_text(self.log.key(), serde_json::to_string(&body).expect("a task serialises")),
        };
        self.log.add_change(Change::OfferTask(task));
    }

    /// Recalls one task, once the event that made it unwanted is on disk. Returns true if it did.
    pub(super) async fn send_next_recall(&mut self) -> bool {
        if self.recalls.to_send.is_empty() {
            return false;
        }
        if !self.log.is_flushed() {
            self.log.commit_soon();
            return false;
        }
        let Some((frame_no, interrupts)) = self.recalls.to_send.pop_first() else { return false };
        if self.step(frame_no).dispatched_to() == Some(Dispatch::Worker) {
            let storage = &self.context.storage;
            let id = &self.state().id;
            match storage.retry_store(|| storage.store().recall_task(id, frame_no, interrupts)).await {
                Ok(true) => self.record(frame_no, Body::StepWithdrawn(Empty {}), Urgency::Soon),
                Ok(false) => {}
                Err(fault) => self.read_fault = Some(fault),
            }
        }
        true
    }

    /// Records how the dispatched attempt at the step `frame_no` has ended.
    pub(super) fn record_dispatched_end(&mut self, frame_no: FrameNo, end: AttemptEnd) {
        let state = self.state();
        let name = &state[frame_no].target;
        // Only a damaged deployment can have lost the tool.
        let tool = self.catalog.project(&state.start).and_then(|project| project.tool(name)).cloned();
        let tool = tool.unwrap_or_else(|| Tool::new(ToolSpec::without_entry(name), None));
        let checked = self.check_dispatched_outcome(&tool, &end.outcome);
        if self.step(frame_no).dispatched_to() == Some(Dispatch::Call) {
            let body = match checked.and(end.outcome) {
                Ok(output) => Body::StepCompleted(Output { output }),
                Err(error) if error.code == code::BLOCKED => Body::SafetyBlocked(Error { error }),
                Err(error) => Body::StepFailed(Error { error }),
            };
            return self.record(frame_no, body, Urgency::Soon);
        }
        let step = self.step(frame_no);
        let bytes = [step.input.as_ref(), end.outcome.as_ref().ok()].into_iter().flatten();
        let mut usage = end.usage;
        usage += Usage { bytes: bytes.map(|json| json.text().len() as u64).sum(), ..Usage::default() };
        // The host cannot see what a worker does, so it takes the worker's word for a failure's kind.
        let report = match (end.outcome, checked) {
            (Err(failure), _) if end.is_lost => Report::Interrupted(failure),
            (Ok(output), Ok(())) => Report::Output(output),
            (Ok(_), Err(refusal)) => Report::Unusable(Failure { kind: FailureKind::Unknown, ..refusal }),
            (Err(failure), Ok(())) => Report::Failed(failure.relayed()),
            (Err(Failure { kind, retry_after_ms, .. }), Err(refusal)) => {
                Report::Failed(Failure { kind, retry_after_ms, ..refusal })
            }
        };
        let may_have_acted = match &report {
            Report::Failed(failure) => failure.kind == FailureKind::Unknown,
            _ => false,
        };
        let policy = retry::policy(step, &tool.spec);
        let on_exhausted = tool.spec.policy.on_exhausted;
        let ended = EndedAttempt { report, policy, on_exhausted, usage, may_have_acted, events: Vec::new() };
        self.record_end(frame_no, ended);
    }

    fn check_dispatched_outcome(&self, tool: &Tool, outcome: &Outcome) -> Result<(), Failure> {
        let too_large = |why| Failure::permanent(code::LIMIT, why);
        match outcome {
            Ok(output) => {
                self.limits.check_value("the step's output", output).map_err(too_large)?;
                tool.check_output(output)
            }
            Err(failure) => {
                self.limits.check_failure("the step's failure", failure).map_err(too_large)?;
                tool.check_deny_patterns("the step's failure", failure)
            }
        }
    }
}
