//! Steps on their way to an attempt: what each calls for, its wait for room, and its launch.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use loom_journal::{
    Body, ExecutionId, Failure, FailureKind, Fingerprint, FrameNo, Json, Meta, Millis, Phase, Sequence, Step,
    code,
    payload::{Empty, Error, Retry, Start},
};
use tokio::task::{AbortHandle, JoinSet};

use super::{
    Driver,
    log::{Lost, Urgency},
    transitions::BLOCKED,
};
use crate::{
    attempt::{CallOrigin, Report, ToolCall},
    clock::after,
    execution::DriverContext,
    notify::SpanId,
    tools::{AdmittedTool, Denial},
};

/// An attempt that has ended.
pub(super) struct Finished {
    pub(super) frame: FrameNo,
    pub(super) retry: Retry,
    pub(super) report: Report,
    pub(super) ended_at: Millis,
}

/// Finds the tool `name` for an execution that runs the module `pinned`, and waits until the tool may run.
async fn admit(
    context: &DriverContext,
    id: &ExecutionId,
    start: &Start,
    pinned: &Fingerprint,
    name: &str,
) -> Result<AdmittedTool, Denial> {
    let own = match start.entry {
        None => Some(context.modules.load(pinned).await.map_err(Denial::Unavailable)?),
        Some(_) => None,
    };
    let catalog = context.deployments.current();
    let tool = catalog.tool(start, own.as_deref(), name)?;
    context.tools.admit(&catalog, catalog.project(start), id, name, tool).await.map_err(Denial::Unavailable)
}

/// An attempt with effects cannot start before its event is on disk, so that event is committed at once.
pub(super) fn attempt_urgency(ticket: &AdmittedTool) -> Urgency {
    if ticket.tool.spec.has_effects() { Urgency::Soon } else { Urgency::Whenever }
}

/// A step's own retry policy, or else its tool's.
fn retry_policy(ticket: &AdmittedTool, step: &Step) -> Retry {
    step.retry.unwrap_or(ticket.tool.spec.policy.retry.into())
}

type Admission = (Arc<str>, Result<AdmittedTool, Denial>);

/// DriverEvent of a step.
pub(super) enum Progress {
    Admitted(Admission),
    Finished(Finished, Launched),
}

/// A running attempt.
pub(super) struct Launched {
    /// None if it finished on the spot.
    task: Option<AbortHandle>,
    pub(super) call: Arc<ToolCall>,
    pub(super) at: Millis,
}

impl Launched {
    fn abort(&self) {
        self.task.iter().for_each(AbortHandle::abort);
    }
}

/// A step's attempt passes through `queues`, `prepared` and `running`, in that order.
#[derive(Default)]
pub(super) struct Steps {
    /// Those whose frames have changed since they were last looked at.
    changed: BTreeSet<FrameNo>,
    /// Those that a pause keeps from their next attempt.
    pub(super) held: BTreeSet<FrameNo>,
    /// Those waiting for room, by tool. Each queue asks for one slot at a time, so a wide fan-out
    /// does not push other executions to the back of the line.
    queues: BTreeMap<Arc<str>, BTreeSet<FrameNo>>,
    admissions: FuturesUnordered<BoxFuture<'static, Admission>>,
    /// Journaled at this sequence, and waiting for that to reach the disk.
    prepared: VecDeque<(Sequence, FrameNo, AdmittedTool)>,
    /// Those prepared or running.
    busy: BTreeMap<FrameNo, Option<Launched>>,
    running: JoinSet<Finished>,
    /// Those that finished on the spot.
    finished: Vec<Finished>,
}

impl Steps {
    pub(super) fn reconsider(&mut self, no: FrameNo) {
        self.changed.insert(no);
    }

    /// Has every waiting step start its wait again, under a new deployment.
    pub(super) fn requeue(&mut self) {
        self.admissions.clear();
        self.changed
            .extend(std::mem::take(&mut self.queues).into_values().flatten().chain(self.held.clone()));
    }

    pub(super) fn has_attempts(&self) -> bool {
        !self.busy.is_empty()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.busy.is_empty() && self.admissions.is_empty()
    }

    /// Stops what need not finish before a shutdown.
    pub(super) fn stop_all_without_effects(&mut self) {
        self.requeue();
        self.busy.retain(|_, launched| {
            let pure = launched.as_ref().filter(|launched| !launched.call.spec.has_effects());
            pure.map(Launched::abort).is_none()
        });
    }

