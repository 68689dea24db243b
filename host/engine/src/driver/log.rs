//! An owner's end of a log: the state, and the events on their way to the store.

use std::{
    mem::take,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use loom_journal::{
    Body, Chunk, Event, ExecutionId, FrameNo, Key, Link, Meta, Millis, Record, Scribe, Sequence, State,
    Status,
    payload::{Empty, Ending, Start},
};
use loom_store::{
    Appended, Change, Commit, Condition, Fault, Fence, Listing, MailNo, NewExecution, Post, Question,
    Receipt, Seal,
};

use super::{Birth, listing};
use crate::{
    Ended, Left,
    hints::Hint,
    host::Host,
    lease::Lease,
    observing::ended_by,
    protection::{mark_outcome, seal_aside, under},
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

/// What writes a log, and what opens it.
pub(crate) struct Pen {
    pub(crate) scribe: Scribe,
    pub(crate) seal: Option<Seal>,
    /// That of the node which owns the log.
    pub(crate) lease: Arc<Lease>,
}

/// An execution that has only its first event.
pub(crate) struct Newborn {
    pub(crate) state: State,
    pub(crate) pen: Pen,
    /// Its chain's latest mail.
    pub(crate) mail: MailNo,
    /// Set if it is not in the store yet.
    pub(crate) birth: Option<Birth>,
}

impl Newborn {
    /// It has the keys and the lease of `like`.
    pub(crate) fn new(
        id: ExecutionId,
        flow: Arc<str>,
        start: Start,
        now: Millis,
        like: &Pen,
        label: Option<Arc<str>>,
    ) -> (NewExecution, Self) {
        let mut sensitive = start.sensitive.as_ref().map(|it| under("input", &it.input)).unwrap_or_default();
        sensitive.extend(start.subject.as_ref().and_then(|it| it.sensitive).map(|_| "/subject/name".into()));
        let (meta, body) =
            (Meta { log: Some(id.clone()), sensitive, ..Meta::default() }, Body::Started(Box::new(start)));
        let event = Event { sequence: Sequence(0), timestamp: now, meta, body };
        let state = State::new(id.clone(), flow.clone(), &event).expect("a start begins a log");
        let (mut scribe, seal, mut chunks) =
            (like.scribe.after(Link::first(&flow)), like.seal.clone(), Vec::new());
        let first = scribe.write(&event, &mut chunks);
        (
            NewExecution {
                id,
                flow,
                module: state.module.clone(),
                first,
                chunks,
                seal: seal.clone(),
                label,
                is_unowned: false,
            },
            Self {
                state,
                pen: Pen { scribe, seal, lease: like.lease.clone() },
                mail: MailNo(0),
                birth: None,
            },
        )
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
    newborns: Vec<Newborn>,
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
    newborns: Vec<Newborn>,
    has_offer: bool,
    ended: Vec<Ended>,
    left: Left,
}

pub(super) struct Log {
    host: Arc<Host>,
    state: State,
    pub(super) pen: Pen,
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
    pub(super) fn new(host: Arc<Host>, state: State, pen: Pen, fence: Fence) -> Self {
        // Only its creator has the first fence, and the store lists what it creates for an owner so.
        let listed = (fence == Fence::FIRST).then(|| Listing::ready(Status::Running));
        let (durable, mail_seen) = (state.sequence, MailNo(0));
        Self {
            host,
            state,
            pen,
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
        self.host.clock.now().max(self.state.updated_at)
    }

    pub(super) fn key(&self) -> Option<&Key> {
        self.pen.scribe.key().map(Arc::as_ref)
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
        self.batch.ended.extend(self.ended_by(&event));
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

    fn ended_by(&self, event: &Event) -> Vec<Ended> {
        self.host.observer.get().map(|_| ended_by(&self.state, event)).unwrap_or_default()
    }

    /// Tells of a commit that is on disk.
    fn announce(&self, ended: Vec<Ended>, left: Left) {
        let hint = if let Left::Running = left { Hint::Committed } else { Hint::Stopped };
        self.host.watchers.committed(&self.state.id, left);
        self.host.hint(|| hint(self.state.id.root()));
        self.host.observer.get().inspect(|observer| ended.into_iter().for_each(|it| observer.observe(it)));
    }

    fn left(&self) -> Left {
        match (self.state.status, &self.state.ending) {
            (Status::Pending | Status::Running, _) => Left::Running,
            (Status::Completed, Some(Ending::Completed(output))) if !self.state.is_sensitive => {
                Left::Completed(self.state.id.clone(), output.clone())
            }
            _ => Left::Still,
        }
    }

    fn write_last(&mut self) {
        if let Some(event) = self.batch.last.take() {
            let before = self.batch.chunks.len();
            let record = self.pen.scribe.write(&event, &mut self.batch.chunks);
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
            *text = seal_aside(self.key(), take(text));
        }
        self.batch.changes.push(change);
        self.want_commit(self.now());
    }

    /// Creates a child or a successor with the last event, to be driven once it is on disk.
    pub(super) fn beget(
        &mut self,
        how: fn(NewExecution) -> Change,
        id: ExecutionId,
        flow: Arc<str>,
        start: Start,
    ) {
        let label = self.host.catalog().spec(&start).and_then(|spec| spec.label.clone());
        let is_unowned = self.host.passes_on(label.as_deref(), self.batch.newborns.len());
        let (row, newborn) = Newborn::new(id, flow, start, self.state.updated_at, &self.pen, label);
        self.batch.bytes += size(&row.first, &row.chunks);
        self.batch.has_offer |= is_unowned;
        self.batch.newborns.extend((!is_unowned).then_some(newborn));
        self.change(how(NewExecution { is_unowned, ..row }));
    }

    /// Writes one event and its change if any `condition` holds, and only then applies it. Everything
    /// before it must be on disk. Returns the chain's latest mail, if the store told.
    pub(super) async fn record_if(
        &mut self,
        meta: Meta,
        body: Body,
        change: Change,
        condition: Option<Condition>,
    ) -> Result<MailNo, Lost> {
        // The log's own scribe must not move on unless this is written.
        let (event, mut scribe, mut chunks) =
            (self.event(self.now(), meta, body), self.pen.scribe.after(self.pen.scribe.last()), Vec::new());
        let listing = Some(Listing::ready(Status::Running));
        let events = vec![scribe.write(&event, &mut chunks)];
        let commit = Arc::new(Commit { listing, condition, chunks, ..self.commit(events, vec![change]) });
        match self.host.persist(|| self.host.store.append(commit.clone())).await.map_err(Lost::Unwritten)? {
            Appended::Fenced => Err(Lost::Fenced),
            Appended::Unmet => Ok(self.mail_seen),
            Appended::Written(receipt) => {
                self.state.apply(&event).expect("the driver writes only events that fit");
                (self.durable, self.listed, self.pen.scribe) = (event.sequence, None, scribe);
                self.announce(self.ended_by(&event), Left::Running);
                receipt.posted_to.into_iter().for_each(|id| self.host.deliver(id));
                Ok(receipt.mail)
            }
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
        events >= self.host.config.batch || *bytes >= MAX_BATCH_BYTES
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
        let Batch { birth, events, chunks, changes, newborns, has_offer, ended, release, .. } =
            take(&mut self.batch);
        let listing = match self.state.status {
            Status::Pending if !release => Listing::ready(Status::Running),
            _ => listing::of(&self.state),
        };
        let listing = Some(listing).filter(|listing| release || self.listed.as_ref() != Some(listing));
        self.listed = listing.clone().or(self.listed.take());
        let held_by = self.state.suspension.as_ref().filter(|it| it.paused).map(|_| self.deployment);
        let birth = birth.map(|row| (row, self.pen.lease.node));
        let commit =
            Arc::new(Commit { listing, release, held_by, birth, chunks, ..self.commit(events, changes) });
        let host = self.host.clone();
        let receipt = Box::pin(async move { host.persist(|| host.store.append(commit.clone())).await });
        let (tip, left) = (self.state.sequence, self.left());
        self.in_flight = Some(InFlight { receipt, tip, newborns, has_offer, ended, left });
        true
    }

    /// Its result must go to [`acknowledge`](Self::acknowledge).
    pub(super) fn poll_commit(&mut self, cx: &mut Context<'_>) -> Poll<Committed> {
        self.in_flight.as_mut().map_or(Poll::Pending, |commit| commit.receipt.as_mut().poll(cx))
    }

    /// Sets off what the commit in flight created or mailed, and returns the chain's latest mail.
    pub(super) fn acknowledge(&mut self, receipt: Committed) -> Result<MailNo, Lost> {
        let InFlight { tip, newborns, has_offer, ended, left, .. } =
            self.in_flight.take().expect("a commit was in flight");
        let Ok(Appended::Written(Receipt { mail, posted_to })) = receipt else {
            // An earlier try may have created them as this node's, and then nobody else would.
            newborns.into_iter().for_each(|newborn| self.host.wake(newborn.state.id));
            return Err(receipt.err().map_or(Lost::Fenced, Lost::Unwritten));
        };
        self.durable = tip;
        self.announce(ended, left);
        if has_offer {
            self.host.offer();
        }
        for mut newborn in newborns {
            if newborn.state.id == self.state.id.successor() {
                newborn.mail = mail;
            }
            self.host.adopt(newborn);
        }
        posted_to.into_iter().for_each(|id| self.host.deliver(id));
        Ok(mail)
    }
}
