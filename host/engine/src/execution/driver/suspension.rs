//! Recording that an execution only waits, and what it waits for.
//!
//! An execution is *suspended* when nothing of it is running or about to run. It is *blocked* when its flow cannot
//! run until an operator acts. A blocked execution is suspended too, once its attempts have ended.

use loom_journal::{
    Body, Millis,
    payload::{Blocked, Empty, SuspendReason, Suspension},
};

use super::{Driver, frame_index::WaitReason};
use crate::execution::Difference;

// What an execution is listed as waiting on when it needs an operator. `docs/concepts.md` explains each name.
pub(super) const BLOCKED: &str = loom_store::BLOCKED;
pub(super) const DIVERGED: &str = "__loom_diverged__";
pub(super) const LIMIT: &str = "__loom_limit__";
pub(super) const QUARANTINED: &str = "__loom_quarantined__";
const EXHAUSTED: &str = "__loom_exhausted__";
const IN_DOUBT: &str = "__loom_indoubt__";
const PAUSED: &str = "__loom_paused__";

/// A running execution is not suspended for a retry that is due within this time.
const SHORT_BACKOFF: Millis = 5000;

impl Driver {
    /// Blocks the execution until `loom retry`. Its running attempts still end, and are recorded.
    pub(super) fn block(&mut self, on: &str, message: String, difference: Option<Difference>) {
        self.evict_and_forget_wait();
        let mut blocked = Blocked { on: on.into(), message, expected: None, actual: None };
        if let Some(difference) = difference {
            blocked.expected = Some(difference.expected);
            blocked.actual = Some(difference.actual);
        }
        self.record_lifecycle(Body::Blocked(blocked));
    }

    /// Records a suspension that is new or has changed, or the end of a pause. Returns true if it recorded an event.
    pub(super) fn update_suspension(&mut self) -> bool {
        if self.is_pending_admission() {
            return false;
        }
        match (self.current_suspension(), &self.state().suspension) {
            (Some(current), recorded) if Some(&current) != recorded.as_ref() => {
                self.record_lifecycle(Body::Suspended(current));
            }
            // Nothing else may be recorded for a while. With no event, a crash would leave the execution listed as
            // paused, and it would never be due.
            (None, Some(recorded)) if recorded.paused => self.record_lifecycle(Body::Unpaused(Empty {})),
            _ => return false,
        }
        true
    }

    /// What the execution waits for. Returns `None` if something of it is running or about to run.
    fn current_suspension(&self) -> Option<Suspension> {
        let state = self.state();
        if state.blocked.is_none()
            && let Some(wait) = self.admission_wait()
        {
            return Some(wait);
        }
        let is_flow_stopped = self.awaiting.is_some() || state.blocked.is_some() || state.ending.is_some();
        let will_retry_soon = state.suspension.is_none()
            && self.index.next_retry_at().is_some_and(|time| time <= self.log.now() + SHORT_BACKOFF);
        let only_waits = self.is_paused || (is_flow_stopped && !will_retry_soon);
        if !self.steps.is_idle()
            || !only_waits
            || self.tickets.has_unread_ticket()
            || !self.recalls.to_send.is_empty()
        {
            return None;
        }
        let paused = self.is_held_by_pause();
        let suspension = |on, reason, frame| Suspension {
            on,
            reason,
            paused,
            frame,
            awaiting: self.awaiting,
            wake_at: self.next_deadline(),
        };
        if let Some(blocked) = &state.blocked {
            return Some(suspension(blocked.on.clone(), SuspendReason::Blocked, None));
        }
        let first = self.index.most_urgent_reason(self.awaiting);
        if paused && !first.is_some_and(WaitReason::needs_verdict) {
            let paused_step = if self.is_paused { None } else { self.steps.first_paused() };
            return Some(suspension(PAUSED.into(), SuspendReason::Paused, paused_step));
        }
        // With no reason, the flow waits for an outcome whose time is a little ahead of this node's clock.
        let WaitReason { reason, frame } = first?;
        let on = match reason {
            SuspendReason::InDoubt => IN_DOUBT.into(),
            SuspendReason::Exhausted => EXHAUSTED.into(),
            SuspendReason::Gate | SuspendReason::Message => state[frame].target.clone(),
            // Each request has a frame of its own, and the listing should not change with every request.
            SuspendReason::Request => state[frame].name().into(),
            _ => state[frame].id.clone(),
        };
        Some(suspension(on, reason, Some(frame)))
    }

    /// True if the flow is paused, or one of its steps waits for a paused tool.
    pub(super) fn is_held_by_pause(&self) -> bool {
        self.is_paused || self.steps.first_paused().is_some()
    }

    /// The next time at which the clock alone gives the driver something to do.
    pub(super) fn next_deadline(&self) -> Option<Millis> {
        if self.is_paused {
            return None;
        }
        let next_outcome = self.awaiting.and_then(|wait| self.next_outcome(wait)).map(|outcome| outcome.at);
        [next_outcome, self.index.next_retry_at(), self.expiry()].into_iter().flatten().min()
    }
}
