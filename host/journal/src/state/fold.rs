//! The fold: how each event changes the state.
//!
//! An event's metadata says which of three groups the event is in. An event with no frame concerns the whole
//! execution. An event with a frame and a request hash issues that frame. Any other event updates a frame
//! that was issued earlier.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    AdmissionState, CancelState, Interaction, State,
    frame::{Frame, Settled, Work},
    status::Status,
    step::{Phase, Step},
};
use crate::{
    event::{
        Body, DamagedEvent, Event, FrameKind,
        payload::{CancelRequest, ChildEnd, Ending, Verdict},
    },
    values::{
        ExecutionId, Failure, FrameNo, Json, Millis, Outcome, SET_ATTRIBUTES, SURFACE_PATCH, Sequence, Usage,
        code, excerpt,
    },
};

/// Why an event cannot be applied to the state. The text follows "event N is damaged: ".
pub(super) type FoldError = &'static str;

impl State {
    /// Creates the state from a log's first event. The caller gives `id` and `flow`, because the caller knows
    /// which log it read.
    pub fn new(id: ExecutionId, flow: Arc<str>, first: &Event) -> Result<Self, DamagedEvent> {
        let start = match &first.body {
            Body::Started(start) if first.sequence == Sequence(0) => start,
            _ => {
                let reason = "the log does not begin with EXECUTION_STARTED".into();
                return Err(DamagedEvent { sequence: first.sequence, reason });
            }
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
            interactions: Vec::new(),
            open: BTreeSet::new(),
            frames_to_settle: BTreeSet::new(),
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
            admission: match start.needs_admission {
                Some(true) => AdmissionState::Awaited,
                _ => AdmissionState::NotAsked,
            },
            attributes: start.attributes.clone().unwrap_or_default(),
            handlers: BTreeMap::new(),
            requests: BTreeMap::new(),
            entity_state: None,
            revived_at: None,
        })
    }

    /// Applies the log's next event.
    pub fn apply(&mut self, event: &Event) -> Result<(), DamagedEvent> {
        self.apply_event(event)
            .map_err(|reason| DamagedEvent { sequence: event.sequence, reason: reason.into() })
    }

    /// Records that the flow has received the outcome of the frame `no`.
    ///
    /// [`apply`](Self::apply) does this for an event that has
    /// [`Meta::handed_over`](crate::Meta::handed_over). A writer calls it directly when it sets that flag on
    /// an event that it has applied but not yet stored.
    pub fn hand_over(&mut self, no: FrameNo) -> Result<(), FoldError> {
        let now = self.updated_at;
        self.update_frame(no, |frame| {
            if !frame.is_open() || frame.settled.is_none() {
                return Err("it hands over a frame that is closed or has no outcome");
            }
            frame.handed_over_at = Some(now);
            Ok(())
        })?;
        self.interactions.push(Interaction::HandOver(no));
        Ok(())
    }

    fn apply_event(&mut self, event: &Event) -> Result<(), FoldError> {
        if event.sequence != self.sequence.next() {
            return Err("the event before it is missing");
        }
        if event.timestamp < self.updated_at {
            return Err("its timestamp is earlier than the previous event's");
        }
        // An import or an erasure may follow the end of the execution, and does not make the execution run.
        match &event.body {
            Body::Imported(import) => {
                self.advance_to(event);
                self.apply_import(import);
                return Ok(());
            }
            Body::Shredded(_) => {
                self.advance_to(event);
                self.apply_erasure();
                return Ok(());
            }
            _ => {}
        }
        if self.status.is_terminal() && !matches!(event.body, Body::Retried(_)) {
            return Err("it comes after the end of the execution");
        }
        // Cleanup cannot run during a pause, so the grace period is extended by the length of the pause.
        if let Some(cancel) = &mut self.cancel
            && self.suspension.as_ref().is_some_and(|suspension| suspension.paused)
        {
            cancel.request.grace_until += event.timestamp - self.updated_at;
        }
        self.advance_to(event);
        self.is_sensitive |= !event.meta.sensitive.is_empty();
        self.usage += event.meta.usage.unwrap_or_default();
        self.status = Status::Running;
        self.suspension = None;
        if let Body::Domain(event_type, patch) = &event.body
            && **event_type == *SURFACE_PATCH
        {
            self.surfaces.apply(patch.text());
        }
        if let Body::Domain(event_type, changes) = &event.body
            && **event_type == *SET_ATTRIBUTES
            && let Ok(changed) = self.attributes.with(changes)
        {
            self.attributes = changed;
        }

        let Some(no) = event.meta.frame else {
            return self.apply_to_execution(&event.body);
        };
        if event.meta.hash.is_some() {
            self.issue_frame(no, event)?;
        } else {
            if event.meta.took_effect {
                self.update_step(no, |step| step.took_effect = true)?;
            }
            self.apply_to_frame(no, event)?;
        }
        if event.meta.handed_over {
            self.hand_over(no)?;
        }
        Ok(())
    }

    fn advance_to(&mut self, event: &Event) {
        self.sequence = event.sequence;
        self.updated_at = event.timestamp;
    }

    /// An execution whose values are erased can never run again, so it is cancelled unless it has ended.
    fn apply_erasure(&mut self) {
        if !self.status.is_terminal() {
            self.status = Status::Cancelled;
            self.suspension = None;
            self.blocked = None;
        }
    }

    /// Applies an event that names no frame.
    fn apply_to_execution(&mut self, body: &Body) -> Result<(), FoldError> {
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
            Body::Queued(_) => self.admission = AdmissionState::AwaitedAgain,
            Body::Admitted(admission) => {
                self.admission = AdmissionState::Granted;
                self.start.deadline = admission.deadline;
                if let Some(place) = admission.place {
                    self.start.places.get_or_insert_default().push(place);
                }
            }
            Body::Retried(revival) => {
                if let Some(module) = &revival.code_fingerprint {
                    self.module = module.clone();
                }
                self.start.deadline = revival.deadline;
                self.revive();
            }
            Body::Migrated(migration) => {
                self.module = migration.code_fingerprint.clone();
                self.blocked = None;
            }
            Body::Forked(fork) => self.apply_fork(fork)?,
            Body::CancelRequested(request) => {
                let frames = self.next_frame();
                self.cancel = Some(CancelState { request: request.clone(), frames, delivered: false });
            }
            Body::CancelDelivered(_) => self.deliver_cancel()?,
            Body::Returned(ending) => self.ending = Some(ending.clone()),
            Body::Completed(end) => self.end(Status::Completed, Some(Ending::Completed(end.output.clone()))),
            Body::Failed(end) => self.end(Status::Failed, Some(Ending::Failed(end.error.clone()))),
            Body::Cancelled(end) => {
                let now = self.updated_at;
                let request = CancelRequest { reason: end.reason.clone(), at: now, grace_until: now };
                self.cancel = Some(CancelState { request, frames: self.next_frame(), delivered: true });
                self.end(Status::Cancelled, end.returned.clone());
            }
            Body::Continued(_) => self.end(Status::Continued, None),
            _ => return Err("an event of this type must name a frame"),
        }
        Ok(())
    }

    fn end(&mut self, status: Status, ending: Option<Ending>) {
        self.status = status;
        self.ending = ending;
        self.blocked = None;
    }

    /// Fails every open frame that has no outcome and can fail.
    fn deliver_cancel(&mut self) -> Result<(), FoldError> {
        let cancel = self.cancel.as_mut().ok_or("it delivers a cancellation that was never requested")?;
        cancel.delivered = true;
        let failure = Failure::permanent(code::CANCELLED, &cancel.request.reason);
        for no in self.open.clone() {
            if self[no].settled.is_none() && self[no].is_fallible() {
                self.settle(no, Err(failure.clone()), self.updated_at)?;
            }
        }
        Ok(())
    }

    /// Applies an event that records a new call.
    fn issue_frame(&mut self, no: FrameNo, event: &Event) -> Result<(), FoldError> {
        if no != self.next_frame() {
            return Err("it issues a frame out of order");
        }
        self.frames.push(new_frame(event)?);
        self.interactions.push(Interaction::Issue(no));
        self.index_frame(no);
        // These calls take effect immediately.
        match &event.body {
            Body::DecisionRecorded(decision) => self.settle(no, Ok(decision.choice.clone()), event.timestamp),
            Body::CallRefused(call) | Body::EffectDenied(call) => {
                let error = call.error.clone().ok_or("it refuses a call but has no `error`")?;
                self.settle(no, Err(error), event.timestamp)
            }
            Body::HandlerRegistered(handler) => {
                self.handlers.insert(handler.name.clone(), handler.schema.clone());
                Ok(())
            }
            Body::HandlerReturned(end) => {
                self.end_handler(end)?;
                let outcome = if end.replaced { end.outcome() } else { Ok(Json::null()) };
                self.settle(no, outcome, event.timestamp)
            }
            Body::HandleAbandoned(abandon) => self.update_frame(abandon.handle, |frame| {
                frame.abandoned = true;
                Ok(())
            }),
            _ => Ok(()),
        }
    }

    /// Applies an event that concerns a frame which was issued earlier.
    fn apply_to_frame(&mut self, no: FrameNo, event: &Event) -> Result<(), FoldError> {
        let now = self.updated_at;
        match &event.body {
            Body::StepAttempted(attempt) => self.update_step(no, |step| step.begin_attempt(attempt, now)),
            Body::StepWithdrawn(_) => self.update_step(no, Step::withdraw_attempt),
            Body::StepInterrupted(_) => self.update_step(no, |step| step.reset(Phase::Queued)),
            Body::StepParked(last) => {
                self.update_step(no, |step| step.phase = Phase::Exhausted(Box::new(last.error.clone())))
            }
            Body::StepRetrying(backoff) => self.update_step(no, |step| step.back_off(backoff)),
            Body::EffectInDoubt(doubt) => {
                self.update_step(no, |step| step.phase = Phase::InDoubt(Box::new(doubt.error.clone())))
            }
            Body::EffectResolved(Verdict::Retry {}) => {
                self.update_step(no, |step| step.reset(Phase::RetryOrdered))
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
            Body::HandlerStarted(start) => self.start_handler(no, start, &event.meta.sensitive),
            // The host has replied in place of an entity whose instance trapped.
            Body::HandlerReturned(end) => self.end_handler(end),
            Body::TimerFired(_) => self.settle(no, Ok(Json::null()), now),
            // The child was cancelled because this execution is being cancelled. The frame stays unsettled
            // and fails with the other open frames, so that the flow is told of the cancellation only once.
            Body::ChildCancelled(_) if self.pending_cancel().is_some() => self.update_frame(no, |frame| {
                frame.work = Work::None;
                Ok(())
            }),
            Body::ChildDone(end) | Body::ChildFailed(end) | Body::ChildCancelled(end) => {
                self.settle(no, child_outcome(end)?, end.at)
            }
            // The first two only add information about an attempt. The last only carries `handed_over`.
            Body::Domain(..) | Body::EgressDenied(_) | Body::OutcomeDelivered(_) => Ok(()),
            _ => Err("an event of this type cannot update an earlier frame"),
        }
    }

    /// Gives the frame `no` its outcome. That is progress, so it also clears the count of crashes.
    pub(super) fn settle(&mut self, no: FrameNo, outcome: Outcome, at: Millis) -> Result<(), FoldError> {
        let sequence = self.sequence;
        self.crashes = 0;
        self.update_frame(no, |frame| {
            if frame.settled.is_some() {
                return Err("it settles a frame that already has an outcome");
            }
            if let Work::Step(step) = &mut frame.work {
                step.phase = Phase::Done;
                if outcome.is_ok() {
                    step.input = None;
                }
            }
            frame.settled = Some(Settled { outcome, at, sequence });
            Ok(())
        })
    }

    fn update_step(&mut self, no: FrameNo, update: impl FnOnce(&mut Step)) -> Result<(), FoldError> {
        self.update_frame(no, |frame| match &mut frame.work {
            Work::Step(step) if frame.settled.is_none() => {
                update(step);
                Ok(())
            }
            _ => Err("its frame is not a step, or already has an outcome"),
        })
    }

    fn update_frame(
        &mut self,
        no: FrameNo,
        update: impl FnOnce(&mut Frame) -> Result<(), FoldError>,
    ) -> Result<(), FoldError> {
        let frame = self.frames.get_mut(no.0 as usize).ok_or("it names a frame that was never issued")?;
        update(frame)?;
        self.index_frame(no);
        Ok(())
    }

    /// Brings the state's two sets of frames up to date after a change to the frame `no`.
    pub(super) fn index_frame(&mut self, no: FrameNo) {
        let frame = &self.frames[no.0 as usize];
        set_membership(&mut self.open, no, frame.is_open());
        set_membership(&mut self.frames_to_settle, no, frame.must_settle());
    }
}

