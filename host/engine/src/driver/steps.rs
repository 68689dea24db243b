//! Steps: finding room for an attempt, running it, and judging how it ended.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::{Arc, atomic::Ordering::SeqCst},
    task::{Context, Poll},
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use loom_journal::{
    Body, Failure, FailureKind, FrameNo, Phase, Sequence, Step, code,
    payload::{Attempt, Backoff, Empty, Error, Output, Retry},
};
use tokio::task::{AbortHandle, JoinSet};

use super::{
    Driver,
    attempt::{Denial, Finished, Ticket, admit},
    lifecycle::BLOCKED,
    log::Urgency,
};
use crate::{
    clock::after,
    guest::{Report, ToolCall},
};

type Admission = (Arc<str>, Result<Ticket, Denial>);

/// News of a step.
pub(super) enum Progress {
    Admitted(Admission),
    Finished(Finished),
}

/// A step's attempt passes through `queues`, `prepared` and `running`, in that order.
#[derive(Default)]
pub(super) struct Steps {
    /// Those whose frames have changed since they were last looked at.
    changed: BTreeSet<FrameNo>,
    /// Those waiting for room, by tool. Each queue asks for one slot at a time, so a wide fan-out
    /// does not push other executions to the back of the line.
    queues: HashMap<Arc<str>, BTreeSet<FrameNo>>,
    admissions: FuturesUnordered<BoxFuture<'static, Admission>>,
    /// Journaled at this sequence, and waiting for that to reach the disk.
    prepared: VecDeque<(Sequence, FrameNo, Ticket)>,
    /// Those prepared or running, and how to stop the ones without effects.
    busy: BTreeMap<FrameNo, Option<AbortHandle>>,
    running: JoinSet<Finished>,
}

impl Steps {
    pub(super) fn reconsider(&mut self, no: FrameNo) {
        self.changed.insert(no);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.busy.is_empty() && self.admissions.is_empty()
    }

    pub(super) fn stop_all_without_effects(&mut self) {
        self.queues.clear();
        self.admissions.clear();
        self.busy.retain(|_, task| task.as_ref().map(AbortHandle::abort).is_none());
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Progress> {
        while let Poll::Ready(Some(ended)) = self.running.poll_join_next(cx) {
            match ended {
                // One that was stopped may have finished first.
                Ok(finished) if self.busy.remove(&finished.frame).is_some() => {
                    return Poll::Ready(Progress::Finished(finished));
                }
                Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                _ => {}
            }
        }
        match self.admissions.poll_next_unpin(cx) {
            Poll::Ready(Some(admission)) => Poll::Ready(Progress::Admitted(admission)),
            _ => Poll::Pending,
        }
    }
}

/// What an unsettled step with no attempt under way calls for.
#[derive(PartialEq)]
enum Need {
    Nothing,
    Attempt,
    /// To be put in doubt, for this reason.
    Doubt(&'static str),
}

const CUT_OFF: &str = "the host stopped during the attempt";

/// The wait after the `tried`th failure in a row, less up to half of it as `jitter` decides.
fn backoff(retry: &Retry, tried: u32, jitter: u64) -> u64 {
    let grown = retry.backoff_ms as f64 * retry.backoff_multiplier.powf(f64::from(tried) - 1.0);
    let full = (grown as u64).min(retry.max_backoff_ms);
    full - jitter % (full / 2 + 1)
}

impl Driver {
    fn step(&self, no: FrameNo) -> &Step {
        self.state()[no].step().expect("only steps are tracked here")
    }

    fn need(&self, no: FrameNo) -> Need {
        let (step, wanted) = (self.step(no), self.state().wants(no));
        match &step.phase {
            _ if self.steps.busy.contains_key(&no) || self.state().blocked.is_some() => Need::Nothing,
            Phase::Done | Phase::InDoubt(_) => Need::Nothing,
            Phase::Ordered => Need::Attempt,
            // Taken up again even if it is no longer wanted: that is how it settles.
            Phase::Running(attempt) if attempt.effects && attempt.idempotent => Need::Attempt,
            Phase::Running(attempt) if attempt.effects => Need::Doubt(CUT_OFF),
            _ if !wanted && step.doubtful => Need::Doubt("its retries were stopped after an unknown result"),
            Phase::Backoff(time) if *time > self.log.now() => Need::Nothing,
            _ if wanted => Need::Attempt,
            _ => Need::Nothing,
        }
    }

