//! Keeping an entity's log short, its code current, and its chain alive.
//!
//! The log holds the entity's state, so the driver can *renew* the entity between two requests: it continues the
//! chain as new from that state, without running any code.

use loom_journal::{
    Body, Failure,
    payload::{Ending, HandlerEnd},
};
use loom_store::Change;

use super::{Driver, log::Urgency};

/// An entity is renewed once its log has this many events, which is about a quarter as many requests.
const MAX_EVENTS: u64 = 400;
/// An entity is renewed once its log has this many bytes of state.
const MAX_STATE_BYTES: usize = 4 << 20;
/// An entity with no instance is renewed if it has made this many calls, because a replay would cost more.
const MAX_REPLAYED_FRAMES: usize = 32;

impl Driver {
    /// Renews an entity whose log has grown long. Returns true if it did.
    pub(super) fn renew_long_entity(&mut self) -> bool {
        let is_long = self.state().sequence.0 >= MAX_EVENTS || self.replies.state_bytes >= MAX_STATE_BYTES;
        is_long && self.renew_entity()
    }

    /// Renews an entity that has newer code, or that would need a long replay. Returns true if it did.
    pub(super) fn renew_entity_before_request(&mut self) -> bool {
        let state = self.state();
        if state.start.entity.is_none() {
            return false;
        }
        let needs_long_replay = self.flow_run().is_none() && state.frames.len() > MAX_REPLAYED_FRAMES;
        (needs_long_replay || self.catalog.next_module(state) != state.module) && self.renew_entity()
    }

    fn renew_entity(&mut self) -> bool {
        let state = self.state();
        let is_between_requests = state.start.entity.is_some()
            && state.requests.is_empty()
            && state.frames_to_settle.is_empty()
            && state.cancel.is_none()
            && self.frame_that_accepts().is_some();
        if is_between_requests && let Some(input) = self.state().next_entity_input() {
            self.evict_and_forget_wait();
            self.on_flow_returned(Ending::Continued(input));
        }
        is_between_requests
    }

    /// If an entity's instance has failed during a request, as by a panic, this fails only that request. It
    /// returns the ending that keeps the entity alive.
    pub(super) fn survive_failed_handler(&mut self, failure: &Failure) -> Option<Ending> {
        let state = self.state();
        if state.requests.is_empty() || state.cancel.is_some() {
            return None;
        }
        let input = state.next_entity_input()?;
        for (frame_no, request) in state.requests.clone() {
            let error = Some(failure.clone());
            let end = HandlerEnd { request: frame_no, replaced: true, output: None, error, state: None };
            self.record(frame_no, Body::HandlerReturned(Box::new(end)), Urgency::Soon);
            self.pass_on_reply(request, Err(failure.clone()));
        }
        Some(Ending::Continued(input))
    }

    /// Sets when the execution is deleted, if it is an entity's and has just ended.
    pub(super) fn schedule_pruning(&mut self) {
        if let Some(time) = self.catalog.prune_time(&self.state().start, self.log.now()) {
            self.log.add_change(Change::PruneAt(time));
        }
    }
}