fn set_membership(set: &mut BTreeSet<FrameNo>, no: FrameNo, is_member: bool) {
    if is_member {
        set.insert(no);
    } else {
        set.remove(&no);
    }
}

/// Builds the frame that `event` issues.
fn new_frame(event: &Event) -> Result<Frame, FoldError> {
    let id = event.meta.id.as_ref().ok_or("it issues a frame that has no id")?;
    let hash = event.meta.hash.ok_or("it issues a frame that has no hash")?;
    let frame = |kind, target, excerpt, work| Frame {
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
    };
    let without_target = |kind, work| frame(kind, Arc::default(), String::new(), work);
    Ok(match &event.body {
        Body::StepStarted(task) => {
            let work = Work::Step(Step::new(task, event.timestamp));
            frame(FrameKind::Step, task.tool.clone(), excerpt(task.input.text()), work)
        }
        Body::GateOpened(gate) => {
            let view = gate.view.as_ref().map_or("", Json::text);
            frame(FrameKind::Gate, gate.on.clone(), excerpt(view), Work::Gate(Box::new(gate.clone())))
        }
        Body::TimerSet(timer) => without_target(FrameKind::Timer, Work::Timer(timer.clone())),
        Body::MessageAwaited(wait) => {
            frame(FrameKind::Receive, wait.topic.clone(), String::new(), Work::Receive)
        }
        Body::ChildStarted(child) => {
            let work = Work::Child(Box::new(child.clone()));
            frame(FrameKind::Child, child.flow.clone(), child.excerpt.clone(), work)
        }
        Body::DecisionRecorded(_) => without_target(FrameKind::Decision, Work::None),
        Body::HandlerRegistered(handler) => {
            frame(FrameKind::Handler, handler.name.clone(), String::new(), Work::None)
        }
        Body::HandlerAwaited(_) => without_target(FrameKind::Request, Work::Accept),
        Body::HandlerReturned(end) => {
            let output = end.output.as_ref().map_or("", Json::text);
            frame(FrameKind::Reply, Arc::default(), excerpt(output), Work::None)
        }
        Body::PatchRecorded(_) => without_target(FrameKind::Patch, Work::None),
        Body::HandleAbandoned(abandon) => without_target(FrameKind::Abandon, Work::Abandon(abandon.handle)),
        Body::Domain(event_type, payload) => {
            frame(FrameKind::Emit, event_type.clone(), excerpt(payload.text()), Work::None)
        }
        Body::CallRefused(call) | Body::EffectDenied(call) | Body::CallHeld(call) => {
            frame(call.kind, call.target.clone(), call.excerpt.clone(), Work::None)
        }
        _ => return Err("an event of this type cannot issue a frame"),
    })
}

fn child_outcome(end: &ChildEnd) -> Result<Outcome, FoldError> {
    match (&end.error, &end.output) {
        (Some(error), _) => Ok(Err(error.clone())),
        (None, Some(output)) => Ok(Ok(output.clone())),
        (None, None) => Err("it ends a child but has neither `output` nor `error`"),
    }
}
