//! An execution that has only its first event. Its creator hands it to a driver, which then need not read it back.

use std::sync::Arc;

use loom_journal::{
    Body, Event, ExecutionId, Link, Meta, Millis, RecordEncoder, Sequence, State, payload::Start,
};
use loom_manifest::Priority;
use loom_store::{Fault, FirstWait, MailNo, NewExecution, Ticket, WrappedKey};
use tokio::sync::oneshot;

use crate::{
    catalog::{head_start, prefix_pointers},
    storage::Lease,
};

/// What a driver needs in order to write a log.
pub(crate) struct WriteContext {
    pub(crate) encoder: RecordEncoder,
    /// The execution's subject and its wrapped key, if it has a subject.
    pub(crate) wrapped_key: Option<WrappedKey>,
    /// The lease under which this node owns the log.
    pub(crate) lease: Arc<Lease>,
}

/// The row that a driver must insert with its first commit.
pub(crate) struct PendingCreate {
    pub(crate) row: Arc<NewExecution>,
    /// Tells the caller of the start whether the row was inserted.
    pub(crate) reply: oneshot::Sender<Result<bool, Fault>>,
    /// True if the driver should run on that caller's thread.
    pub(crate) stays_with_caller: bool,
}

/// An execution that this node has just created, or is about to create.
pub(crate) struct FreshExecution {
    pub(crate) state: State,
    pub(crate) writer: WriteContext,
    /// The number of the latest mail of the execution's chain.
    pub(crate) mail: MailNo,
    /// For a successor: the ticket of its chain's admission.
    pub(crate) ticket: Option<Ticket>,
    /// Set if the execution is not in the store yet.
    pub(crate) pending: Option<PendingCreate>,
}

impl FreshExecution {
    /// Builds an execution and its row. The execution gets the same keys and the same lease as `family`.
    pub(crate) fn new(
        id: ExecutionId,
        flow: Arc<str>,
        start: Start,
        now: Millis,
        family: &WriteContext,
        label: Option<Arc<str>>,
    ) -> (NewExecution, Self) {
        let mut sensitive = match &start.sensitive {
            Some(pointers) => prefix_pointers("input", &pointers.input),
            None => Vec::new(),
        };
        if start.subject.as_ref().is_some_and(|subject| subject.sensitive.is_some()) {
            sensitive.push("/subject/name".into());
        }
        // The time is moved into the past, so that an execution of any priority is due at once.
        let lowest = Priority::head_start(Priority::MAX.points()) + 60_000;
        let due_since = now.saturating_add_signed(-lowest - head_start(&start));
        let first_wait = start.not_before.map_or(FirstWait::Node(due_since), FirstWait::Delay);
        let is_unowned = start.needs_admission.is_some();
        let meta = Meta { log: Some(id.clone()), sensitive, ..Meta::default() };
        let event =
            Event { sequence: Sequence(0), timestamp: now, meta, body: Body::Started(Box::new(start)) };
        let state = State::new(id.clone(), flow.clone(), &event).expect("a start begins a log");
        let mut encoder = family.encoder.starting_after(Link::first(&flow));
        let mut chunks = Vec::new();
        let first = encoder.encode_next(&event, &mut chunks);
        let module = state.module.clone();
        let row = NewExecution {
            id,
            flow,
            module,
            first,
            chunks,
            wrapped_key: family.wrapped_key.clone(),
            label,
            is_unowned,
            first_wait,
            follows: None,
            attribute_terms: Vec::new(),
            first_mail: None,
        };
        let writer =
            WriteContext { encoder, wrapped_key: family.wrapped_key.clone(), lease: family.lease.clone() };
        (row, Self { state, writer, mail: MailNo(0), ticket: None, pending: None })
    }
}
