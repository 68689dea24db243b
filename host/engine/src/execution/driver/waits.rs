//! Ending a flow's wait, by handing the flow an outcome.
//!
//! A step or a child has its outcome as soon as it ends. A gate, a timer or a `receive` gets its outcome only at the
//! moment of the hand-over. So an answer or a message is consumed only if the flow receives it.

use std::sync::Arc;

use loom_journal::{
    Body, Failure, FrameNo, Json, Work, code,
    payload::{self, Empty, Error, Wait},
};
use loom_manifest::Span;
use loom_store::{Change, MailNo, Message};

use super::{Driver, frame_index::OutcomeSource, suspension::BLOCKED};
use crate::storage::open_text;

impl Driver {
    /// Does one thing towards ending the flow's wait. Returns false if the flow must go on waiting.
    pub(super) async fn advance_wait(&mut self, wait: Wait) -> bool {
        // Messages are read first, because one of them may be the earliest outcome.
        if let Some((topic, after)) = self.inbox.next_to_read() {
            self.read_messages(&topic, after).await;
            return true;
        }
        match self.next_outcome(wait).filter(|outcome| outcome.at <= self.log.now()) {
            // Mail that another process posted before the deadline comes first, so the mailbox is read again.
            Some(outcome) if outcome.source == OutcomeSource::Clock && self.inbox.read_at < outcome.at => {
                self.inbox.is_stale = true;
            }
            Some(outcome) => self.hand_over(outcome.frame),
            None if self.can_deliver_cancel(wait) => self.record_lifecycle(Body::CancelDelivered(Empty {})),
            None => return false,
        }
        true
    }

    /// Reads the next page of the messages on `topic` into the inbox, or blocks the execution if it cannot.
    async fn read_messages(&mut self, topic: &Arc<str>, after: MailNo) {
        let storage = &self.context.storage;
        let id = &self.log.state().id;
        match storage.retry_store(|| storage.store().messages(id, topic, after)).await {
            Ok(sealed) => match self.open_messages(sealed) {
                Some(page) => self.inbox.add_page(topic, page),
                None => self.block(BLOCKED, format!("the seal of a message on `{topic}` is broken"), None),
            },
            Err(fault) => {
                self.block(BLOCKED, format!("a message on `{topic}` cannot be read, as {fault}"), None)
            }
        }
        if let Some(frame_no) = self.inbox.first_waiter(topic) {
            self.reindex_frame(frame_no);
        }
    }

    /// Returns `None` if the seal of any message is broken.
    fn open_messages(&self, sealed: Vec<Message>) -> Option<Vec<Message>> {
        let open = |message: Message| {
            let payload = open_text(self.log.key(), message.payload)?;
            Some(Message { payload, ..message })
        };
        sealed.into_iter().map(open).collect()
    }

    /// A cancellation reaches the flow once `frames_to_settle` is empty, and only through a wait that can fail.
    fn can_deliver_cancel(&self, wait: Wait) -> bool {
        let state = self.state();
        let is_fallible = match wait {
            Wait::Frame(frame_no) => state[frame_no].is_fallible(),
            Wait::Any => true,
        };
        state.pending_cancel().is_some() && state.frames_to_settle.is_empty() && is_fallible
    }

    /// Hands the outcome of the frame `frame_no` to the flow. If the frame has no outcome yet, this records one first.
    pub(super) fn hand_over(&mut self, frame_no: FrameNo) {
        if self.state()[frame_no].settled.is_none() {
            let body = match self.settle_wait(frame_no) {
                Ok(body) => body,
                Err(why) => return self.block(BLOCKED, why, None),
            };
            let by = self.index.answer(frame_no).and_then(|answer| answer.by.clone());
            self.record_reply(frame_no, body, by);
        }
        self.log.record_hand_over(frame_no);
        self.reindex_frame(frame_no);
        self.awaiting = None;
    }

    /// Returns the event that settles a gate, a timer or a `receive` whose outcome is due. For a `receive`, this also
    /// consumes the message. An error says that the message is damaged, and the message then stays in the mailbox.
    fn settle_wait(&mut self, frame_no: FrameNo) -> Result<Body, String> {
        const HAS_MESSAGE: &str = "a `receive` is due only if its topic has a message";
        let frame = &self.log.state()[frame_no];
        match (&frame.work, self.index.answer(frame_no)) {
            (Work::Gate(_), Some(answer)) => {
                Ok(Body::Resumed(payload::Answer { payload: answer.payload.clone() }))
            }
            (Work::Gate(gate), None) => {
                let waited = Span(gate.deadline.unwrap_or_default().saturating_sub(frame.issued_at));
                let message = format!("nobody answered `{}` within {waited}", frame.id);
                Ok(Body::GateTimedOut(Error { error: Failure::permanent(code::TIMEOUT, message) }))
            }
            (Work::Receive, _) => {
                let topic = &frame.target;
                let next = self.inbox.peek(topic).expect(HAS_MESSAGE);
                let Ok(payload) = Json::parse(&next.payload) else {
                    return Err(format!(
                        "number {} of its mail, a message on `{topic}`, is damaged",
                        next.no.0
                    ));
                };
                let message = self.inbox.pop(topic).expect(HAS_MESSAGE);
                self.log.add_change(Change::ConsumeMail(message.no));
                Ok(Body::MessageConsumed(payload::Message {
                    message_id: message.id,
                    sent_at: message.at,
                    payload,
                }))
            }
            _ => Ok(Body::TimerFired(Empty {})),
        }
    }
}
