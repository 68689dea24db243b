//! The fold: how each event changes the state.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    Body, Cancel, Damaged, Event, ExecutionId, Failure, FailureKind, Frame, FrameNo, Json, Kind, Millis,
    Outcome, Phase, Sequence, Settled, State, Status, Step, Turn, Usage, Work, code, excerpt,
    payload::{Attempt, CancelRequest, ChildEnd, Ending, Task, Verdict},
};

/// Why an event does not fit the state before it.
pub(crate) type Misfit = &'static str;

impl State {
    /// The state after sequence 0. Identity comes from the caller, who knows which log it read.
    pub fn new(id: ExecutionId, flow: Arc<str>, first: &Event) -> Result<Self, Damaged> {
        let (Body::Started(start), Sequence(0)) = (&first.body, first.sequence) else {
            let reason = "the log does not begin with EXECUTION_STARTED".into();
            return Err(Damaged { sequence: first.sequence, reason });
        };
        Ok(Self {
            id,
            flow,
            start: (**start).clone(),
            module: start.code_fingerprint.clone(),
            status: Status::Pending,
            sequence: first.sequence,
            started_at: first.timestamp,
            updated_at: first.timestamp,
            frames: Vec::new(),
            turns: Vec::new(),
            open: BTreeSet::new(),
            owed: BTreeSet::new(),
            suspension: None,
            blocked: None,
            cancel: None,
            ending: None,
            crashes: 0,
            usage: Usage::default(),
            surfaces: start.surfaces.clone().unwrap_or_default(),
            origins: Vec::new(),
            is_imported: false,
            is_sensitive: !first.meta.sensitive.is_empty(),
        })
    }

    /// Folds in the next event.
    pub fn apply(&mut self, event: &Event) -> Result<(), Damaged> {
        self.fit(event).map_err(|reason| Damaged { sequence: event.sequence, reason: reason.into() })
    }

    /// Folds in [`Meta::handed_over`](crate::Meta::handed_over), for a writer that sets the flag
    /// on an event which it has applied but not yet stored.
    pub fn hand_over(&mut self, no: FrameNo) -> Result<(), Misfit> {
        let at = self.updated_at;
        self.change(no, |frame| {
            if !frame.is_open() || frame.settled.is_none() {
                return Err("it hands over a frame that is closed or has no outcome");
            }
            frame.handed_over_at = Some(at);
            Ok(())
        })?;
        self.turns.push(Turn::HandOver(no));
        Ok(())
    }

    fn fit(&mut self, event: &Event) -> Result<(), Misfit> {
        if event.sequence != self.sequence.next() {
            return Err("the event before it is missing");
        }
        if event.timestamp < self.updated_at {
            return Err("its time goes backwards");
        }
        if let Body::Imported(_) | Body::Shredded(_) = &event.body {
            (self.sequence, self.updated_at) = (event.sequence, event.timestamp);
            match &event.body {
                Body::Imported(import) => self.import(import),
                _ if self.status.is_terminal() => {}
                // It can never run again.
                _ => (self.status, self.suspension, self.blocked) = (Status::Cancelled, None, None),
            }
            return Ok(());
        }
        if self.status.is_terminal() && !matches!(event.body, Body::Retried(_)) {
            return Err("it follows the end of the execution");
        }
        // Cleanup cannot run during a pause, so its time does not run out.
        if let Some(cancel) = &mut self.cancel
            && self.suspension.as_ref().is_some_and(|suspension| suspension.paused)
        {
            cancel.request.grace_until += event.timestamp - self.updated_at;
        }
        self.is_sensitive |= !event.meta.sensitive.is_empty();
        self.usage += event.meta.usage.unwrap_or_default();
        self.sequence = event.sequence;
        self.updated_at = event.timestamp;
        self.status = Status::Running;
        self.suspension = None;
        if let Body::Domain(event_type, patch) = &event.body
            && **event_type == *crate::SURFACE_PATCH
        {
            self.surfaces.apply(patch.text());
        }
        let Some(no) = event.meta.frame else {
            return self.fit_lifecycle(&event.body);
        };
        if event.meta.hash.is_some() {
            self.issue(no, event)?;
        } else {
            if event.meta.took_effect {
                self.change_step(no, |step| step.took_effect = true)?;
            }
            self.fit_frame(no, &event.body)?;
        }
        if event.meta.handed_over { self.hand_over(no) } else { Ok(()) }
    }

