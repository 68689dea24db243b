//! The log as its owner holds it: the state, and the events that are not on disk yet.
//!
//! Recording an event applies it to the state at once, and adds it to a [`Batch`]. So the state may be ahead of the
//! store. At most one commit is in flight, and the next batch fills meanwhile. This file adds to the batch, and
//! [`commit`] writes it.

mod batch;
mod commit;

use std::{mem::take, sync::Arc};

use batch::Batch;
use commit::CommitInFlight;
pub(super) use commit::{Acknowledged, CommitResult};
use loom_journal::{
    Body, Event, FrameNo, Json, Key, Meta, Millis, SET_ATTRIBUTES, Sequence, State, Status, payload::Empty,
};
use loom_store::{Change, Fence, Listing, MailNo, NewExecution, NewMail, Question};

use crate::{
    catalog::mark_outcome,
    execution::{DriverContext, FreshExecution, WriteContext},
    storage::seal_text,
};

/// How long an event that nothing waits for may stay in memory. A crash only means that its work is done again.
const MAX_DEFERRAL: Millis = 200;
const EVENT_FITS: &str = "the driver records only events that fit the state";

/// How soon an event must be committed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Urgency {
    /// The event is committed as soon as the driver has nothing else to do.
    Soon,
    /// The event goes with the next commit, which is due after [`MAX_DEFERRAL`] at the latest.
    Deferred,
}

impl Urgency {
    fn delay(self) -> Millis {
        match self {
            Self::Soon => 0,
            Self::Deferred => MAX_DEFERRAL,
        }
    }
}

pub(super) struct Log {
    context: Arc<DriverContext>,
    state: State,
    pub(super) writer: WriteContext,
    fence: Fence,
    batch: Batch,
    in_flight: Option<CommitInFlight>,
    /// The last event that is on disk.
    durable: Sequence,
    /// The latest mail that the driver has finished with.
    mail_seen: MailNo,
    /// The listing that the store holds. It is `None` if that is not known, as when mail may have changed it.
    stored_listing: Option<Listing>,
    /// The version of the deployment whose pauses the driver obeys.
    pub(super) deployment: u64,
    /// What the store lists while the execution has only its first event and waits to be admitted.
    pub(super) listing_while_pending: Option<Listing>,
    /// How many batches have been handed to the store.
    batches_started: u64,
    /// True if an event has changed the attributes, and the batch does not index them yet.
    pub(super) has_new_attributes: bool,
}

impl Log {
    pub(super) fn new(context: Arc<DriverContext>, state: State, writer: WriteContext, fence: Fence) -> Self {
        // Only an execution's creator has the first fence. The store lists an execution as running when it
        // creates it with an owner.
        let stored_listing = (fence == Fence::FIRST).then(|| Listing::ready(Status::Running));
        Self {
            context,
            durable: state.sequence,
            state,
            writer,
            fence,
            batch: Batch::default(),
            in_flight: None,
            mail_seen: MailNo(0),
            stored_listing,
            deployment: 0,
            listing_while_pending: None,
            batches_started: 0,
            has_new_attributes: false,
        }
    }

    pub(super) fn state(&self) -> &State {
        &self.state
    }

    /// The output of the frame `frame_no`, if it has succeeded. See [`outputs`](super::outputs).
    pub(super) fn output_mut(&mut self, frame_no: FrameNo) -> Option<&mut Json> {
        self.state.frames.get_mut(frame_no.0 as usize)?.settled.as_mut()?.outcome.as_mut().ok()
    }

    /// The last event that is on disk.
    pub(super) fn durable(&self) -> Sequence {
        self.durable
    }

    /// The time, which is never earlier than the log's last event.
    pub(super) fn now(&self) -> Millis {
        self.context.storage.clock().now().max(self.state.updated_at)
    }

    /// The key that seals the execution's data, if the execution has a subject.
    pub(super) fn key(&self) -> Option<&Key> {
        self.writer.encoder.key().map(Arc::as_ref)
    }

    fn next_event(&self, timestamp: Millis, mut meta: Meta, body: Body) -> Event {
        mark_outcome(&self.state, &body, &mut meta);
        Event { sequence: self.state.sequence.next(), timestamp, meta, body }
    }

    /// Applies an event to the state, and adds it to the batch.
    pub(super) fn record(&mut self, meta: Meta, body: Body, urgency: Urgency) {
        self.record_at(self.now(), meta, body, urgency);
    }

    /// Like [`record`](Self::record). The caller must have read `time` from [`now`](Self::now) since the last event.
    pub(super) fn record_at(&mut self, time: Millis, meta: Meta, body: Body, urgency: Urgency) {
        let event = self.next_event(time, meta, body);
        self.state.apply(&event).expect(EVENT_FITS);
        self.has_new_attributes |= matches!(&event.body, Body::Domain(name, _) if **name == *SET_ATTRIBUTES);
        self.batch.ended.extend(self.context.notifier.ended_by(&self.state, &event));
        self.batch.commit_by(event.timestamp + urgency.delay());
        self.batch.encode_last(&mut self.writer);
        self.batch.last = Some(event);
    }

