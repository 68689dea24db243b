//! Writing a batch to the store, and taking the store's answer.

use std::{
    mem::take,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use loom_journal::{Body, Meta, Millis, Record, Sequence, Status, payload::Ending};
use loom_store::{AppendOutcome, Change, Commit, Condition, Fault, Listing, MailNo, Receipt};

use super::{Batch, EVENT_FITS, Log};
use crate::{
    execution::{FreshExecution, WakeUp, driver::DriverError, listing},
    notify::{CommitOutcome, Ended},
};

/// The store's answer to a commit, or the permanent fault that the commit met.
pub(crate) type CommitResult = Result<AppendOutcome, Fault>;

/// What follows from the store's answer to a commit.
pub(crate) struct Acknowledged {
    /// The number of the chain's latest mail, or why the driver cannot go on.
    pub(crate) mail: Result<MailNo, DriverError>,
    /// What the commit has given other executions to do.
    pub(crate) wake_ups: Vec<WakeUp>,
}

impl Acknowledged {
    fn without_wake_ups(mail: Result<MailNo, DriverError>) -> Self {
        Self { mail, wake_ups: Vec::new() }
    }
}

/// A commit that the store has not answered yet, and what the driver needs once it has.
pub(super) struct CommitInFlight {
    result: BoxFuture<'static, CommitResult>,
    /// The last event that is on disk if the commit succeeds.
    tip: Sequence,
    children: Vec<FreshExecution>,
    has_unowned_child: bool,
    ended: Vec<Ended>,
    outcome: CommitOutcome,
    /// The queues of the tasks that the commit offers.
    offered: Vec<Arc<str>>,
}

impl Log {
    pub(crate) fn is_committing(&self) -> bool {
        self.in_flight.is_some()
    }

    /// True if the store has everything.
    pub(crate) fn is_flushed(&self) -> bool {
        self.batch.due_at.is_none() && self.in_flight.is_none()
    }

    /// When the batch falls due, if only the time keeps its commit from starting.
    pub(crate) fn deferred_until(&self) -> Option<Millis> {
        self.batch.due_at.filter(|due_at| *due_at > self.now() && self.in_flight.is_none())
    }

    /// Starts a commit if none is in flight and the batch has been due for `delay`. Returns true if it started one.
    pub(crate) fn start_commit_if_due(&mut self, delay: Millis) -> bool {
        self.in_flight.is_none()
            && self.batch.due_at.is_some_and(|due_at| due_at + delay <= self.now())
            && self.start_commit()
    }

    /// Starts a commit if none is in flight and there is anything to write. Returns true if a commit is in flight
    /// afterwards, whether or not this call started it.
    pub(crate) fn start_commit(&mut self) -> bool {
        if self.in_flight.is_some() {
            return true;
        }
        if self.batch.due_at.is_none() {
            return false;
        }
        self.batch.encode_last(&mut self.writer);
        let Batch { own_row, events, chunks, changes, children, has_unowned_child, ended, release, .. } =
            take(&mut self.batch);
        self.batches_started += 1;
        let listing = self.update_listing(release);
        let is_paused = self.state.suspension.as_ref().is_some_and(|suspension| suspension.paused);
        let offered = Vec::from_iter(changes.iter().filter_map(|change| match change {
            Change::OfferTask(task) => Some(task.queue.clone()),
            _ => None,
        }));
        let commit = Arc::new(Commit {
            listing,
            release,
            paused_by: is_paused.then_some(self.deployment),
            creates: own_row.map(|row| (row, self.writer.lease.node)),
            chunks,
            ..self.plain_commit(events, changes)
        });
        let storage = self.context.storage.clone();
        let result =
            Box::pin(async move { storage.retry_store(|| storage.store().append(commit.clone())).await });
        self.in_flight = Some(CommitInFlight {
            result,
            tip: self.state.sequence,
            children,
            has_unowned_child,
            ended,
            outcome: self.commit_outcome(),
            offered,
        });
        true
    }

    /// Polls the commit in flight. The caller must pass the result to [`acknowledge`](Self::acknowledge).
    pub(crate) fn poll_commit(&mut self, cx: &mut Context<'_>) -> Poll<CommitResult> {
        match &mut self.in_flight {
            Some(commit) => commit.result.as_mut().poll(cx),
            None => Poll::Pending,
        }
    }

    /// Takes the store's answer to the commit in flight.
    pub(crate) fn acknowledge(&mut self, result: CommitResult) -> Acknowledged {
        let CommitInFlight { tip, children, has_unowned_child, ended, outcome, offered, .. } =
            self.in_flight.take().expect("a commit was in flight");
        let Ok(AppendOutcome::Written(Receipt { mail, recipients, queues })) = result else {
            let error = match result {
                Err(fault) => DriverError::CommitFailed(fault),
                Ok(_) => DriverError::Fenced,
            };
            // An earlier try at this commit may have created the children with this node as their owner. No other
            // node would then run them.
            let wake_ups = children.into_iter().map(|child| WakeUp::MaybeCreated(child.state.id)).collect();
            return Acknowledged { mail: Err(error), wake_ups };
        };
        self.durable = tip;
        self.context.notifier.committed(&self.state.id, outcome, ended);
        offered.iter().for_each(|queue| self.context.notifier.offered(queue));
        let mut wake_ups = Vec::new();
        if has_unowned_child || queues.needs_sweep {
            wake_ups.push(WakeUp::Unowned);
        }
        for mut child in children {
            // A successor takes over the chain's mailbox.
            if child.state.id == self.state.id.successor() {
                child.mail = mail;
            }
            wake_ups.push(WakeUp::Created(Box::new(child)));
        }
        wake_ups.extend(recipients.into_iter().map(WakeUp::Mail));
        wake_ups.extend(queues.called.into_iter().map(WakeUp::Called));
        Acknowledged { mail: Ok(mail), wake_ups }
    }

    /// Commits one event and its `changes`, unless `condition` does not hold. The event is applied
    /// to the state only once it is on disk. The log must be [flushed](Self::is_flushed) before this call.
    pub(crate) async fn commit_conditionally(
        &mut self,
        meta: Meta,
        body: Body,
        changes: Vec<Change>,
        condition: Condition,
    ) -> Acknowledged {
        let event = self.next_event(self.now(), meta, body);
        // The log's own encoder must not advance unless the event is written.
        let mut encoder = self.writer.encoder.starting_after(self.writer.encoder.last_link());
        let mut chunks = Vec::new();
        let events = vec![encoder.encode_next(&event, &mut chunks)];
        let listing = Some(Listing::ready(Status::Running));
        let commit = Arc::new(Commit {
            listing,
            condition: Some(condition),
            chunks,
            ..self.plain_commit(events, changes)
        });
        let storage = &self.context.storage;
        let receipt = match storage.retry_store(|| storage.store().append(commit.clone())).await {
            Err(fault) => return Acknowledged::without_wake_ups(Err(DriverError::CommitFailed(fault))),
            Ok(AppendOutcome::Fenced) => return Acknowledged::without_wake_ups(Err(DriverError::Fenced)),
            Ok(AppendOutcome::ConditionFailed) => return Acknowledged::without_wake_ups(Ok(self.mail_seen)),
            Ok(AppendOutcome::Written(receipt)) => receipt,
        };
        self.state.apply(&event).expect(EVENT_FITS);
        self.durable = event.sequence;
        self.stored_listing = None;
        self.writer.encoder = encoder;
        let notifier = &self.context.notifier;
        notifier.committed(&self.state.id, CommitOutcome::Running, notifier.ended_by(&self.state, &event));
        let mut wake_ups = Vec::from_iter(receipt.recipients.into_iter().map(WakeUp::Mail));
        for change in &commit.changes {
            if let Change::Start(row) = change {
                wake_ups.extend([WakeUp::Mail(row.id.clone()), WakeUp::Unowned]);
            }
        }
        Acknowledged { mail: Ok(receipt.mail), wake_ups }
    }

    /// A commit of `events` and `changes`, with all its options off.
    fn plain_commit(&self, events: Vec<Record>, changes: Vec<Change>) -> Commit {
        Commit {
            id: self.state.id.clone(),
            fence: self.fence,
            after: self.durable,
            mail_seen: self.mail_seen,
            listing: None,
            release: false,
            paused_by: None,
            condition: None,
            creates: None,
            events,
            chunks: Vec::new(),
            changes,
        }
    }

    /// Returns the listing that the next commit must write, and notes that the store will hold it. Returns `None` if
    /// the store holds that listing already. A commit that lets go of the execution always writes its listing.
    fn update_listing(&mut self, release: bool) -> Option<Listing> {
        let listing = match (self.state.status, &self.listing_while_pending) {
            (Status::Pending, Some(listing)) => listing.clone(),
            (Status::Pending, None) if !release => Listing::ready(Status::Running),
            _ => listing::of(&self.state),
        };
        if !release && self.stored_listing.as_ref() == Some(&listing) {
            return None;
        }
        self.stored_listing = Some(listing.clone());
        Some(listing)
    }

    /// What watchers are told of a commit that brings the store up to the current state.
    fn commit_outcome(&self) -> CommitOutcome {
        match (self.state.status, &self.state.ending) {
            (Status::Pending | Status::Running, _) => CommitOutcome::Running,
            (Status::Completed, Some(Ending::Completed(output))) if !self.state.is_sensitive => {
                CommitOutcome::Completed(self.state.id.clone(), output.clone())
            }
            _ => CommitOutcome::Stopped,
        }
    }
}
