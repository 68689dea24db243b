//! An owner's end of a log: the state, and the events on their way to the store.

use std::{
    mem::take,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use loom_journal::{
    Body, Chunk, Event, FrameNo, Key, Meta, Millis, Record, Sequence, State, Status,
    payload::{Empty, Ending},
};
use loom_store::{
    Appended, Change, Commit, Condition, Fault, Fence, Listing, MailNo, NewExecution, Post, Question, Receipt,
};

use crate::{
    catalog::mark_outcome,
    execution::{DriverContext, FreshExecution, WakeUp, WriteContext, listing},
    notify::{CommitOutcome, Ended},
    storage::seal_text,
};

/// How long events that nothing waits for may stay in memory. A crash only means redoing them.
const LINGER: Millis = 200;
const MAX_BATCH_BYTES: usize = 8 << 20;

/// Why a driver cannot go on with its execution.
pub(super) enum Lost {
    /// Another node owns the execution now.
    Fenced,
    /// A commit met a permanent fault, so the log takes no more events.
    Unwritten(Fault),
    /// A read met a permanent fault. The log still takes the outcomes of running attempts.
    Unread(Fault),
}

/// The store's answer to a commit, or the permanent fault that the commit met.
pub(super) type Committed = Result<Appended, Fault>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Urgency {
    /// Commit as soon as the driver has nothing else to do.
    Soon,
    /// Ride along with some later commit.
    Whenever,
}

/// What follows from the store's answer to a commit.
pub(super) struct Acknowledged {
    /// The number of the chain's latest mail, or why the driver cannot go on.
    pub(super) mail: Result<MailNo, Lost>,
    /// What the commit has given other executions to do.
    pub(super) wake_ups: Vec<WakeUp>,
}

impl Acknowledged {
    fn without_wake_ups(mail: Result<MailNo, Lost>) -> Self {
        Self { mail, wake_ups: Vec::new() }
    }
}

fn size(record: &Record, chunks: &[Chunk]) -> usize {
    record.payload.len() + chunks.iter().map(|chunk| chunk.bytes.len()).sum::<usize>()
}

/// What the next commit will hold.
#[derive(Default)]
struct Batch {
    birth: Option<Arc<NewExecution>>,
    events: Vec<Record>,
    /// The latest event, kept apart while a hand-over can still be marked on it.
    last: Option<Event>,
    chunks: Vec<Chunk>,
    bytes: usize,
    changes: Vec<Change>,
    children: Vec<FreshExecution>,
    /// Whether it creates an execution for any node to claim.
    has_offer: bool,
    ended: Vec<Ended>,
    /// When it must be committed, if it holds anything.
    due: Option<Millis>,
    release: bool,
}

struct InFlight {
    receipt: BoxFuture<'static, Committed>,
    tip: Sequence,
    children: Vec<FreshExecution>,
    has_offer: bool,
    ended: Vec<Ended>,
    left: CommitOutcome,
}

pub(super) struct Log {
    context: Arc<DriverContext>,
    state: State,
    pub(super) writer: WriteContext,
    fence: Fence,
    batch: Batch,
    in_flight: Option<InFlight>,
    durable: Sequence,
    mail_seen: MailNo,
    /// The listing last written, unless mail may have changed it since.
    listed: Option<Listing>,
    /// The version whose pauses the driver obeys.
    pub(super) deployment: u64,
}

impl Log {
    pub(super) fn new(context: Arc<DriverContext>, state: State, writer: WriteContext, fence: Fence) -> Self {
        // Only its creator has the first fence, and the store lists what it creates for an owner so.
        let listed = (fence == Fence::FIRST).then(|| Listing::ready(Status::Running));
        let (durable, mail_seen) = (state.sequence, MailNo(0));
        Self {
            context,
            state,
            writer,
            fence,
            batch: Batch::default(),
            in_flight: None,
            durable,
            mail_seen,
            listed,
            deployment: 0,
        }
    }

    pub(super) fn state(&self) -> &State {
        &self.state
    }

    /// The last event on disk.
    pub(super) fn durable(&self) -> Sequence {
        self.durable
    }

    /// The time, never earlier than the log's.
    pub(super) fn now(&self) -> Millis {
        self.context.storage.clock().now().max(self.state.updated_at)
    }

    pub(super) fn key(&self) -> Option<&Key> {
        self.writer.encoder.key().map(Arc::as_ref)
    }

    fn event(&self, timestamp: Millis, mut meta: Meta, body: Body) -> Event {
        mark_outcome(&self.state, &body, &mut meta);
        Event { sequence: self.state.sequence.next(), timestamp, meta, body }
    }

    pub(super) fn record(&mut self, meta: Meta, body: Body, urgency: Urgency) {
        self.record_at(self.now(), meta, body, urgency);
    }

    /// `time` is a reading of [`now`](Self::now) since the last event.
    pub(super) fn record_at(&mut self, time: Millis, meta: Meta, body: Body, urgency: Urgency) {
        let event = self.event(time, meta, body);
        self.state.apply(&event).expect("the driver writes only events that fit");
        self.batch.ended.extend(self.context.notifier.ended_by(&self.state, &event));
        self.want_commit(event.timestamp + if urgency == Urgency::Soon { 0 } else { LINGER });
        self.write_last();
        self.batch.last = Some(event);
    }

    /// Journals that the guest is handed the outcome of `no`: as a flag on the event that settled
    /// it if that is still possible, which halves the events of a sequential flow.
    pub(super) fn hand_over(&mut self, no: FrameNo) {
        match self.batch.last.as_mut().filter(|last| last.meta.frame == Some(no)) {
            Some(last) => {
                last.meta.handed_over = true;
                self.state.hand_over(no).expect("the driver hands over only settled frames");
            }
            None => {
                let id = Some(self.state[no].id.clone());
                let meta = Meta { frame: Some(no), id, handed_over: true, ..Meta::default() };
                self.record(meta, Body::OutcomeDelivered(Empty {}), Urgency::Whenever);
            }
        }
    }

    fn left(&self) -> CommitOutcome {
        match (self.state.status, &self.state.ending) {
            (Status::Pending | Status::Running, _) => CommitOutcome::Running,
            (Status::Completed, Some(Ending::Completed(output))) if !self.state.is_sensitive => {
                CommitOutcome::Completed(self.state.id.clone(), output.clone())
            }
            _ => CommitOutcome::Stopped,
        }
    }

    fn write_last(&mut self) {
        if let Some(event) = self.batch.last.take() {
            let before = self.batch.chunks.len();
            let record = self.writer.encoder.write(&event, &mut self.batch.chunks);
            self.batch.bytes += size(&record, &self.batch.chunks[before..]);
            self.batch.events.push(record);
        }
    }

    fn want_commit(&mut self, by: Millis) {
        self.batch.due = Some(self.batch.due.map_or(by, |due| due.min(by)));
    }

    /// Adds a consequence of the last event. Mail may be only for its own family.
    pub(super) fn change(&mut self, mut change: Change) {
        if let Change::Post(Post { body: text, .. }) | Change::Ask(Question { schema: Some(text), .. }) =
            &mut change
        {
            *text = seal_text(self.key(), take(text));
        }
        self.batch.changes.push(change);
        self.want_commit(self.now());
    }

    /// How many executions the next commit creates for this node to drive.
    pub(super) fn pending_children(&self) -> usize {
        self.batch.children.len()
    }

    /// Adds the row of a child or a successor to the next commit. Unless the row is unowned, this node
    /// drives `child` once that commit is on disk.
    pub(super) fn add_child(
        &mut self,
        change: fn(NewExecution) -> Change,
        row: NewExecution,
        child: FreshExecution,
    ) {
        self.batch.bytes += size(&row.first, &row.chunks);
        if row.is_unowned {
            self.batch.has_offer = true;
        } else {
            self.batch.children.push(child);
        }
        self.change(change(row));
    }

    /// Commits one event and its `change` if any `condition` holds, and only then applies the event to the state.
    /// Everything before the event must be on disk.
    pub(super) async fn record_if(
        &mut self,
        meta: Meta,
        body: Body,
        change: Change,
        condition: Option<Condition>,
    ) -> Acknowledged {
        let event = self.event(self.now(), meta, body);
        // The log's own encoder must not move on unless the event is written.
        let mut encoder = self.writer.encoder.after(self.writer.encoder.last());
        let mut chunks = Vec::new();
        let events = vec![encoder.write(&event, &mut chunks)];
        let listing = Some(Listing::ready(Status::Running));
        let commit = Arc::new(Commit { listing, condition, chunks, ..self.commit(events, vec![change]) });
        let storage = &self.context.storage;
        let receipt = match storage.retry_store(|| storage.store().append(commit.clone())).await {
            Err(fault) => return Acknowledged::without_wake_ups(Err(Lost::Unwritten(fault))),
            Ok(Appended::Fenced) => return Acknowledged::without_wake_ups(Err(Lost::Fenced)),
            Ok(Appended::Unmet) => return Acknowledged::without_wake_ups(Ok(self.mail_seen)),
            Ok(Appended::Written(receipt)) => receipt,
        };
        self.state.apply(&event).expect("the driver writes only events that fit");
        self.durable = event.sequence;
        self.listed = None;
        self.writer.encoder = encoder;
        let notifier = &self.context.notifier;
        notifier.committed(&self.state.id, CommitOutcome::Running, notifier.ended_by(&self.state, &event));
        Acknowledged {
            mail: Ok(receipt.mail),
            wake_ups: receipt.posted_to.into_iter().map(WakeUp::Mail).collect(),
        }
    }

    fn commit(&self, events: Vec<Record>, changes: Vec<Change>) -> Commit {
        let (id, fence, after, mail_seen) = (self.state.id.clone(), self.fence, self.durable, self.mail_seen);
        Commit {
            id,
            fence,
            after,
            mail_seen,
            listing: None,
            release: false,
            held_by: None,
            condition: None,
            birth: None,
            events,
            chunks: Vec::new(),
            changes,
        }
    }

    /// Has the next commit create the execution.
    pub(super) fn create(&mut self, row: Arc<NewExecution>) {
        self.batch.birth = Some(row);
        self.want_commit(self.state.updated_at);
    }

    pub(super) fn forget_changes(&mut self) {
        self.batch = Batch::default();
    }

    /// Notes that nothing is left to do about mail up to `latest`.
    pub(super) fn see_mail(&mut self, latest: MailNo) {
        if latest > self.mail_seen {
            self.mail_seen = latest;
            self.listed = None;
            self.want_commit(self.now() + if self.state.status == Status::Running { LINGER } else { 0 });
        }
    }

    /// Lets go of the execution with the next commit.
    pub(super) fn release(&mut self) {
        self.batch.release = true;
        self.want_commit(self.state.updated_at);
    }

    pub(super) fn is_full(&self) -> bool {
        let Batch { birth, events, last, bytes, .. } = &self.batch;
        let events = usize::from(birth.is_some()) + events.len() + usize::from(last.is_some());
        events >= self.context.max_batch || *bytes >= MAX_BATCH_BYTES
    }

    pub(super) fn is_committing(&self) -> bool {
        self.in_flight.is_some()
    }

    /// Whether the store has everything.
    pub(super) fn is_settled(&self) -> bool {
        self.batch.due.is_none() && self.in_flight.is_none()
    }

    pub(super) fn linger_until(&self) -> Option<Millis> {
        self.batch.due.filter(|due| *due > self.now() && self.in_flight.is_none())
    }

    /// Starts a commit if one is overdue by `slack` and can start, and says whether it did.
    pub(super) fn commit_if_due(&mut self, slack: Millis) -> bool {
        self.in_flight.is_none()
            && self.batch.due.is_some_and(|due| due + slack <= self.now())
            && self.commit_now()
    }

    /// Starts a commit if there is anything to write, and says whether one is in flight.
    pub(super) fn commit_now(&mut self) -> bool {
        if self.in_flight.is_some() || self.batch.due.is_none() {
            return self.in_flight.is_some();
        }
        self.write_last();
        let Batch { birth, events, chunks, changes, children, has_offer, ended, release, .. } =
            take(&mut self.batch);
        let listing = match self.state.status {
            Status::Pending if !release => Listing::ready(Status::Running),
            _ => listing::of(&self.state),
        };
        let listing = Some(listing).filter(|listing| release || self.listed.as_ref() != Some(listing));
        self.listed = listing.clone().or(self.listed.take());
        let held_by = self.state.suspension.as_ref().filter(|it| it.paused).map(|_| self.deployment);
        let birth = birth.map(|row| (row, self.writer.lease.node));
        let commit =
            Arc::new(Commit { listing, release, held_by, birth, chunks, ..self.commit(events, changes) });
        let storage = self.context.storage.clone();
        let receipt =
            Box::pin(async move { storage.retry_store(|| storage.store().append(commit.clone())).await });
        let (tip, left) = (self.state.sequence, self.left());
        self.in_flight = Some(InFlight { receipt, tip, children, has_offer, ended, left });
        true
    }

    /// Its result must go to [`acknowledge`](Self::acknowledge).
    pub(super) fn poll_commit(&mut self, cx: &mut Context<'_>) -> Poll<Committed> {
        self.in_flight.as_mut().map_or(Poll::Pending, |commit| commit.receipt.as_mut().poll(cx))
    }

    /// Takes the store's answer to the commit in flight.
    pub(super) fn acknowledge(&mut self, receipt: Committed) -> Acknowledged {
        let InFlight { tip, children, has_offer, ended, left, .. } =
            self.in_flight.take().expect("a commit was in flight");
        let Ok(Appended::Written(Receipt { mail, posted_to })) = receipt else {
            let wake_ups = children.into_iter().map(|child| WakeUp::MaybeCreated(child.state.id)).collect();
            return Acknowledged { mail: Err(receipt.err().map_or(Lost::Fenced, Lost::Unwritten)), wake_ups };
        };
        self.durable = tip;
        self.context.notifier.committed(&self.state.id, left, ended);
        let mut wake_ups = Vec::new();
        if has_offer {
            wake_ups.push(WakeUp::Unowned);
        }
        for mut child in children {
            if child.state.id == self.state.id.successor() {
                child.mail = mail;
            }
            wake_ups.push(WakeUp::Created(Box::new(child)));
        }
        wake_ups.extend(posted_to.into_iter().map(WakeUp::Mail));
        Acknowledged { mail: Ok(mail), wake_ups }
    }
}
