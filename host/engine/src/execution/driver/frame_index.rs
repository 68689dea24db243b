//! Indexes over the frames that are open or must settle, so that no decision has to look at them all.
//!
//! A frame's [`FrameSummary`] is a function of the state and of the mail that the driver has read. After an event,
//! the driver works out the summary again. It applies whatever has changed to the indexes and to the store.

use std::collections::{BTreeSet, HashMap};

use loom_journal::{
    FrameNo, Json, Millis, Phase, Work,
    payload::{Attempt, Dispatch, SuspendReason, Wait},
};
use loom_store::{Change, MailNo, QuestionKind, TicketFor, TicketStage};

use super::Driver;
use crate::execution::{By, question};

/// An outcome that has happened, or that will happen at a known time. `next` hands outcomes over in the order
/// in which this type sorts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TimedOutcome {
    pub(super) at: Millis,
    pub(super) source: OutcomeSource,
    pub(super) frame: FrameNo,
}

/// Where an outcome comes from. Within one millisecond, the earlier variant is handed over first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum OutcomeSource {
    /// The event with this sequence has settled the frame.
    Event(u64),
    /// The outcome is this answer or message.
    Mail(MailNo),
    /// The outcome is that a timer fires or a gate times out.
    Clock,
}

/// A frame that the execution waits for, and why. The most urgent reason sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WaitReason {
    pub(super) reason: SuspendReason,
    pub(super) frame: FrameNo,
}

impl WaitReason {
    /// True if the frame is a step that waits for an operator.
    pub(super) fn needs_verdict(self) -> bool {
        matches!(self.reason, SuspendReason::InDoubt | SuspendReason::Exhausted)
    }
}

/// The end of a step's backoff. The earliest sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ScheduledRetry {
    at: Millis,
    frame: FrameNo,
}

/// A gate's answer that the driver has read. It stays in the mailbox until it is handed over.
pub(super) struct PendingAnswer {
    pub(super) mail: MailNo,
    /// When the answer arrived.
    pub(super) at: Millis,
    pub(super) payload: Json,
    pub(super) by: By,
}

/// All that follows from one frame.
#[derive(Clone, Copy, Default, PartialEq)]
struct FrameSummary {
    outcome: Option<TimedOutcome>,
    reason: Option<WaitReason>,
    retry: Option<ScheduledRetry>,
    /// The kind of reply that the frame accepts. While this is set, the store has an open question for the frame.
    asks: Option<QuestionKind>,
    /// True if the frame has an attached child that has not been told to stop.
    has_wanted_child: bool,
    /// True if the store may have a task or a call for the frame. A task stays between attempts, with its progress.
    is_dispatched: bool,
}

#[derive(Default)]
pub(super) struct FrameIndex {
    /// A frame whose summary is empty has no entry.
    summaries: HashMap<FrameNo, FrameSummary>,
    outcomes: BTreeSet<TimedOutcome>,
    reasons: BTreeSet<WaitReason>,
    retries: BTreeSet<ScheduledRetry>,
    answers: HashMap<FrameNo, PendingAnswer>,
}

impl FrameIndex {
    /// The reason that a suspension shows, if the flow waits for `awaiting`. A step that needs an operator comes
    /// first, then the frame that the flow waits for, and then the most urgent of the others.
    pub(super) fn most_urgent_reason(&self, awaiting: Option<Wait>) -> Option<WaitReason> {
        let first = self.reasons.first().copied();
        match awaiting {
            Some(Wait::Frame(frame_no)) if !first.is_some_and(WaitReason::needs_verdict) => {
                self.summaries.get(&frame_no).and_then(|summary| summary.reason).or(first)
            }
            _ => first,
        }
    }

    pub(super) fn next_retry_at(&self) -> Option<Millis> {
        self.retries.first().map(|retry| retry.at)
    }

    /// Removes the earliest retry, and returns its step.
    pub(super) fn pop_next_retry(&mut self) -> Option<FrameNo> {
        self.retries.pop_first().map(|retry| retry.frame)
    }

    pub(super) fn answer(&self, gate: FrameNo) -> Option<&PendingAnswer> {
        self.answers.get(&gate)
    }

