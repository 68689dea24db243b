//! A start's wait to be admitted: for its delay, and then for its flow's `debounce`, `rate` and `concurrency`.
//!
//! Most starts get their ticket when they are created, and have no driver until the ticket is called. A driver
//! queues the others: a start whose delay has passed, a fork, a failed execution that is retried, and a start
//! that was stored before its flow had limits.

use loom_journal::{
    AdmissionState, Body, Json, State, Status,
    payload::{Admission, Cancellation, Empty, SuspendReason, Suspension},
};
use loom_store::{DELAYED, QUEUED, Ticket, TicketFor, TicketStage};

use super::{Driver, suspension::BLOCKED};
use crate::{
    catalog::place_id,
    clock::after,
    error::Result,
    execution::{By, DriverContext},
};

/// The input from which the chain got its keys. A successor's own input may not have them.
async fn input_of_run(context: &DriverContext, state: &State) -> Result<Json> {
    let first = state.first_of_run();
    if first == state.id {
        return Ok(state.start.input.clone());
    }
    let read = || context.history.first_state(&first);
    Ok(context.storage.retry_store_errors(read).await?.start.input)
}

impl Driver {
    /// True if nothing of the execution may run until it has been admitted.
    pub(super) fn awaits_admission(&self) -> bool {
        let state = self.state();
        match state.admission {
            _ if state.status.is_terminal() => false,
            AdmissionState::Awaited | AdmissionState::AwaitedAgain => true,
            AdmissionState::Granted => false,
            AdmissionState::NotAsked => {
                let has_ticket = self.tickets.stage(TicketFor::Start).is_some();
                (self.has_start_queue || has_ticket) && self.has_never_run()
            }
        }
    }

    /// True if no flow code of the chain has had any effect.
    fn has_never_run(&self) -> bool {
        let state = self.state();
        state.frames.is_empty() && state.ending.is_none() && state.id == state.first_of_run()
    }

    /// Makes an execution that has run before wait for its flow's limits, if the flow has any.
    pub(super) fn require_admission(&mut self) {
        if self.has_start_queue {
            self.record_lifecycle(Body::Queued(Empty {}));
        }
    }

    /// Does one thing towards admitting the execution. Returns false if there is nothing to do but wait.
    pub(super) async fn advance_admission(&mut self) -> bool {
        if !self.awaits_admission() || self.delayed_until().is_some() {
            return false;
        }
        let ticket = self.tickets.get(TicketFor::Start);
        match ticket.as_ref().map(|ticket| &ticket.stage) {
            Some(TicketStage::Replaced(later)) => {
                let reason = format!("the later start {} has replaced it (`debounce`)", later.chain());
                self.cancel_before_admission(reason, None);
            }
            Some(TicketStage::Waiting) => return false,
            Some(_) if self.is_paused => self.pause_ticket(TicketFor::Start),
            Some(_) if self.state().blocked.is_some() => self.leave_queue(TicketFor::Start, None),
            None if self.is_paused || self.state().blocked.is_some() => return false,
            None if self.has_start_queue => self.queue_start().await,
            _ => self.admit(ticket),
        }
        true
    }

    fn delayed_until(&self) -> Option<u64> {
        self.state().start.not_before.filter(|time| *time > self.log.now())
    }

    async fn queue_start(&mut self) {
        let state = self.state();
        let queue = self.catalog.start_queue(&state.flow, &state.start).expect("the flow has a queue");
        let secret = match self.context.keys.queue_key_if(queue.has_keys()).await {
            Ok(secret) => secret,
            Err(error) => return self.block(BLOCKED, error.to_string(), None),
        };
        let input = match input_of_run(&self.context, state).await {
            Ok(input) => input,
            Err(error) => return self.block(BLOCKED, error.to_string(), None),
        };
        let mut ticket = queue.ticket(&state.id, &state.start, &input, secret);
        // An operator's retry or fork is no new input, so it neither replaces a start nor is replaced.
        if state.admission == AdmissionState::AwaitedAgain || !state.origins.is_empty() {
            ticket.debounce = None;
        }
        self.join_queue(TicketFor::Start, ticket);
    }

    fn admit(&mut self, ticket: Option<Ticket>) {
        let spec = self.catalog.spec(&self.state().start);
        let has_concurrency = spec.is_some_and(|spec| spec.concurrency.is_some());
        let place = match ticket {
            Some(Ticket { queue, stage: TicketStage::Called(key), .. }) if has_concurrency => {
                Some(place_id(&queue, key))
            }
            _ => None,
        };
        let deadline = spec.and_then(|spec| spec.deadline).map(|span| after(self.log.now(), span.0));
        let has_waited_again = self.state().admission == AdmissionState::AwaitedAgain;
        self.record_lifecycle(Body::Admitted(Admission { deadline, place }));
        self.begin_ticket(TicketFor::Start);
        if has_waited_again {
            self.revive_children(&None);
        }
    }

    /// Ends an execution that waits to be admitted. One that has never run has nothing to clean up.
    pub(super) fn cancel_before_admission(&mut self, reason: String, by: By) {
        if self.has_never_run() {
            self.terminate(Body::Cancelled(Cancellation { reason, forced: false, returned: None }), by);
        } else {
            self.force_cancel(reason, by);
        }
    }

    /// What the execution waits for, if that is its delay or its turn.
    pub(super) fn admission_wait(&self) -> Option<Suspension> {
        if !self.awaits_admission() {
            return None;
        }
        let wake_at = self.delayed_until();
        let (on, reason) = match self.tickets.stage(TicketFor::Start) {
            _ if wake_at.is_some() => (DELAYED, SuspendReason::Delayed),
            Some(TicketStage::Waiting) => (QUEUED, SuspendReason::Queued),
            _ => return None,
        };
        Some(Suspension { on: on.into(), reason, paused: false, frame: None, awaiting: None, wake_at })
    }

    /// True if the execution waits to be admitted and has only its first event. Only its row shows that wait.
    pub(super) fn is_pending_admission(&self) -> bool {
        self.state().status == Status::Pending && self.admission_wait().is_some()
    }
}