    fn fit_lifecycle(&mut self, body: &Body) -> Result<(), Misfit> {
        match body {
            Body::Suspended(suspension) => {
                self.status = Status::Suspended;
                self.suspension = Some(suspension.clone());
                self.crashes = 0;
            }
            Body::Blocked(blocked) => self.blocked = Some(blocked.clone()),
            Body::Recovered(recovery) => self.crashes += u32::from(recovery.counts),
            Body::ProbationBegan(_) => self.crashes += 1,
            Body::ProbationEnded(_) => self.crashes = self.crashes.saturating_sub(1),
            Body::Unpaused(_) => {}
            Body::Retried(revival) => {
                self.module = revival.code_fingerprint.clone().unwrap_or(self.module.clone());
                self.start.deadline = revival.deadline;
                self.revive();
            }
            Body::Migrated(migration) => {
                (self.module, self.blocked) = (migration.code_fingerprint.clone(), None)
            }
            Body::Forked(fork) => self.fork(fork)?,
            Body::CancelRequested(request) => {
                let frames = self.next_frame();
                self.cancel = Some(Cancel { request: request.clone(), frames, delivered: false });
            }
            Body::CancelDelivered(_) => self.deliver_cancel()?,
            Body::Returned(ending) => self.ending = Some(ending.clone()),
            Body::Completed(end) => self.end(Status::Completed, Some(Ending::Completed(end.output.clone()))),
            Body::Failed(end) => self.end(Status::Failed, Some(Ending::Failed(end.error.clone()))),
            Body::Cancelled(end) => {
                let (reason, at) = (end.reason.clone(), self.updated_at);
                let request = CancelRequest { reason, at, grace_until: at };
                self.cancel = Some(Cancel { request, frames: self.next_frame(), delivered: true });
                self.end(Status::Cancelled, end.returned.clone());
            }
            Body::Continued(_) => self.end(Status::Continued, None),
            _ => return Err("it names no frame"),
        }
        Ok(())
    }

    fn end(&mut self, status: Status, ending: Option<Ending>) {
        self.status = status;
        self.ending = ending;
        self.blocked = None;
    }

    fn deliver_cancel(&mut self) -> Result<(), Misfit> {
        let cancel = self.cancel.as_mut().ok_or("nobody asked for a cancellation")?;
        cancel.delivered = true;
        let failure = Failure::permanent(code::CANCELLED, &cancel.request.reason);
        for no in self.open.clone() {
            if self[no].settled.is_none() && self[no].is_fallible() {
                self.settle(no, Err(failure.clone()), self.updated_at)?;
            }
        }
        Ok(())
    }

