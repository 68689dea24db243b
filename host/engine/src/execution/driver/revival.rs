//! Reviving an execution that has failed, is blocked, or has a step that ran out of attempts, as `loom retry` asks.
//!
//! The automatic retries of a step are in [`retry`](super::retry).

use loom_journal::{Body, Fingerprint, Status, Work, payload::Revival};
use loom_store::{Change, MailKind};

use super::Driver;
use crate::execution::{By, Notice};

impl Driver {
    /// Revives the execution, and pins it to `module` if one is given.
    pub(super) fn revive(&mut self, module: Option<Fingerprint>, by: By) {
        let state = self.state();
        if !state.can_be_revived() {
            // The notice may come from a revived parent, which has missed this child's result or has taken it back.
            if state.status.is_terminal() {
                self.report_to_parent();
            }
            return;
        }
        let had_failed = state.status == Status::Failed;
        let deadline = self.catalog.renewed_deadline(&state.start, self.log.now());
        let may_have_taken_effect = state.format_1_failures_in_doubt();
        self.evict_and_forget_wait();
        self.record_lifecycle_by(Body::Retried(Revival { code_fingerprint: module, deadline }), by.clone());
        // A chain that failed has given up its place.
        if had_failed {
            self.require_admission();
        }
        for (frame_no, error) in may_have_taken_effect {
            self.put_in_doubt(frame_no, error);
        }
        self.log.add_change(Change::PinModule(self.state().module.clone()));
        // The revival may have taken back some interactions. What the flow prints from there on is new.
        self.muted_until = self.muted_until.min(self.state().interactions.len());
        // The children of a chain that has to queue wait until it has been admitted.
        if had_failed && !self.awaits_admission() {
            self.revive_children(&by);
        }
    }

    /// Passes the revival on to each child whose result the flow still waits for.
    pub(super) fn revive_children(&mut self, by: &By) {
        for frame_no in self.state().open.clone() {
            let frame = &self.state()[frame_no];
            if let Work::Child(child) = &frame.work
                && frame.settled.is_none()
            {
                let notice = Notice::Retry { module: None, by: by.clone() };
                let post =
                    notice.post(child.execution_id.clone(), self.log.now(), MailKind::NoticeEvenIfEnded);
                self.log.add_change(Change::SendMail(post));
            }
        }
    }
}