    /// Gives up the attempts that have been announced and not launched, as a crash would.
    pub(super) fn drop_prepared(&mut self) {
        for (_, no, _) in self.prepared.drain(..) {
            self.busy.remove(&no);
        }
    }

    fn stop(&mut self, no: FrameNo) -> Option<Launched> {
        self.finished.retain(|finished| finished.frame != no);
        self.busy.remove(&no).flatten().inspect(Launched::abort)
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Progress> {
        if let Some(finished) = self.finished.pop()
            && let Some(launched) = self.stop(finished.frame)
        {
            return Poll::Ready(Progress::Finished(finished, launched));
        }
        while let Poll::Ready(Some(ended)) = self.running.poll_join_next_with_id(cx) {
            match ended {
                Ok((task, finished)) => {
                    // One that was stopped may have finished first.
                    let current = self.busy.get(&finished.frame).and_then(Option::as_ref);
                    if current
                        .is_some_and(|launched| launched.task.as_ref().map(AbortHandle::id) == Some(task))
                        && let Some(launched) = self.stop(finished.frame)
                    {
                        return Poll::Ready(Progress::Finished(finished, launched));
                    }
                }
                Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                Err(_) => {}
            }
        }
        match self.admissions.poll_next_unpin(cx) {
            Poll::Ready(Some(admission)) => Poll::Ready(Progress::Admitted(admission)),
            _ => Poll::Pending,
        }
    }
}

/// What a step calls for.
#[derive(PartialEq)]
enum Need {
    Nothing,
    Attempt,
    /// An attempt, once a pause is lifted.
    Unpausing,
    /// To have its pure attempt dropped.
    Stopping,
    /// To have its attempt with effects cut off, as its tool allows.
    Interrupting,
    /// To be put in doubt, for this reason.
    Doubt(&'static str),
}

const CUT_OFF: &str = "the host stopped during the attempt";

fn unknown(message: &str) -> Failure {
    Failure::new(FailureKind::Unknown, code::INTERRUPTED, message)
}

impl Driver {
    pub(super) fn step(&self, no: FrameNo) -> &Step {
        self.state()[no].step().expect("only steps are tracked here")
    }

    fn need(&self, no: FrameNo) -> Need {
        let (state, step, busy) = (self.state(), self.step(no), self.steps.busy.get(&no));
        let (wanted, attempt) =
            (state.wants(no), if self.is_held(&state[no].target) { Need::Unpausing } else { Need::Attempt });
        match &step.phase {
            // Prepared, and looked at again when it is launched.
            _ if matches!(busy, Some(None)) => Need::Nothing,
            Phase::Running(it) if it.effects && it.interruptible && state.pending_cancel().is_some() => {
                Need::Interrupting
            }
            Phase::Running(it) if busy.is_some() && !it.effects && !wanted => Need::Stopping,
            _ if busy.is_some() || state.blocked.is_some() => Need::Nothing,
            Phase::Done | Phase::InDoubt(_) | Phase::Exhausted(_) => Need::Nothing,
            Phase::Ordered => attempt,
            // Taken up again even if it is no longer wanted: that is how it settles.
            Phase::Running(it) if it.effects && it.idempotent => attempt,
            Phase::Running(it) if it.effects => Need::Doubt(CUT_OFF),
            _ if !wanted && step.doubtful => Need::Doubt("its retries were stopped after an unknown result"),
            Phase::Backoff(time) if *time > self.log.now() => Need::Nothing,
            _ if wanted => attempt,
            _ => Need::Nothing,
        }
    }

    fn is_held(&self, tool: &str) -> bool {
        self.is_paused || self.catalog.pauses.tools.contains(tool)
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
        let (need, tool) = (self.need(no), self.state()[no].target.clone());
        self.steps.held.remove(&no);
        // A queue with nobody in it must not keep the execution from parking.
        if need != Need::Attempt
            && self.steps.queues.get_mut(&tool).is_some_and(|queue| queue.remove(&no) && queue.is_empty())
        {
            self.steps.requeue();
        }
        match need {
            Need::Nothing => {}
            Need::Unpausing => drop(self.steps.held.insert(no)),
            Need::Stopping => {
                self.steps.stop(no);
                self.steps.reconsider(no);
            }
            Need::Interrupting => {
                let usage = self.steps.stop(no).map(|launched| launched.usage(self.log.now()));
                let meta = Meta { usage, ..self.meta(no) };
                self.record_metered(no, meta, Body::StepInterrupted(Empty {}), Urgency::Soon);
            }
            Need::Doubt(reason) => self.doubt(no, unknown(reason)),
            Need::Attempt if let Err(failure) = self.check_before_queueing(no) => {
                self.refuse(no, failure, Body::SafetyBlocked);
            }
            Need::Attempt => {
                if !self.steps.queues.contains_key(&tool) {
                    self.steps.admissions.push(self.admission(&tool));
                }
                self.steps.queues.entry(tool).or_default().insert(no);
            }
        }
        true
    }

