//! What goes into and comes out of a [`Store`](crate::Store).

use std::{collections::HashMap, sync::Arc};

use loom_journal::{
    Chunk, Digest, ExecutionId, Fingerprint, FrameNo, Link, Millis, Record, Sequence, Status, Usage,
    payload::Reason,
};

use crate::{NodeId, Seal};

/// Rises with each claim, so that an earlier owner's commits are refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fence(pub u64);

impl Fence {
    /// The fence of an execution that is owned from its creation.
    pub const FIRST: Self = Self(1);
}

/// A piece of mail's place in its chain's mailbox, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct MailNo(pub u64);

/// The wake time of an execution that has work now, whatever any clock says.
pub const READY: Millis = 0;

/// The [`Listing::waiting_on`] of an execution that cannot run until something that it needs is mended.
pub const BLOCKED: &str = "__loom_blocked__";

/// An execution to create.
#[derive(Clone, Debug)]
pub struct NewExecution {
    /// Its id.
    pub id: ExecutionId,
    /// Its flow's name.
    pub flow: Arc<str>,
    /// The module that it pins.
    pub module: Fingerprint,
    /// Sequence 0.
    pub first: Record,
    /// The chunks of its large values.
    pub chunks: Vec<Chunk>,
    /// What opens its values, if it has a subject.
    pub seal: Option<Seal>,
    /// What a node must have to run it.
    pub label: Option<Arc<str>>,
    /// Whether it is left for any node to claim, whoever creates it.
    pub is_unowned: bool,
}

/// The right to append to one execution.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// What commits must carry.
    pub fence: Fence,
    /// The execution.
    pub row: Row,
    /// The chain's latest mail.
    pub mail: MailNo,
    /// Whether the last owner died without letting go.
    pub interrupted: bool,
}

/// What lists and sweeps know of an execution without folding its log.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    /// Where it stands.
    pub status: Status,
    /// What it is suspended on.
    pub waiting_on: Option<Arc<str>>,
    /// When it is next due. With none, only mail wakes it.
    pub wake_at: Option<Millis>,
    /// What sort of thing it is suspended on.
    pub reason: Option<Reason>,
    /// The code of the failure that ended it, or that holds it up.
    pub code: Option<Arc<str>>,
    /// The name of the step that the failure came from.
    pub step: Option<Arc<str>>,
}

impl Listing {
    /// An execution with nothing to do, and nothing more to say.
    pub fn idle(status: Status) -> Self {
        Self { status, waiting_on: None, wake_at: None, reason: None, code: None, step: None }
    }

    /// An execution with work to do.
    pub fn ready(status: Status) -> Self {
        Self { wake_at: Some(READY), ..Self::idle(status) }
    }
}

/// An execution's row.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// Its id.
    pub id: ExecutionId,
    /// Its flow's name.
    pub flow: Arc<str>,
    /// The module that it pins.
    pub module: Fingerprint,
    /// Where it stands.
    pub listing: Listing,
    /// Its last event.
    pub tip: Sequence,
    /// The time of its first event.
    pub started_at: Millis,
    /// The time of its last.
    pub updated_at: Millis,
    /// The last event that its checkpoint covers, or 0 if it has none.
    pub compacted: Sequence,
    /// The types of event that its compactions have been told to keep.
    pub kept_types: Vec<String>,
    /// Whose log it began with, and through which event. Once that is deleted, its id ends in `#deleted`.
    pub forked_from: Option<(ExecutionId, Sequence)>,
    /// Whether it came from another store. Mail finds its chain ended.
    pub is_imported: bool,
    /// On a root, the engine's text of a legal hold on it and all its descendants.
    pub hold: Option<String>,
    /// That of its last event.
    pub link: Link,
    /// What opens its values, if it has a subject.
    pub seal: Option<Seal>,
    /// Whether its last event is a tombstone.
    pub is_shredded: bool,
    /// What a node must have to run it.
    pub label: Option<Arc<str>>,
    /// Why it is [set aside](crate::Store::set_aside). In a list it may instead say how the row is
    /// damaged, and the other fields then hold only what could be read.
    pub fault: Option<Arc<str>>,
}

/// Events, and all that follows from them.
#[derive(Clone, Debug)]
pub struct Commit {
    /// Whose they are.
    pub id: ExecutionId,
    /// The owner's fence.
    pub fence: Fence,
    /// The tip that the events follow.
    pub after: Sequence,
    /// The latest mail that the owner has taken into account.
    pub mail_seen: MailNo,
    /// The new listing, if it may have changed.
    pub listing: Option<Listing>,
    /// Whether the owner lets go.
    pub release: bool,
    /// The version of the deployment whose pauses hold it. Any later one makes it due.
    pub held_by: Option<u64>,
    /// What must be so for anything to be written.
    pub condition: Option<Condition>,
    /// The execution itself and its owner, if this commit is to create it, running and at [`Fence::FIRST`].
    /// It is fenced where [`Store::create`](crate::Store::create) would be false.
    pub birth: Option<(Arc<NewExecution>, NodeId)>,
    /// The events. There may be none.
    pub events: Vec<Record>,
    /// The chunks of their large values, less any that the execution has stored before.
    pub chunks: Vec<Chunk>,
    /// Their consequences, applied in order.
    pub changes: Vec<Change>,
}