    /// Looks at one step that has changed or whose retry is due.
    pub(super) fn tend_steps(&mut self) -> bool {
        if let Some(&(time, no)) = self.agenda.retries.first()
            && time <= self.log.now()
        {
            self.agenda.retries.pop_first();
            self.steps.reconsider(no);
        }
        let Some(no) = self.steps.changed.pop_first() else { return false };
        if !self.state().wants(no)
            && let Some(Some(task)) = self.steps.busy.get(&no)
        {
            task.abort();
            self.steps.busy.remove(&no);
        }
        match self.need(no) {
            Need::Nothing => {}
            Need::Doubt(reason) => {
                self.doubt(no, Failure::new(FailureKind::Unknown, code::INTERRUPTED, reason))
            }
            Need::Attempt => {
                let tool = self.state()[no].target.clone();
                if !self.steps.queues.contains_key(&tool) {
                    self.steps.admissions.push(self.admission(&tool));
                }
                self.steps.queues.entry(tool).or_default().insert(no);
            }
        }
        true
    }

    fn admission(&self, tool: &Arc<str>) -> BoxFuture<'static, Admission> {
        let (host, tool, state) = (self.host.clone(), tool.clone(), self.state());
        let (start, module) = (state.start.clone(), state.module.clone());
        Box::pin(async move { (tool.clone(), admit(&host, &start, &module, &tool).await) })
    }

    /// A ticket for a new step, if it can have one without waiting.
    pub(super) fn admit_at_once(&self, tool: &Arc<str>) -> Result<Option<Ticket>, Failure> {
        if self.steps.queues.contains_key(tool) {
            return Ok(None);
        }
        let state = self.state();
        match admit(&self.host, &state.start, &state.module, tool).now_or_never() {
            Some(Ok(ticket)) => Ok(Some(ticket)),
            Some(Err(Denial::Forbidden(failure))) => Err(failure),
            Some(Err(Denial::NoModule(_))) | None => Ok(None),
        }
    }

    pub(super) fn progressed(&mut self, progress: Progress) {
        match progress {
            Progress::Finished(finished) => self.judge(finished),
            Progress::Admitted((tool, admission)) => {
                let mut queue = self.steps.queues.remove(&tool).unwrap_or_default();
                let next =
                    std::iter::from_fn(|| queue.pop_first()).find(|no| self.need(*no) == Need::Attempt);
                if !queue.is_empty() {
                    self.steps.admissions.push(self.admission(&tool));
                    self.steps.queues.insert(tool, queue);
                }
                if let Some(no) = next {
                    self.begin(no, admission);
                }
            }
        }
    }

    fn begin(&mut self, no: FrameNo, admission: Result<Ticket, Denial>) {
        let step = self.step(no);
        let was_cut_off = step.is_having_effects();
        let is_uncertain = was_cut_off || step.doubtful;
        let unknown = |message: &str| Failure::new(FailureKind::Unknown, code::INTERRUPTED, message);
        match admission {
            Err(Denial::NoModule(message)) => self.block(BLOCKED, message, None),
            Err(Denial::Forbidden(failure)) if is_uncertain => self.doubt(no, failure),
            Err(Denial::Forbidden(error)) => {
                self.record(no, Body::StepFailed(Error { error }), Urgency::Whenever)
            }
            Ok(ticket) if is_uncertain && !ticket.attempt(0).idempotent => {
                self.doubt(
                    no,
                    unknown("an attempt's result is unknown, and the tool is no longer idempotent"),
                );
            }
            Ok(ticket) if was_cut_off && step.attempts - step.forgiven >= ticket.retry(step).max_attempts => {
                self.doubt(no, unknown(CUT_OFF));
            }
            Ok(ticket) => {
                // Nobody saw a pure attempt that a crash cut off, so it does not count.
                let is_rerun = matches!(step.phase, Phase::Running(_)) && !was_cut_off;
                let attempt = ticket.attempt(step.attempts + u32::from(!is_rerun));
                self.record(no, Body::StepAttempted(attempt), ticket.urgency());
                self.prepare(no, ticket);
            }
        }
    }

    /// Takes charge of the attempt that the last event announced.
    pub(super) fn prepare(&mut self, no: FrameNo, ticket: Ticket) {
        if self.step(no).is_having_effects() {
            self.steps.busy.insert(no, None);
            self.steps.prepared.push_back((self.state().sequence, no, ticket));
        } else {
            let task = self.launch(no, ticket);
            self.steps.busy.insert(no, Some(task));
        }
    }

