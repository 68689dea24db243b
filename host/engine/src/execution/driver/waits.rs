//! Reading mail, and handing outcomes to a waiting guest.

use loom_journal::{
    Body, Failure, FrameNo, Json, Status, Work, code,
    payload::{self, Empty, Error, Wait},
};
use loom_manifest::Span;
use loom_store::{Change, Message};

use super::{
    Driver,
    agenda::{Answer, Due, Source},
    log::Urgency,
    transitions::BLOCKED,
};
use crate::{execution::Notice, storage::open_text};

impl Driver {
    pub(super) async fn read_mail(&mut self) -> bool {
        if !std::mem::take(&mut self.inbox.is_stale) {
            return false;
        }
        self.inbox.read_at = self.log.now();
        let (storage, id, inbox) = (&self.context.storage, &self.log.state().id, &mut self.inbox);
        let mail = storage.retry_store(|| storage.store().mail(id, inbox.notices_read, inbox.latest)).await;
        let mail = match mail {
            Ok(mail) => mail,
            Err(fault) => {
                self.unread = Some(fault);
                return true;
            }
        };
        (inbox.latest, inbox.notices_read) = (mail.latest, mail.latest);
        mail.topics.iter().for_each(|topic| inbox.refresh(topic));
        self.notices.extend(mail.notices);
        true
    }

    /// Acts on the oldest notice. One that no longer applies is dropped, and one that cannot be read is kept.
    pub(super) async fn take_notice(&mut self) -> bool {
        // What follows a rollover is the successor's to read.
        if self.state().status == Status::Continued {
            return false;
        }
        let Some(mail) = self.notices.pop_front() else { return false };
        let state = self.log.state();
        let unsettled = |execution, no| {
            let frame = state.frame(no).filter(|frame| frame.settled.is_none());
            frame.filter(|_| state.id == execution && !state.status.is_terminal()).map(|frame| &frame.work)
        };
        match self.open_notice(mail.body) {
            Ok(Notice::Answer { execution, frame, payload, by }) => {
                if let Some(Work::Gate(_)) = unsettled(execution, frame) {
                    self.agenda.answers.insert(frame, Answer { no: mail.no, at: mail.at, payload, by });
                    self.review(frame);
                    return true;
                }
            }
            Ok(Notice::Verdict { execution, frame, verdict, by }) => {
                if let Some(Work::Step(step)) = unsettled(execution, frame)
                    && step.awaits_verdict()
                {
                    self.record_reply(frame, Body::EffectResolved(verdict), by);
                }
            }
            Ok(Notice::ChildEnded { execution, frame, status, end }) => {
                if let Some(Work::Child(_)) = unsettled(execution, frame) {
                    let body = match status {
                        Status::Completed => Body::ChildDone(end),
                        Status::Cancelled => Body::ChildCancelled(end),
                        _ => Body::ChildFailed(end),
                    };
                    self.record(frame, body, Urgency::Soon);
                }
            }
            Ok(Notice::Cancel { reason, force, by }) => self.cancel(reason, mail.at, force, by),
            Ok(Notice::Retry { module, by }) => self.retry(module, by),
            Ok(Notice::Migrate { module, by }) => self.migrate(module, by).await,
            Err(why) => {
                let why = format!("number {} of its mail is a notice that {why}", mail.no.0);
                self.unreadable_notice.get_or_insert(why);
                return true;
            }
        }
        self.log.change(Change::Consume(mail.no));
        true
    }

    /// An error finishes the sentence "a notice that …". It quotes nothing, as the notice may hold a subject's data.
    fn open_notice(&self, body: String) -> Result<Notice, &'static str> {
        let text = open_text(self.log.key(), body).ok_or("has a broken seal")?;
        serde_json::from_str(&text).map_err(|_| "is damaged, or of a kind that only a later loom knows")
    }

    /// Takes one step towards answering the guest's wait.
    pub(super) async fn serve(&mut self, wait: Wait) -> bool {
        if let Some((topic, after)) = self.inbox.next_to_read() {
            let (storage, id) = (&self.context.storage, &self.log.state().id);
            let page = storage.retry_store(|| storage.store().messages(id, &topic, after)).await;
            let open = |it: Message| Some(Message { payload: open_text(self.log.key(), it.payload)?, ..it });
            match page.map(|page| page.into_iter().map(open).collect()) {
                Ok(Some(page)) => self.inbox.fill(&topic, page),
                Ok(None) => {
                    self.block(BLOCKED, format!("the seal of a message on `{topic}` is broken"), None)
                }
                Err(fault) => {
                    self.block(BLOCKED, format!("a message on `{topic}` cannot be read, as {fault}"), None)
                }
            }
            if let Some(no) = self.inbox.first_waiter(&topic) {
                self.index(no);
            }
            return true;
        }
        match self.first_due(wait).filter(|due| due.at <= self.log.now()) {
            // Mail that another process posted before the deadline comes first.
            Some(Due { at, source: Source::Clock, .. }) if self.inbox.read_at < at => {
                self.inbox.is_stale = true
            }
            Some(due) => self.hand_over(due.frame),
            None if self.can_deliver_cancel(wait) => self.record_lifecycle(Body::CancelDelivered(Empty {})),
            None => return false,
        }
        true
    }

    fn can_deliver_cancel(&self, wait: Wait) -> bool {
        let state = self.state();
        let is_fallible = if let Wait::Frame(no) = wait { state[no].is_fallible() } else { true };
        state.pending_cancel().is_some() && state.owed.is_empty() && is_fallible
    }

    /// Settles the frame if it is a wait that has only now won, and hands its outcome over.
    fn hand_over(&mut self, no: FrameNo) {
        let frame = &self.log.state()[no];
        let settlement = match (&frame.work, self.agenda.answers.get(&no)) {
            _ if frame.settled.is_some() => None,
            (Work::Gate(_), Some(answer)) => {
                Some(Body::Resumed(payload::Answer { payload: answer.payload.clone() }))
            }
            (Work::Gate(gate), None) => {
                let waited = Span(gate.deadline.unwrap_or_default().saturating_sub(frame.issued_at));
                let message = format!("nobody answered `{}` within {waited}", frame.id);
                Some(Body::GateTimedOut(Error { error: Failure::permanent(code::TIMEOUT, message) }))
            }
            (Work::Receive, _) => {
                let next = self.inbox.peek(&frame.target).expect("it was due");
                let Ok(payload) = Json::parse(&next.payload) else {
                    let why = format!(
                        "number {} of its mail, a message on `{}`, is damaged",
                        next.no.0, frame.target
                    );
                    return self.block(BLOCKED, why, None);
                };
                let message = self.inbox.pop(&frame.target).expect("it was due");
                self.log.change(Change::Consume(message.no));
                Some(Body::MessageConsumed(payload::Message {
                    message_id: message.id,
                    sent_at: message.at,
                    payload,
                }))
            }
            _ => Some(Body::TimerFired(Empty {})),
        };
        if let Some(body) = settlement {
            self.record_reply(no, body, self.agenda.answers.get(&no).and_then(|answer| answer.by.clone()));
        }
        self.log.hand_over(no);
        self.index(no);
        self.awaiting = None;
    }
}