/// What a built-in tool read before it decided its outcome.
#[derive(Clone, Debug)]
pub enum Condition {
    /// This key is at this revision.
    Revision(String, u64),
    /// This execution's chain has not ended.
    Unended(ExecutionId),
}

/// What a key holds, for `loom.state` or for the host. A key that was never set is at revision 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keyed {
    /// Rises with every change, deletion included.
    pub revision: u64,
    /// JSON text. It is empty if what is stored is not text.
    pub value: Option<String>,
}

/// What became of a [`Commit`].
#[derive(Clone, Debug, PartialEq)]
pub enum Appended {
    /// It is on disk.
    Written(Receipt),
    /// The execution has another owner, and nothing was written.
    Fenced,
    /// Its condition does not hold, and nothing was written.
    Unmet,
}

/// One consequence of an event.
#[derive(Clone, Debug)]
pub enum Change {
    /// Opens a question.
    Ask(Question),
    /// Closes the question of this frame.
    Close(FrameNo),
    /// Removes a notice or a message from the mailbox.
    Consume(MailNo),
    /// Adds to what an account has spent.
    Spend(String, Usage),
    /// Writes a key.
    Put(String, Keyed),
    /// Adds a note to its scope.
    Remember(Note),
    /// Deletes the notes of a scope.
    Forget(String),
    /// Notes that the execution pins another module.
    Pin(Fingerprint),
    /// Mails a chain.
    Post(Post),
    /// Starts a chain with the same owner, at [`Fence::FIRST`].
    Spawn(NewExecution),
    /// Starts this chain's next execution with the same owner, at [`Fence::FIRST`].
    Continue(NewExecution),
}

/// A note of `loom.memory`.
#[derive(Clone, Debug)]
pub struct Note {
    /// The list that it is in. A subject's begin with its id and `/`, and go when it is erased.
    pub scope: String,
    /// Its text.
    pub text: String,
    /// What it is found by, each once.
    pub terms: Vec<i64>,
}

/// A commit is on disk.
#[derive(Clone, Debug, PartialEq)]
pub struct Receipt {
    /// The chain's latest mail when it was written.
    pub mail: MailNo,
    /// The heads of the chains that it posted to.
    pub posted_to: Vec<ExecutionId>,
}

/// Whom a question is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asks {
    /// A gate, for an approver.
    Answer,
    /// A step in doubt, for an operator.
    Verdict,
}

/// A frame that takes one reply from outside.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    /// The frame.
    pub frame: FrameNo,
    /// What sort of reply.
    pub kind: Asks,
    /// The frame's id.
    pub id: Arc<str>,
    /// The gate's name, or the step's id.
    pub name: Arc<str>,
    /// Later replies are too late.
    pub deadline: Option<Millis>,
    /// The JSON Schema of the reply.
    pub schema: Option<String>,
    /// What a reply may carry to show that it means this question.
    pub digest: Digest,
    /// Another name to find it by.
    pub correlation_key: Option<String>,
    /// For a verdict: the step's name, and the code of the failure that holds it.
    pub cause: Option<(Arc<str>, Arc<str>)>,
}

/// Mail to add.
#[derive(Clone, Debug)]
pub struct Post {
    /// Any execution of the chain; for a reply, the one that asked.
    pub to: ExecutionId,
    /// The time of arrival.
    pub at: Millis,
    /// What it is.
    pub kind: PostKind,
    /// A message's payload, or the engine's own text.
    pub body: String,
}

/// The kinds of mail. Those with an `id` are accepted once under it.
#[derive(Clone, Debug)]
pub enum PostKind {
    /// For the flow's inbox.
    Message {
        /// The sender's id for it.
        id: String,
        /// Which `receive` gets it.
        topic: String,
    },
    /// A notice that answers an open question.
    Reply {
        /// Tells a repeat from a second answer.
        id: String,
        /// The question.
        frame: FrameNo,
        /// Its [`Question::digest`]. A frame may ask again, and the new question does not take this reply.
        digest: Digest,
        /// If any question has had a reply with this, the post finds its own closed.
        once: Option<Digest>,
    },
    /// A notice for a chain that has not ended.
    Notice,
    /// The same, after which it runs no more guest code, and so needs no label.
    Final,
    /// A notice that reaches a chain even after its end, though from outside only if its subject is open.
    Revival,
}