    /// An input that will be blocked should not wait for a throttled tool's turn, or use one up.
    fn check_before_queueing(&self, no: FrameNo) -> Result<(), Failure> {
        let tool = self.catalog.tool(&self.state().start, None, &self.state()[no].target).ok();
        let throttled = tool.filter(|tool| tool.spec.policy.is_throttled()).zip(self.step(no).input.as_ref());
        throttled.map_or(Ok(()), |(tool, input)| tool.check_input(input))
    }

    fn admission(&self, tool: &Arc<str>) -> BoxFuture<'static, Admission> {
        let (context, tool, state) = (self.context.clone(), tool.clone(), self.state());
        let (id, start, module) = (state.id.clone(), state.start.clone(), state.module.clone());
        Box::pin(async move { (tool.clone(), admit(&context, &id, &start, &module, &tool).await) })
    }

    /// A ticket for a new step, if nothing stands between it and its first attempt. Otherwise it
    /// goes the long way, through [`begin`](Self::begin).
    pub(super) fn admit_at_once(
        &self,
        name: &Arc<str>,
        input: &Json,
    ) -> Result<Option<AdmittedTool>, Failure> {
        let (state, context) = (self.state(), &self.context);
        let own = self.session().map(|session| &*session.module).filter(|_| state.start.entry.is_none());
        let tool = self.catalog.tool(&state.start, own, name)?;
        let is_plain = !context.tools.is_inline(&tool)
            && !self.steps.queues.contains_key(name)
            && !self.is_held(name)
            && !tool.spec.policy.is_throttled()
            && self.catalog.accounts(state, state.updated_at).is_empty()
            && tool.check_input(input).is_ok();
        Ok(is_plain
            .then(|| admit(context, &state.id, &state.start, &state.module, name).now_or_never()?.ok())
            .flatten())
    }

    pub(super) async fn progressed(&mut self, progress: Progress) -> Result<(), Lost> {
        match progress {
            Progress::Finished(finished, launched) => self.judge(finished, &launched),
            Progress::Admitted((tool, admission)) => {
                let mut queue = self.steps.queues.remove(&tool).unwrap_or_default();
                let first = queue.pop_first();
                if !queue.is_empty() {
                    self.steps.admissions.push(self.admission(&tool));
                    self.steps.queues.insert(tool, queue);
                }
                if let Some(no) = first {
                    return self.begin(no, admission).await;
                }
            }
        }
        Ok(())
    }

    /// Starts the next attempt at a step that has been given room, unless something forbids it.
    async fn begin(&mut self, no: FrameNo, admission: Result<AdmittedTool, Denial>) -> Result<(), Lost> {
        let ticket = match admission {
            Ok(ticket) => ticket,
            Err(Denial::Failed(failure)) => {
                self.refuse(no, failure, Body::StepFailed);
                return Ok(());
            }
            Err(Denial::Unavailable(message)) => {
                self.block(BLOCKED, message, None);
                return Ok(());
            }
        };
        let quota = if ticket.tool.spec.is_unmetered() { Ok(()) } else { self.balance().await?.check() };
        let (step, spec) = (self.step(no), &ticket.tool.spec);
        let (input, was_cut_off) =
            (step.input.clone().expect("kept until the step succeeds"), step.is_having_effects());
        let is_uncertain = step.is_uncertain();
        let window = step.idempotent_for_ms.into_iter().chain(ticket.attempt(0).idempotent_for_ms).min();
        let has_lapsed =
            step.first_effect_at.zip(window).is_some_and(|(at, span)| self.log.now() >= after(at, span));

        if let Err(failure) = ticket.tool.check_input(&input) {
            self.refuse(no, failure, Body::SafetyBlocked);
        } else if let Err(failure) = quota {
            self.refuse(no, failure, Body::QuotaExceeded);
        } else if is_uncertain && !spec.is_safe_to_repeat() {
            self.doubt(no, unknown("an attempt's result is unknown, and the tool is no longer idempotent"));
        } else if is_uncertain && has_lapsed {
            self.doubt(
                no,
                unknown("an attempt's result is unknown, and the tool's `idempotent-for` has passed"),
            );
        } else if was_cut_off && step.attempts - step.forgiven >= retry_policy(&ticket, step).max_attempts {
            self.doubt(no, unknown(CUT_OFF));
        } else if let Some(provider) = ticket.inline_provider() {
            return self.run_inline(no, provider, &ticket.tool, &input).await;
        } else {
            self.begin_probation().await?;
            let step = self.step(no);
            // Nobody saw a pure attempt that a crash cut off, so it does not count.
            let is_rerun = matches!(step.phase, Phase::Running(_)) && !was_cut_off;
            let attempt = ticket.attempt(step.attempts + u32::from(!is_rerun));
            self.record(no, Body::StepAttempted(attempt), attempt_urgency(&ticket));
            self.prepare(no, ticket);
        }
        Ok(())
    }

