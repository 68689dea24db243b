//! Indexes over the live frames, so that no decision has to look at them all.
//!
//! Each frame's [`Entry`] is a function of the state and the mail in hand. After an event the
//! entry is worked out again, and whatever differs is applied to the indexes and to the store.

use std::collections::{BTreeSet, HashMap};

use loom_journal::{
    FrameNo, Json, Millis, Phase, Work,
    payload::{Reason, Wait},
};
use loom_store::{Asks, Change, MailNo, PostKind};

use super::Driver;
use crate::execution::{By, Notice, question};

/// What makes an outcome available. Within one millisecond, the earlier variant comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    /// The event with this sequence settled the frame.
    Journal(u64),
    /// An answer or a message.
    Mail(MailNo),
    /// A deadline.
    Clock,
}

/// An outcome that has happened or will, in the order that `next` hands them over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Due {
    pub(super) at: Millis,
    pub(super) source: Source,
    pub(super) frame: FrameNo,
}

pub(super) struct Answer {
    pub(super) no: MailNo,
    pub(super) at: Millis,
    pub(super) payload: Json,
    pub(super) by: By,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Entry {
    due: Option<Due>,
    reason: Option<Reason>,
    asks: Option<Asks>,
    retry_at: Option<Millis>,
    /// An attached child that has not been told to stop.
    is_supervised: bool,
}

#[derive(Default)]
pub(super) struct Agenda {
    entries: HashMap<FrameNo, Entry>,
    due: BTreeSet<Due>,
    reasons: BTreeSet<(Reason, FrameNo)>,
    pub(super) retries: BTreeSet<(Millis, FrameNo)>,
    /// Still in the mailbox: an answer is consumed only as it is handed over.
    pub(super) answers: HashMap<FrameNo, Answer>,
}

fn replace<T: Ord>(set: &mut BTreeSet<T>, old: Option<T>, new: Option<T>) {
    if old != new {
        old.map(|old| set.remove(&old));
        set.extend(new);
    }
}

impl Driver {
    /// The outcome that `wait` will get, as things stand. Its time may be still to come.
    pub(super) fn first_due(&self, wait: Wait) -> Option<Due> {
        match wait {
            Wait::Any => self.agenda.due.first().copied(),
            Wait::Frame(no) => self.due(no),
        }
    }

    /// What most needs attention among the frames that hold the execution up.
    pub(super) fn first_reason(&self) -> Option<(Reason, FrameNo)> {
        let first = self.agenda.reasons.first().copied();
        match (first, self.awaiting) {
            (Some((Reason::InDoubt | Reason::Exhausted, _)), _) | (_, None | Some(Wait::Any)) => first,
            (_, Some(Wait::Frame(no))) => {
                self.agenda.entries.get(&no).and_then(|entry| entry.reason).map(|it| (it, no)).or(first)
            }
        }
    }

    fn due(&self, no: FrameNo) -> Option<Due> {
        let (state, frame) = (self.state(), &self.state()[no]);
        if !state.listens(no) {
            return None;
        }
        if let Some(settled) = &frame.settled {
            return Some(Due { at: settled.at, source: Source::Journal(settled.sequence.0), frame: no });
        }
        let (at, source) = match (&frame.work, self.agenda.answers.get(&no)) {
            (Work::Gate(_), Some(answer)) => (answer.at, Source::Mail(answer.no)),
            (Work::Gate(gate), None) => (gate.deadline?, Source::Clock),
            (Work::Receive, _) => self.inbox.peek(&frame.target).map(|it| (it.at, Source::Mail(it.no)))?,
            // A native sleep cannot fail, so a cancellation ends it early instead.
            (Work::Timer(timer), _) if timer.native => {
                let cut = state.pending_cancel().filter(|cancel| no < cancel.frames);
                let at = cut.map_or(timer.deadline, |cancel| cancel.request.at.min(timer.deadline));
                return Some(Due { at, source: Source::Clock, frame: no });
            }
            (Work::Timer(timer), _) => (timer.deadline, Source::Clock),
            _ => return None,
        };
        let is_after_cancel = state.pending_cancel().is_some_and(|cancel| at > cancel.request.at);
        (!is_after_cancel).then_some(Due { at, source, frame: no })
    }

