//! Reading the chain's mailbox, and acting on the notices in it.
//!
//! Mail is either a [`Notice`], which is for the driver, or a message, which is for the flow. Messages wait in the
//! [`Inbox`](super::Inbox) until the flow receives them.

use loom_journal::{Body, ExecutionId, FrameNo, Status, Work};
use loom_store::{Change, REQUEST_TOPIC};

use super::{Driver, frame_index::PendingAnswer, log::Urgency};
use crate::{execution::Notice, storage::open_text};

impl Driver {
    /// Reads the mailbox if it may have new mail. Returns false if there was no need.
    pub(super) async fn read_mail(&mut self) -> bool {
        if !self.inbox.is_stale {
            return false;
        }
        self.inbox.is_stale = false;
        self.inbox.read_at = self.log.now();
        let storage = &self.context.storage;
        let id = &self.log.state().id;
        let inbox = &mut self.inbox;
        match storage.retry_store(|| storage.store().read_mailbox(id, inbox.notices_read, inbox.latest)).await
        {
            Ok(mail) => {
                inbox.latest = mail.latest;
                inbox.notices_read = mail.latest;
                for topic in &mail.topics {
                    inbox.note_new_messages(topic);
                    self.requests.has_unread_mail |= topic == REQUEST_TOPIC;
                }
                self.notices.extend(mail.notices);
            }
            Err(fault) => self.read_fault = Some(fault),
        }
        true
    }

    /// Acts on the oldest notice, and removes it from the mailbox even if it no longer applies. A notice that cannot
    /// be read stays there. Returns false if there is no notice to act on.
    pub(super) async fn handle_next_notice(&mut self) -> bool {
        // Once the execution has continued as new, the remaining notices are for its successor.
        if self.state().status == Status::Continued {
            return false;
        }
        let Some(mail) = self.notices.pop_front() else { return false };
        match self.open_notice(mail.body) {
            Ok(Notice::Answer { execution, frame, payload, by }) => {
                if let Some(Work::Gate(_)) = self.unsettled_work(&execution, frame) {
                    self.index.add_answer(frame, PendingAnswer { mail: mail.no, at: mail.at, payload, by });
                    self.refresh_frame(frame);
                    // The answer stays in the mailbox until it is handed over.
                    return true;
                }
            }
            Ok(Notice::Verdict { execution, frame, verdict, by }) => {
                if let Some(Work::Step(step)) = self.unsettled_work(&execution, frame)
                    && step.awaits_verdict()
                {
                    self.record_reply(frame, Body::EffectResolved(verdict), by);
                }
            }
            Ok(Notice::ChildEnded { execution, frame, status, end }) => {
                if let Some(Work::Child(_)) = self.unsettled_work(&execution, frame) {
                    let body = match status {
                        Status::Completed => Body::ChildDone(end),
                        Status::Cancelled => Body::ChildCancelled(end),
                        _ => Body::ChildFailed(end),
                    };
                    self.record(frame, body, Urgency::Soon);
                }
            }
            Ok(Notice::Cancel { reason, force, by }) => self.cancel(reason, mail.at, force, by),
            Ok(Notice::Retry { module, by }) => self.revive(module, by),
            Ok(Notice::Migrate { module, by }) => self.migrate(module, by).await,
            Ok(Notice::AttemptEnded { execution, frame, attempt, end }) => {
                if let Some(Work::Step(step)) = self.unsettled_work(&execution, frame)
                    && step.dispatched_to().is_some()
                    && step.attempts == attempt
                {
                    self.record_dispatched_end(frame, *end);
                }
            }
            Err(why) => {
                let why = format!("number {} of its mail is a notice that {why}", mail.no.0);
                self.unreadable_notice.get_or_insert(why);
                return true;
            }
        }
        self.log.add_change(Change::ConsumeMail(mail.no));
        true
    }

    /// The work of the frame that a notice names. Returns `None` if the notice is for another execution of the
    /// chain, if this execution has ended, or if the frame already has its outcome.
    fn unsettled_work(&self, execution: &ExecutionId, frame_no: FrameNo) -> Option<&Work> {
        let state = self.state();
        if state.id != *execution || state.status.is_terminal() {
            return None;
        }
        let frame = state.frame(frame_no)?;
        frame.settled.is_none().then_some(&frame.work)
    }

    /// An error finishes the sentence "a notice that …". It quotes nothing, as the notice may hold a subject's data.
    fn open_notice(&self, body: String) -> Result<Notice, &'static str> {
        let text = open_text(self.log.key(), body).ok_or("has a broken seal")?;
        serde_json::from_str(&text).map_err(|_| "is damaged, or of a kind that only a later loom knows")
    }
}
