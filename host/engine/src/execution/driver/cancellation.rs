//! Cancelling an execution, on request or at its deadline.
//!
//! A cancellation first gives the flow a grace period in which to clean up. A forced cancellation, or the end of that
//! period, stops the execution without running any more of its code.

use loom_journal::{
    Body, Millis,
    payload::{CancelRequest, Cancellation},
};

use super::Driver;
use crate::{clock::after, execution::By};

/// The grace period of a flow that sets no `cancel-grace`.
const DEFAULT_GRACE_MS: u64 = 3_600_000;

impl Driver {
    /// Acts on a cancellation that was asked for at the time `at`.
    pub(super) fn cancel(&mut self, reason: String, at: Millis, force: bool, by: By) {
        let state = self.state();
        if state.status.is_terminal() {
            return;
        }
        if self.awaits_admission() {
            self.cancel_before_admission(reason, by);
        } else if force || state.blocked.is_some() {
            // A blocked flow cannot run its cleanup, so it would only wait out the grace period.
            self.force_cancel(reason, by);
        } else if state.cancel.is_none() {
            self.request_cancel(reason, at, by);
        }
    }

    /// The end of the grace period if the execution is being cancelled, and otherwise its deadline.
    /// Returns `None` if neither can pass at present.
    pub(super) fn expiry(&self) -> Option<Millis> {
        // The admission sets the deadline anew.
        if self.is_paused || self.awaits_admission() {
            return None;
        }
        let state = self.state();
        let is_logged_as_paused = state.suspension.as_ref().is_some_and(|suspension| suspension.paused);
        match &state.cancel {
            // The fold extends the grace period by a pause, but only once the next event shows the pause's length.
            Some(_) if self.is_held_by_pause() || is_logged_as_paused => None,
            Some(cancel) => Some(cancel.request.grace_until),
            None if state.ending.is_some() => None,
            None => state.start.deadline,
        }
    }

    /// Cancels the execution if its deadline has passed, and forces that if its grace period has passed.
    /// Returns true if it did either.
    pub(super) fn enforce_expiry(&mut self) -> bool {
        let Some(expiry) = self.expiry() else { return false };
        if expiry > self.log.now() {
            return false;
        }
        match &self.state().cancel {
            Some(cancel) => {
                let reason = format!("{}, and its cleanup ran out of time", cancel.request.reason);
                self.force_cancel(reason, None);
            }
            None => self.request_cancel("its deadline passed".into(), expiry, None),
        }
        true
    }

    fn request_cancel(&mut self, reason: String, at: Millis, by: By) {
        let grace = self.catalog.spec(&self.state().start).and_then(|spec| spec.cancel_grace);
        let grace_until = after(self.log.now(), grace.map_or(DEFAULT_GRACE_MS, |span| span.0));
        self.record_lifecycle_by(Body::CancelRequested(CancelRequest { reason, at, grace_until }), by);
    }

    pub(super) fn force_cancel(&mut self, reason: String, by: By) {
        self.evict_and_forget_wait();
        self.kill_attempts();
        for frame_no in self.state().frames_to_settle.clone() {
            self.cancel_child(frame_no, true);
        }
        let returned = self.state().ending.clone();
        self.terminate(Body::Cancelled(Cancellation { reason, forced: true, returned }), by);
    }
}