/// What became of a [`Post`].
#[derive(Clone, Debug, PartialEq)]
pub enum Posted {
    /// It is in the mailbox of this head.
    Accepted(ExecutionId),
    /// It had been accepted before.
    Duplicate(ExecutionId),
    /// The chain has ended, in this status.
    Ended(Status),
    /// The question is answered, past its deadline or closed.
    Closed,
    /// There is no such execution.
    Missing,
}

/// A reading of a mailbox.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mail {
    /// The latest mail that it covers.
    pub latest: MailNo,
    /// Notices, oldest first.
    pub notices: Vec<Notice>,
    /// Topics with new messages.
    pub topics: Vec<String>,
}

/// Mail for the engine.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    /// Its place.
    pub no: MailNo,
    /// When it arrived.
    pub at: Millis,
    /// The engine's text. It is empty if what is stored is not text.
    pub body: String,
}

/// Mail for the flow.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// Its place.
    pub no: MailNo,
    /// When it arrived.
    pub at: Millis,
    /// The sender's id for it.
    pub id: String,
    /// JSON text.
    pub payload: String,
}

/// The result of a sweep, all read at one instant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Due {
    /// Due, with no live owner.
    pub claimable: Vec<ExecutionId>,
    /// Owned by the asking node, with mail that it has not seen.
    pub mailed: Vec<ExecutionId>,
    /// The earliest wake time, whoever the owner.
    pub earliest: Option<Millis>,
    /// The earliest wake time that is still to come.
    pub upcoming: Option<Millis>,
}

/// Names one attempt's turn at a throttled tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TurnId(pub i64);

/// Asks whether an attempt at a throttled tool may begin.
#[derive(Clone, Debug)]
pub struct TurnRequest {
    /// Tells a repeat from a new request.
    pub id: TurnId,
    /// The tool.
    pub tool: String,
    /// Who would run it.
    pub node: NodeId,
    /// The time.
    pub now: Millis,
    /// At most this many turns may begin in any stretch of this many milliseconds.
    pub rate: Option<(u32, u64)>,
    /// At most this many may be under way on live nodes.
    pub concurrency: Option<u32>,
}

/// The answer to a [`TurnRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turned {
    /// It is counted, and may begin.
    Granted,
    /// The rate allows none before this time.
    TooSoon(Millis),
    /// Another must end first.
    TooMany,
}

/// Narrows a list.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Only this status.
    pub status: Option<Status>,
    /// Only these flows, if there are any.
    pub flows: Vec<String>,
    /// Only this tenant.
    pub tenant: Option<String>,
    /// Only those that pin this.
    pub module: Option<Fingerprint>,
    /// Only this [`Listing::reason`].
    pub reason: Option<Reason>,
    /// Only this [`Listing::code`], or a [`Question::cause`] with it.
    pub code: Option<String>,
    /// Only this [`Listing::step`], or a [`Question::cause`] with it.
    pub step: Option<String>,
    /// Only those of these subjects, if there are any.
    pub subjects: Vec<Arc<str>>,
    /// Only the forks of these executions, if there are any.
    pub forked_from: Vec<ExecutionId>,
    /// Only those with a [`Row::hold`].
    pub is_held: bool,
    /// Only those started at or after this time.
    pub since: Option<Millis>,
    /// Only those started before this time.
    pub until: Option<Millis>,
    /// Only those suspended on this, or with an open question of this name.
    pub waiting_on: Option<String>,
    /// Only those that come after the one with this start and id. If that is gone, some may come again.
    pub before: Option<(Millis, ExecutionId)>,
    /// At most this many.
    pub limit: usize,
}

/// Everything deployed, at one version.
#[derive(Clone, Debug, PartialEq)]
pub struct Deployment {
    /// Counts from 1.
    pub version: u64,
    /// The engine's text. It is empty if what is stored is not text.
    pub catalog: String,
}

/// How much work a sweep may bring.
#[derive(Clone, Debug, Default)]
pub struct Room {
    /// For each tenant that is not in `others`. Executions with no tenant count as the tenant "".
    pub each: usize,
    /// For the rest.
    pub others: HashMap<String, usize>,
}

impl Room {
    /// The same for every tenant.
    pub fn each(each: usize) -> Self {
        Self { each, others: HashMap::new() }
    }

    /// For `tenant`.
    pub fn of(&self, tenant: &str) -> usize {
        self.others.get(tenant).copied().unwrap_or(self.each)
    }
}

/// Executions of one flow that have the same listing, but for wake times and the names of waits.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// The one that started first, to the second.
    pub oldest: Row,
    /// How many there are.
    pub count: u64,
}

impl Row {
    /// True if the log has its last event, unless somebody retries the execution.
    pub fn is_closed(&self) -> bool {
        self.is_imported || self.listing.status.is_terminal()
    }

    /// True if the execution will do nothing more. A failed execution that has just been retried is still listed
    /// as failed, but it is due, so it has not ended. An imported execution never runs, so it has ended.
    pub fn has_ended(&self) -> bool {
        self.is_imported || (self.listing.status.is_terminal() && self.listing.wake_at.is_none())
    }
}