    pub(super) fn add_answer(&mut self, gate: FrameNo, answer: PendingAnswer) {
        self.answers.insert(gate, answer);
    }

    /// Sets the summary of the frame `frame_no`, and returns the previous one.
    fn set_summary(&mut self, frame_no: FrameNo, new: FrameSummary) -> FrameSummary {
        let old = if new == FrameSummary::default() {
            self.summaries.remove(&frame_no)
        } else {
            self.summaries.insert(frame_no, new)
        };
        let old = old.unwrap_or_default();
        replace(&mut self.outcomes, old.outcome, new.outcome);
        replace(&mut self.reasons, old.reason, new.reason);
        replace(&mut self.retries, old.retry, new.retry);
        old
    }
}

fn replace<T: Ord>(set: &mut BTreeSet<T>, old: Option<T>, new: Option<T>) {
    if old != new {
        if let Some(old) = old {
            set.remove(&old);
        }
        set.extend(new);
    }
}

impl Driver {
    /// The outcome that `wait` gets if nothing else happens first. Its time may be in the future.
    pub(super) fn next_outcome(&self, wait: Wait) -> Option<TimedOutcome> {
        match wait {
            Wait::Any => self.index.outcomes.first().copied(),
            Wait::Frame(frame_no) => self.timed_outcome(frame_no),
        }
    }

    pub(super) fn refresh_all_frames(&mut self) {
        let frames: BTreeSet<_> =
            self.state().live_frames().chain(self.index.summaries.keys().copied()).collect();
        for frame_no in frames {
            self.refresh_frame(frame_no);
        }
    }

    /// Brings everything that follows from the frame `frame_no` up to date: the step tracker, the inbox and the indexes.
    pub(super) fn refresh_frame(&mut self, frame_no: FrameNo) {
        let state = self.log.state();
        let frame = &state[frame_no];
        let is_waiting = state.is_awaited(frame_no) && frame.settled.is_none();
        let mut first_waiter = None;
        match frame.work {
            Work::Step(_) => self.steps.mark_changed(frame_no),
            Work::Receive => first_waiter = self.inbox.set_waiting(&frame.target, frame_no, is_waiting),
            Work::Accept if is_waiting => drop(self.requests.accepting.insert(frame_no)),
            Work::Accept => drop(self.requests.accepting.remove(&frame_no)),
            Work::Gate(_) if !is_waiting => {
                if let Some(answer) = self.index.answers.remove(&frame_no) {
                    self.log.add_change(Change::ConsumeMail(answer.mail));
                }
            }
            _ => {}
        }
        self.reindex_frame(frame_no);
        // The topic's next message may have passed to another `receive`.
        if let Some(waiter) = first_waiter {
            self.reindex_frame(waiter);
        }
    }

    /// Works out the summary of the frame `frame_no` again, and acts on what has changed.
    pub(super) fn reindex_frame(&mut self, frame_no: FrameNo) {
        let new = self.summarize(frame_no);
        let old = self.index.set_summary(frame_no, new);
        if old.asks != new.asks {
            let change = match new.asks {
                Some(kind) => Change::OpenQuestion(question(self.state(), frame_no, kind)),
                None => Change::CloseQuestion(frame_no),
            };
            self.log.add_change(change);
        }
        if old.is_dispatched && !new.is_dispatched {
            self.log.add_change(Change::EndDispatch(frame_no));
        }
        if old.has_wanted_child && !new.has_wanted_child {
            self.cancel_child(frame_no, false);
        }
    }