    fn entry(&self, no: FrameNo) -> Entry {
        let (state, frame) = (self.state(), &self.state()[no]);
        // Several waits on one topic take its messages in turn.
        let is_behind = frame.work == Work::Receive && self.inbox.first_waiter(&frame.target) != Some(no);
        let mut entry =
            Entry { due: self.due(no).filter(|_| frame.settled.is_some() || !is_behind), ..Entry::default() };
        if frame.settled.is_some() || state.status.is_terminal() {
            return entry;
        }
        let wanted = state.wants(no);
        match &frame.work {
            Work::Step(step) => match step.phase {
                Phase::InDoubt(_) => {
                    (entry.reason, entry.asks) = (Some(Reason::InDoubt), Some(Asks::Verdict))
                }
                Phase::Exhausted(_) if wanted => {
                    (entry.reason, entry.asks) = (Some(Reason::Exhausted), Some(Asks::Verdict))
                }
                Phase::Backoff(time) if wanted && state.blocked.is_none() => {
                    (entry.reason, entry.retry_at) = (Some(Reason::Backoff), Some(time));
                }
                _ => {}
            },
            Work::Gate(_) if wanted => (entry.reason, entry.asks) = (Some(Reason::Gate), Some(Asks::Answer)),
            Work::Receive if wanted => entry.reason = Some(Reason::Message),
            Work::Timer(_) if entry.due.is_some() => entry.reason = Some(Reason::Timer),
            Work::Child(child) if wanted || !child.detached => {
                (entry.reason, entry.is_supervised) = (Some(Reason::Child), wanted && !child.detached);
            }
            _ => {}
        }
        entry
    }

    pub(super) fn review_all(&mut self) {
        let frames: BTreeSet<_> = self.state().live().chain(self.agenda.entries.keys().copied()).collect();
        frames.into_iter().for_each(|no| self.review(no));
    }

    /// Brings everything that follows from the frame `no` up to date.
    pub(super) fn review(&mut self, no: FrameNo) {
        let (state, frame) = (self.log.state(), &self.log.state()[no]);
        let is_unanswered = state.listens(no) && frame.settled.is_none();
        let mut next_in_line = None;
        match frame.work {
            Work::Step(_) => self.steps.reconsider(no),
            Work::Receive => next_in_line = self.inbox.set_waiting(&frame.target, no, is_unanswered),
            Work::Gate(_) if !is_unanswered => {
                if let Some(answer) = self.agenda.answers.remove(&no) {
                    self.log.change(Change::Consume(answer.no));
                }
            }
            _ => {}
        }
        self.index(no);
        if let Some(no) = next_in_line {
            self.index(no);
        }
    }

    pub(super) fn index(&mut self, no: FrameNo) {
        let (new, agenda) = (self.entry(no), &mut self.agenda);
        let old =
            if new == Entry::default() { agenda.entries.remove(&no) } else { agenda.entries.insert(no, new) };
        let old = old.unwrap_or_default();
        replace(&mut agenda.due, old.due, new.due);
        replace(&mut agenda.reasons, old.reason.map(|it| (it, no)), new.reason.map(|it| (it, no)));
        replace(&mut agenda.retries, old.retry_at.map(|it| (it, no)), new.retry_at.map(|it| (it, no)));
        if old.asks != new.asks {
            self.log.change(
                new.asks.map_or(Change::Close(no), |kind| Change::Ask(question(self.state(), no, kind))),
            );
        }
        if old.is_supervised && !new.is_supervised {
            self.cancel_child(no, false);
        }
    }

    /// Tells the frame's child to stop, if it has one that is attached and has not ended.
    pub(super) fn cancel_child(&mut self, no: FrameNo, force: bool) {
        let state = self.state();
        if let (Work::Child(child), true) = (&state[no].work, state[no].is_owed()) {
            let notice = Notice::Cancel {
                reason: format!("its parent {} no longer waits for it", state.id),
                force,
                by: None,
            };
            self.log.change(Change::Post(notice.post(
                child.execution_id.clone(),
                state.updated_at,
                PostKind::Notice,
            )));
        }
    }
}