    /// Launches one attempt with effects whose announcement is on disk.
    pub(super) fn launch_attempts(&mut self) -> bool {
        let durable = self.log.durable();
        let Some((_, no, ticket)) = self.steps.prepared.pop_front_if(|(sequence, ..)| *sequence <= durable)
        else {
            return false;
        };
        // The commit's receipt has told of any cancellation that was acknowledged before it.
        let step = self.step(no);
        if self.state().pending_cancel().is_some() && !step.doubtful && step.forgiven == 0 {
            self.withdraw(no);
        } else {
            self.launch(no, ticket);
        }
        true
    }

    fn withdraw(&mut self, no: FrameNo) {
        self.steps.busy.remove(&no);
        self.record(no, Body::StepWithdrawn(Empty {}), Urgency::Soon);
    }

    fn launch(&mut self, no: FrameNo, ticket: Ticket) -> AbortHandle {
        let (state, step) = (self.state(), self.step(no));
        let id = &state[no].id;
        let call = ToolCall {
            execution: state.id.clone(),
            step: id.clone(),
            number: step.attempts,
            idempotency_key: state.start.seed.derive(&state.id.0, id),
            export: ticket.tool.export.clone(),
            spec: ticket.tool.spec.clone(),
            limits: self.host.catalog().limits,
            input: step.input.clone().expect("kept until the step succeeds"),
            touched: false.into(),
            emitted: Default::default(),
        };
        let (retry, timeout_ms) = (ticket.retry(step), step.timeout_ms);
        self.steps.running.spawn(ticket.run(self.host.clone(), no, Arc::new(call), retry, timeout_ms))
    }

    fn judge(&mut self, Finished { frame: no, call, retry, report }: Finished) {
        let step = self.step(no);
        let Phase::Running(Attempt { effects, idempotent, .. }) = step.phase else {
            unreachable!("it was running")
        };
        let urgency = if effects { Urgency::Soon } else { Urgency::Whenever };
        let is_tools_word = !matches!(report, Report::BrokeOff(_));
        let body = match report {
            Report::Output(output) => Body::StepCompleted(Output { output }),
            Report::Unusable(error) => Body::StepFailed(Error { error }),
            Report::Failed(mut failure) | Report::BrokeOff(mut failure) => {
                if !is_tools_word && effects && call.touched.load(SeqCst) {
                    failure.kind = FailureKind::Unknown;
                }
                let tried = step.attempts - step.forgiven;
                let may_retry = tried < retry.max_attempts && self.state().listens(no);
                match failure.kind {
                    FailureKind::Transient | FailureKind::Unknown
                        if may_retry && (idempotent || failure.kind == FailureKind::Transient) =>
                    {
                        let jitter =
                            call.idempotency_key.derive("jitter", &step.attempts.to_string()).0 as u64;
                        let wait = backoff(&retry, tried, jitter).max(failure.retry_after_ms.unwrap_or(0));
                        let retry_at = after(self.log.now(), wait);
                        return self.record(no, Body::StepRetrying(Backoff { failure, retry_at }), urgency);
                    }
                    // The tool has answered for this key, and so for the earlier attempts too.
                    FailureKind::Permanent if is_tools_word => Body::StepFailed(Error { error: failure }),
                    kind if kind == FailureKind::Unknown || step.doubtful => return self.doubt(no, failure),
                    _ => Body::StepFailed(Error { error: failure }),
                }
            }
        };
        for (event_type, payload) in std::mem::take(&mut call.emitted.lock().0) {
            self.record(no, Body::Domain(event_type, payload), urgency);
        }
        self.record(no, body, urgency);
    }

    fn doubt(&mut self, no: FrameNo, error: Failure) {
        self.record(no, Body::EffectInDoubt(Error { error }), Urgency::Soon);
    }

    /// Stops every attempt at once, and journals which of them may have taken effect.
    pub(super) fn kill_attempts(&mut self) {
        for (_, no, _) in std::mem::take(&mut self.steps).prepared {
            self.withdraw(no);
        }
        for no in self.state().owed.clone() {
            if self.state()[no].step().is_some_and(|step| step.doubtful || step.is_having_effects()) {
                let message = "the execution was stopped by force before the result was known";
                self.doubt(no, Failure::new(FailureKind::Unknown, code::CANCELLED, message));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_grows_to_its_cap_and_jitters_by_half() {
        let retry = Retry { max_attempts: 9, backoff_ms: 100, backoff_multiplier: 3.0, max_backoff_ms: 1000 };
        assert_eq!(
            [1, 2, 3, 4, u32::MAX].map(|tried| backoff(&retry, tried, 0)),
            [100, 300, 900, 1000, 1000]
        );
        let waits: BTreeSet<_> = (0..999).map(|jitter| backoff(&retry, 1, jitter)).collect();
        assert!(waits.into_iter().eq(50..=100));
    }
}