    /// Fails a step that may not have another attempt, unless an earlier one may have taken effect.
    fn refuse(&mut self, no: FrameNo, error: Failure, body: fn(Error) -> Body) {
        if self.step(no).is_uncertain() {
            self.doubt(no, error);
        } else {
            self.record(no, body(Error { error }), Urgency::Whenever);
        }
    }

    fn doubt(&mut self, no: FrameNo, error: Failure) {
        self.record(no, Body::EffectInDoubt(Error { error }), Urgency::Soon);
    }

    /// Takes charge of the attempt that the last event announced.
    pub(super) fn prepare(&mut self, no: FrameNo, ticket: AdmittedTool) {
        if self.step(no).is_having_effects() {
            self.steps.busy.insert(no, None);
            self.steps.prepared.push_back((self.state().sequence, no, ticket));
        } else {
            self.launch(no, ticket);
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
            self.steps.reconsider(no);
        }
        true
    }

    fn withdraw(&mut self, no: FrameNo) {
        self.steps.busy.remove(&no);
        self.record(no, Body::StepWithdrawn(Empty {}), Urgency::Soon);
    }

    pub(super) fn idempotency_key(&self, no: FrameNo) -> loom_journal::Digest {
        let state = self.state();
        state.start.seed.derive(&state.id.0, &state[no].id)
    }

    fn launch(&mut self, no: FrameNo, ticket: AdmittedTool) {
        let (state, step) = (self.state(), self.step(no));
        let origin = CallOrigin {
            execution: state.id.clone(),
            step: state[no].id.clone(),
            number: step.attempts,
            idempotency_key: self.idempotency_key(no),
            span: SpanId::of(state, &state[no].id),
            tool: state[no].target.clone(),
            limits: self.limits,
            key: self.log.writer.encoder.key().cloned(),
            lease: self.log.writer.lease.clone(),
            driver: Some(self.signals.clone()),
        };
        let call =
            ticket.call(origin, step.input.clone().expect("the input is kept until the step succeeds"));
        let retry = retry_policy(&ticket, step);
        let timeout_ms = step.timeout_ms;
        let storage = self.context.storage.clone();
        let at = storage.clock().now();
        let running_call = call.clone();
        let mut run = Box::pin(async move {
            let report = ticket.run(&running_call, timeout_ms).await;
            Finished { frame: no, retry, report, ended_at: storage.clock().now() }
        });
        // Handing a quick attempt to another thread costs more than it does, unless there are others to overlap.
        let task = match (self.state().open.len() <= 1).then(|| run.as_mut().now_or_never()).flatten() {
            Some(finished) => {
                self.steps.finished.push(finished);
                None
            }
            None => Some(self.steps.running.spawn(run)),
        };
        self.steps.busy.insert(no, Some(Launched { task, call, at }));
    }

    /// Stops every attempt at once, and journals which of them may have taken effect.
    pub(super) fn kill_attempts(&mut self) {
        for (_, no, _) in std::mem::take(&mut self.steps).prepared {
            self.withdraw(no);
        }
        for no in self.state().owed.clone() {
            if self.state()[no].step().is_some_and(Step::is_uncertain) {
                let message = "the execution was stopped by force before the result was known";
                self.doubt(no, Failure::new(FailureKind::Unknown, code::CANCELLED, message));
            }
        }
    }
}