    /// Records that the flow is handed the outcome of the frame `frame_no`.
    ///
    /// If the batch's last event is about that frame, this only sets a flag on that event. That halves the number of
    /// events in a sequential flow.
    pub(super) fn record_hand_over(&mut self, frame_no: FrameNo) {
        match &mut self.batch.last {
            Some(last) if last.meta.frame == Some(frame_no) => {
                last.meta.handed_over = true;
                self.state.hand_over(frame_no).expect("the driver hands over only settled frames");
            }
            _ => {
                let id = Some(self.state[frame_no].id.clone());
                let meta = Meta { frame: Some(frame_no), id, handed_over: true, ..Meta::default() };
                self.record(meta, Body::OutcomeDelivered(Empty {}), Urgency::Deferred);
            }
        }
    }

    /// Adds a change of the store to the commit of the last event.
    ///
    /// Mail is sealed with this execution's key, so it must be for an execution of the same family.
    pub(super) fn add_change(&mut self, mut change: Change) {
        if let Change::SendMail(NewMail { body: text, .. })
        | Change::OpenQuestion(Question { schema: Some(text), .. }) = &mut change
        {
            *text = seal_text(self.key(), take(text));
        }
        self.batch.changes.push(change);
        self.batch.commit_by(self.now());
    }

    /// Adds `mail` to the commit of the last event. It must be sealed already, with its recipient's key.
    pub(super) fn send_to_other_family(&mut self, mail: NewMail) {
        self.batch.changes.push(Change::SendMail(mail));
        self.batch.commit_by(self.now());
    }

    /// Tells the store that the event `sequence` holds the reply to `request`.
    pub(super) fn note_reply(&mut self, request: Arc<str>, sequence: Sequence) {
        match self.batch.changes.last_mut() {
            // Most requests begin and end in one commit, which then writes their row once.
            Some(Change::BeginRequest { id, reply, .. }) if *id == request => *reply = Some(sequence),
            _ => self.add_change(Change::EndRequest(request, sequence)),
        }
    }

    /// Makes the batch due now, if it holds anything.
    pub(super) fn commit_soon(&mut self) {
        if self.batch.due_at.is_some() {
            self.batch.commit_by(self.now());
        }
    }

    /// The number of the batch that is being filled. Batches count from 1.
    pub(super) fn current_batch(&self) -> u64 {
        self.batches_started + 1
    }

    /// The number of the last batch that is on disk.
    pub(super) fn durable_batch(&self) -> u64 {
        self.batches_started - u64::from(self.in_flight.is_some())
    }

    /// How many executions the next commit creates for this node to drive.
    pub(super) fn pending_children(&self) -> usize {
        self.batch.children.len()
    }

    /// Adds the row of a child or a successor to the next commit. Unless the row is unowned, this node
    /// drives `child` once that commit is on disk.
    pub(super) fn add_child(
        &mut self,
        to_change: fn(NewExecution) -> Change,
        row: NewExecution,
        child: FreshExecution,
    ) {
        self.batch.note_child(&row, child);
        self.add_change(to_change(row));
    }

    /// Makes the next commit create the execution itself.
    pub(super) fn add_own_row(&mut self, row: Arc<NewExecution>) {
        self.batch.own_row = Some(row);
        self.batch.commit_by(self.state.updated_at);
    }

    /// Empties the batch, which must hold no event.
    pub(super) fn discard_batch(&mut self) {
        self.batch = Batch::default();
    }

    /// Has the next commit leave the execution due, so that a later owner reads the mail again.
    pub(super) fn mark_mail_unseen(&mut self) {
        self.mail_seen = MailNo(0);
        self.stored_listing = None;
    }

    /// Notes that the driver has nothing left to do about any mail up to `latest`. The next commit tells the store.
    pub(super) fn mark_mail_seen(&mut self, latest: MailNo) {
        if latest > self.mail_seen {
            self.mail_seen = latest;
            self.stored_listing = None;
            let urgency =
                if self.state.status == Status::Running { Urgency::Deferred } else { Urgency::Soon };
            self.batch.commit_by(self.now() + urgency.delay());
        }
    }

    /// Makes the next commit let go of the execution.
    pub(super) fn release(&mut self) {
        self.batch.release = true;
        self.batch.commit_by(self.state.updated_at);
    }

    /// True if the batch must be committed before it takes more.
    pub(super) fn is_full(&self) -> bool {
        self.batch.is_full(self.context.max_batch)
    }
}