    fn issue(&mut self, no: FrameNo, event: &Event) -> Result<(), Misfit> {
        let (Some(id), Some(hash), true) = (&event.meta.id, event.meta.hash, no == self.next_frame()) else {
            return Err("it issues a frame out of turn, or with no id");
        };
        let plain = |kind, work| (kind, Arc::default(), String::new(), work);
        let (kind, target, excerpt, work) = match &event.body {
            Body::StepStarted(task) => (
                Kind::Step,
                task.tool.clone(),
                excerpt(task.input.text()),
                Work::Step(Step::new(task, event.timestamp)),
            ),
            Body::GateOpened(gate) => {
                let view = gate.view.as_ref().map_or("", Json::text);
                (Kind::Gate, gate.on.clone(), excerpt(view), Work::Gate(Box::new(gate.clone())))
            }
            Body::TimerSet(timer) => plain(Kind::Timer, Work::Timer(timer.clone())),
            Body::MessageAwaited(wait) => (Kind::Receive, wait.topic.clone(), String::new(), Work::Receive),
            Body::ChildStarted(child) => {
                (Kind::Child, child.flow.clone(), child.excerpt.clone(), Work::Child(Box::new(child.clone())))
            }
            Body::DecisionRecorded(_) => plain(Kind::Decision, Work::None),
            Body::PatchRecorded(_) => plain(Kind::Patch, Work::None),
            Body::HandleAbandoned(abandon) => plain(Kind::Abandon, Work::Abandon(abandon.handle)),
            Body::Domain(event_type, payload) => {
                (Kind::Emit, event_type.clone(), excerpt(payload.text()), Work::None)
            }
            Body::CallRefused(call) | Body::EffectDenied(call) | Body::CallHeld(call) => {
                (call.kind, call.target.clone(), call.excerpt.clone(), Work::None)
            }
            _ => return Err("an event of this type issues no frame"),
        };
        self.frames.push(Frame {
            kind,
            id: id.clone(),
            hash,
            target,
            excerpt,
            issued_at: event.timestamp,
            work,
            settled: None,
            handed_over_at: None,
            abandoned: false,
            sensitive_outcome: event.meta.sensitive_outcome.clone(),
        });
        self.turns.push(Turn::Issue(no));
        self.index_frame(no);
        match &event.body {
            Body::DecisionRecorded(decision) => self.settle(no, Ok(decision.choice.clone()), event.timestamp),
            Body::CallRefused(call) | Body::EffectDenied(call) => {
                let error = call.error.clone().ok_or("the refusal gives no reason")?;
                self.settle(no, Err(error), event.timestamp)
            }
            Body::HandleAbandoned(abandon) => self.change(abandon.handle, |frame| {
                frame.abandoned = true;
                Ok(())
            }),
            _ => Ok(()),
        }
    }

    fn fit_frame(&mut self, no: FrameNo, body: &Body) -> Result<(), Misfit> {
        let now = self.updated_at;
        match body {
            Body::StepAttempted(attempt) => self.change_step(no, |step| step.begin(attempt, now)),
            Body::StepWithdrawn(_) => self.change_step(no, |step| {
                step.attempts = step.attempts.saturating_sub(1);
                step.phase = Phase::Queued;
            }),
            Body::StepInterrupted(_) => self.change_step(no, |step| step.renew(Phase::Queued)),
            Body::StepParked(last) => {
                self.change_step(no, |step| step.phase = Phase::Exhausted(Box::new(last.error.clone())))
            }
            Body::StepRetrying(backoff) => self.change_step(no, |step| {
                step.doubtful |= backoff.failure.kind == FailureKind::Unknown && step.is_having_effects();
                step.phase = Phase::Backoff(backoff.retry_at);
            }),
            Body::EffectInDoubt(doubt) => {
                self.change_step(no, |step| step.phase = Phase::InDoubt(Box::new(doubt.error.clone())))
            }
            Body::EffectResolved(Verdict::Retry {}) => {
                self.change_step(no, |step| step.renew(Phase::Ordered))
            }
            Body::EffectResolved(Verdict::Output(output)) => self.settle(no, Ok(output.clone()), now),
            Body::EffectResolved(Verdict::Error(error)) => self.settle(no, Err(error.clone()), now),
            Body::StepCompleted(done) => self.settle(no, Ok(done.output.clone()), now),
            Body::StepFailed(failed)
            | Body::QuotaExceeded(failed)
            | Body::SafetyBlocked(failed)
            | Body::GateTimedOut(failed) => self.settle(no, Err(failed.error.clone()), now),
            Body::Resumed(answer) => self.settle(no, Ok(answer.payload.clone()), now),
            Body::MessageConsumed(message) => self.settle(no, Ok(message.payload.clone()), now),
            Body::TimerFired(_) => self.settle(no, Ok(Json::null()), now),
            // The child stopped because this execution is stopping. Its frame is left to fail
            // with the other waits, so that the flow hears of the cancellation once.
            Body::ChildCancelled(_) if self.pending_cancel().is_some() => self.change(no, |frame| {
                frame.work = Work::None;
                Ok(())
            }),
            Body::ChildDone(end) | Body::ChildFailed(end) | Body::ChildCancelled(end) => {
                let ChildEnd { at, output, error } = end.clone();
                let outcome = error.map(Err).or(output.map(Ok)).ok_or("the child's end has no outcome")?;
                self.settle(no, outcome, at)
            }
            // Notes on an attempt, or a bare hand-over.
            Body::Domain(..) | Body::EgressDenied(_) | Body::OutcomeDelivered(_) => Ok(()),
            _ => Err("an event of this type cannot concern an earlier frame"),
        }
    }

