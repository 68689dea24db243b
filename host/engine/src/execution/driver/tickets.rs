//! The execution's tickets in the store's queues, as the driver knows them.
//!
//! The driver changes a ticket in the same commit as the event that calls for the change. Only the store calls a
//! ticket. The driver learns of that as it learns of mail, and then reads which tickets have been called.

use std::{collections::BTreeMap, sync::Arc};

use loom_store::{
    AttemptHealth, Change, NewTicket, QueueChange, Ticket, TicketAction, TicketFor, TicketStage,
};

use super::Driver;

struct HeldTicket {
    queue: Arc<str>,
    stage: TicketStage,
    /// The batch that last made the ticket wait. Until that batch is on disk, the store may show an earlier call.
    waits_from_batch: u64,
}

#[derive(Default)]
pub(super) struct Tickets {
    held: BTreeMap<TicketFor, HeldTicket>,
    /// True if the driver must ask the store which tickets have been called.
    pub(super) are_stale: bool,
    /// The last batch that has made any ticket wait.
    last_batch: u64,
    /// The last batch that was on disk when the driver asked.
    read_at_batch: u64,
}

impl Tickets {
    pub(super) fn new(tickets: Vec<Ticket>) -> Self {
        let hold =
            |Ticket { purpose, queue, stage }| (purpose, HeldTicket { queue, stage, waits_from_batch: 0 });
        Self { held: tickets.into_iter().map(hold).collect(), ..Self::default() }
    }

    pub(super) fn stage(&self, purpose: TicketFor) -> Option<&TicketStage> {
        self.held.get(&purpose).map(|ticket| &ticket.stage)
    }

    pub(super) fn get(&self, purpose: TicketFor) -> Option<Ticket> {
        let HeldTicket { queue, stage, .. } = self.held.get(&purpose)?;
        Some(Ticket { purpose, queue: queue.clone(), stage: stage.clone() })
    }

    pub(super) fn purposes(&self) -> Vec<TicketFor> {
        self.held.keys().copied().collect()
    }

    /// True if the driver has yet to learn whether a new ticket was called at once.
    pub(super) fn has_unread_ticket(&self) -> bool {
        self.read_at_batch < self.last_batch
    }
}

impl Driver {
    fn change_ticket(&mut self, purpose: TicketFor, queue: Arc<str>, action: TicketAction) {
        let now = self.log.now();
        self.log.add_change(Change::Queue(QueueChange { queue, ticket: purpose, now, action }));
    }

    fn hold_waiting_ticket(&mut self, purpose: TicketFor, queue: Arc<str>) {
        let batch = self.log.current_batch();
        self.tickets.last_batch = batch;
        let ticket = HeldTicket { queue, stage: TicketStage::Waiting, waits_from_batch: batch };
        self.tickets.held.insert(purpose, ticket);
    }

    pub(super) fn join_queue(&mut self, purpose: TicketFor, ticket: NewTicket) {
        let queue = ticket.rules.queue.clone();
        self.hold_waiting_ticket(purpose, queue.clone());
        self.change_ticket(purpose, queue, TicketAction::Join(ticket));
    }

    /// Tells the queue that the work of a called ticket begins. It does nothing if there is no ticket.
    pub(super) fn begin_ticket(&mut self, purpose: TicketFor) {
        self.begin_ticket_as(purpose, TicketAction::Begin);
    }

    pub(super) fn begin_ticket_as(&mut self, purpose: TicketFor, action: TicketAction) {
        if let Some(ticket) = self.tickets.held.get_mut(&purpose) {
            ticket.stage = TicketStage::Begun;
            let queue = ticket.queue.clone();
            self.change_ticket(purpose, queue, action);
        }
    }

    /// Gives up a ticket. It does nothing if there is none.
    pub(super) fn leave_queue(&mut self, purpose: TicketFor, health: Option<AttemptHealth>) {
        if let Some(ticket) = self.tickets.held.remove(&purpose) {
            self.change_ticket(purpose, ticket.queue, TicketAction::Leave(health));
        }
    }

    /// Acts on the ticket of work that is paused. If the pause stops the ticket's queue too, the ticket keeps its
    /// position. Otherwise it leaves, so that it holds up nobody.
    pub(super) fn pause_ticket(&mut self, purpose: TicketFor) {
        let Some(Ticket { queue, stage, .. }) = self.tickets.get(purpose) else { return };
        let rules = self.catalog.queue_rules(&queue);
        let is_queue_paused = rules.pauses(self.state().id.tenant().unwrap_or_default());
        match stage {
            TicketStage::Waiting if is_queue_paused => {}
            TicketStage::Called(_) if is_queue_paused => {
                self.hold_waiting_ticket(purpose, queue.clone());
                self.change_ticket(purpose, queue, TicketAction::PutBack(Arc::new(rules)));
            }
            _ => self.leave_queue(purpose, None),
        }
    }

    /// Asks the store which tickets have been called, if any may have been. Returns false if there was no need.
    pub(super) async fn read_called_tickets(&mut self) -> bool {
        let durable_batch = self.log.durable_batch();
        let has_new_tickets = self.tickets.has_unread_ticket() && self.tickets.read_at_batch < durable_batch;
        if !std::mem::take(&mut self.tickets.are_stale) && !has_new_tickets {
            return false;
        }
        self.tickets.read_at_batch = durable_batch;
        if self.tickets.held.is_empty() {
            return false;
        }
        let storage = &self.context.storage;
        let id = &self.log.state().id;
        let called = storage.retry_store(|| storage.store().called_tickets(id)).await;
        let called = called.unwrap_or_else(|fault| {
            self.read_fault = Some(fault);
            Vec::new()
        });
        for Ticket { purpose, stage, .. } in called {
            if let Some(ticket) = self.tickets.held.get_mut(&purpose)
                && ticket.stage == TicketStage::Waiting
                && ticket.waits_from_batch <= durable_batch
            {
                ticket.stage = stage;
                if let TicketFor::Step(frame_no) = purpose {
                    self.steps.mark_changed(frame_no);
                }
            }
        }
        true
    }
}