    fn summarize(&self, frame_no: FrameNo) -> FrameSummary {
        let state = self.state();
        let frame = &state[frame_no];
        let mut summary = FrameSummary::default();
        // Several waits on one topic take its messages in order, so only the first wait can have the next message.
        let is_behind_another_receive = frame.work == Work::Receive
            && frame.settled.is_none()
            && self.inbox.first_waiter(&frame.target) != Some(frame_no);
        if !is_behind_another_receive {
            summary.outcome = self.timed_outcome(frame_no);
        }
        if frame.settled.is_some() || state.status.is_terminal() {
            return summary;
        }
        let is_wanted = state.wants_work(frame_no);
        let waits_for = |reason| Some(WaitReason { reason, frame: frame_no });
        summary.is_dispatched =
            frame.step().is_some_and(|step| step.was_dispatched) && (is_wanted || frame.must_settle());
        match &frame.work {
            Work::Step(step) => match step.phase {
                Phase::Running(Attempt { dispatched_to: Some(Dispatch::Worker), .. }) => {
                    summary.reason = waits_for(SuspendReason::Worker);
                }
                Phase::Running(Attempt { dispatched_to: Some(Dispatch::Call), .. }) => {
                    summary.reason = waits_for(SuspendReason::Call);
                }
                Phase::InDoubt(_) => {
                    summary.reason = waits_for(SuspendReason::InDoubt);
                    summary.asks = Some(QuestionKind::Verdict);
                }
                Phase::Exhausted(_) if is_wanted => {
                    summary.reason = waits_for(SuspendReason::Exhausted);
                    summary.asks = Some(QuestionKind::Verdict);
                }
                _ if self
                    .tickets
                    .stage(TicketFor::Step(frame_no))
                    .is_some_and(|stage| *stage != TicketStage::Begun) =>
                {
                    summary.reason = waits_for(SuspendReason::Queued);
                }
                Phase::Backoff(at) if is_wanted && state.blocked.is_none() => {
                    summary.reason = waits_for(SuspendReason::Backoff);
                    summary.retry = Some(ScheduledRetry { at, frame: frame_no });
                }
                _ => {}
            },
            Work::Gate(_) if is_wanted => {
                summary.reason = waits_for(SuspendReason::Gate);
                summary.asks = Some(QuestionKind::Answer);
            }
            Work::Receive if is_wanted => summary.reason = waits_for(SuspendReason::Message),
            Work::Accept if is_wanted => summary.reason = waits_for(SuspendReason::Request),
            Work::Timer(_) if summary.outcome.is_some() => summary.reason = waits_for(SuspendReason::Timer),
            Work::Child(child) if is_wanted || !child.detached => {
                summary.reason = waits_for(SuspendReason::Child);
                summary.has_wanted_child = is_wanted && !child.detached;
            }
            _ => {}
        }
        summary
    }

    /// When and how the frame `frame_no` gets its outcome. Returns `None` if that is not known yet, or if the flow will
    /// never be handed the outcome.
    fn timed_outcome(&self, frame_no: FrameNo) -> Option<TimedOutcome> {
        let state = self.state();
        if !state.is_awaited(frame_no) {
            return None;
        }
        let frame = &state[frame_no];
        let outcome_at = |at, source| TimedOutcome { at, source, frame: frame_no };
        if let Some(settled) = &frame.settled {
            return Some(outcome_at(settled.at, OutcomeSource::Event(settled.sequence.0)));
        }
        let outcome = match &frame.work {
            Work::Gate(gate) => match self.index.answer(frame_no) {
                Some(answer) => outcome_at(answer.at, OutcomeSource::Mail(answer.mail)),
                None => outcome_at(gate.deadline?, OutcomeSource::Clock),
            },
            Work::Receive => {
                let message = self.inbox.peek(&frame.target)?;
                outcome_at(message.at, OutcomeSource::Mail(message.no))
            }
            // A native sleep cannot fail. So a cancellation that comes during the sleep ends it early instead.
            Work::Timer(timer) if timer.native => {
                let at = match state.pending_cancel() {
                    Some(cancel) if frame_no < cancel.frames => timer.deadline.min(cancel.request.at),
                    _ => timer.deadline,
                };
                return Some(outcome_at(at, OutcomeSource::Clock));
            }
            Work::Timer(timer) => outcome_at(timer.deadline, OutcomeSource::Clock),
            _ => return None,
        };
        // If a cancellation came first, the wait fails with the cancellation instead.
        let is_after_cancel = state.pending_cancel().is_some_and(|cancel| outcome.at > cancel.request.at);
        if is_after_cancel { None } else { Some(outcome) }
    }
}