    pub(crate) fn settle(&mut self, no: FrameNo, outcome: Outcome, at: Millis) -> Result<(), Misfit> {
        let sequence = self.sequence;
        self.crashes = 0;
        self.change(no, |frame| {
            if frame.settled.is_some() {
                return Err("it settles a frame a second time");
            }
            if let Work::Step(step) = &mut frame.work {
                step.phase = Phase::Done;
                step.input.take_if(|_| outcome.is_ok());
            }
            frame.settled = Some(Settled { outcome, at, sequence });
            Ok(())
        })
    }

    fn change_step(&mut self, no: FrameNo, change: impl FnOnce(&mut Step)) -> Result<(), Misfit> {
        self.change(no, |frame| match (&mut frame.work, &frame.settled) {
            (Work::Step(step), None) => {
                change(step);
                Ok(())
            }
            _ => Err("its frame is not an unsettled step"),
        })
    }

    fn change(
        &mut self,
        no: FrameNo,
        change: impl FnOnce(&mut Frame) -> Result<(), Misfit>,
    ) -> Result<(), Misfit> {
        change(self.frames.get_mut(no.0 as usize).ok_or("it names a frame that was never issued")?)?;
        self.index_frame(no);
        Ok(())
    }

    pub(crate) fn index_frame(&mut self, no: FrameNo) {
        let frame = &self.frames[no.0 as usize];
        for (set, member) in [(&mut self.open, frame.is_open()), (&mut self.owed, frame.is_owed())] {
            if member {
                set.insert(no);
            } else {
                set.remove(&no);
            }
        }
    }
}

impl Step {
    fn new(task: &Task, now: Millis) -> Box<Self> {
        let mut step = Box::new(Self {
            input: Some(task.input.clone()),
            retry: task.retry,
            timeout_ms: task.timeout_ms,
            attempts: 0,
            forgiven: 0,
            doubtful: false,
            took_effect: false,
            first_effect_at: None,
            idempotent_for_ms: None,
            phase: Phase::Queued,
        });
        if let Some(attempt) = &task.attempt {
            step.begin(attempt, now);
        }
        step
    }

    /// Whether an attempt that the world can see has begun and not ended.
    pub fn is_having_effects(&self) -> bool {
        matches!(&self.phase, Phase::Running(attempt) if attempt.effects)
    }

    /// Whether any attempt, running or over, may have taken effect without a known result.
    pub fn is_uncertain(&self) -> bool {
        self.doubtful || self.is_having_effects()
    }

    /// Whether only an operator's verdict can move it on.
    pub fn awaits_verdict(&self) -> bool {
        self.held_by().is_some()
    }

    /// Then, why.
    pub fn held_by(&self) -> Option<&Failure> {
        if let Phase::InDoubt(why) | Phase::Exhausted(why) = &self.phase { Some(why) } else { None }
    }

    fn begin(&mut self, attempt: &Attempt, now: Millis) {
        // An attempt that another follows without a word was cut off by a crash.
        self.doubtful |= self.is_having_effects();
        self.attempts = attempt.number;
        self.first_effect_at = self.first_effect_at.or(attempt.effects.then_some(now));
        self.idempotent_for_ms = self.idempotent_for_ms.into_iter().chain(attempt.idempotent_for_ms).min();
        self.phase = Phase::Running(attempt.clone());
    }

    /// Lets bygones be: earlier attempts no longer count, and raise no doubt.
    pub(crate) fn renew(&mut self, phase: Phase) {
        self.forgiven = self.attempts;
        self.doubtful = false;
        self.took_effect = false;
        self.first_effect_at = None;
        self.idempotent_for_ms = None;
        self.phase = phase;
    }
}
