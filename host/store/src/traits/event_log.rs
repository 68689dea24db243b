//! Each execution's log of events, and the commits that extend it.

use std::sync::Arc;

use async_trait::async_trait;
use loom_journal::{
    Chunk, ChunkAddress, Digest, ExecutionId, Fingerprint, FrameNo, Millis, Packed, Record, Sequence, Usage,
};

use super::{
    fault::Result,
    mailbox::{MailNo, NewMail, Question},
    nodes::NodeId,
    protection::WrappedKey,
    queries::Listing,
    queues::{NewTicket, QueueChange, QueueNews},
    requests::CallEdge,
    state::{MemoryNote, VersionedValue},
    tasks::NewTask,
};

/// The size limit of a page of events or messages. A page ends with the item that takes it past this limit.
pub const PAGE_BYTES: usize = 4 << 20;

/// Creates executions, appends to their logs, and reads the logs back.
#[async_trait]
pub trait EventLog: Send + Sync {
    /// Starts a chain that any node may claim. Returns false if the id is taken, or if the execution's
    /// subject is not open, or if the execution that it [follows](NewExecution::follows) has not ended.
    async fn create(&self, execution: Arc<NewExecution>) -> Result<bool>;

    /// Writes all of a commit, or nothing.
    async fn append(&self, commit: Arc<Commit>) -> Result<AppendOutcome>;

    /// Returns up to `limit` events in order, starting at `from`. It skips those that compaction has removed.
    async fn events(&self, id: &ExecutionId, from: Sequence, limit: usize) -> Result<Vec<Record>>;

    /// Returns the log's checkpoint, if the log has been compacted.
    async fn checkpoint(&self, id: &ExecutionId) -> Result<Option<Packed>>;

    /// Returns the first segment of the log's archive that ends at or after the event `at`.
    async fn segment(&self, id: &ExecutionId, at: Sequence) -> Result<Option<Packed>>;

    /// Returns the bytes of each of these chunks, or `None` for a chunk that is not stored.
    async fn chunks(&self, addresses: Vec<ChunkAddress>) -> Result<Vec<Option<Vec<u8>>>>;
}

/// A fencing token. It increases with each claim, so the store can refuse the commits of an earlier owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fence(pub u64);

impl Fence {
    /// The fence of an execution that has had its owner since it was created.
    pub const FIRST: Self = Self(1);
}

/// An execution to create.
#[derive(Clone, Debug)]
pub struct NewExecution {
    /// The execution's id.
    pub id: ExecutionId,
    /// The name of its flow.
    pub flow: Arc<str>,
    /// The module that it pins.
    pub module: Fingerprint,
    /// Its first event, which has sequence 0.
    pub first: Record,
    /// The chunks of its large values.
    pub chunks: Vec<Chunk>,
    /// The key that decrypts its values, if it has a subject.
    pub wrapped_key: Option<WrappedKey>,
    /// The label that a node must have to run it.
    pub label: Option<Arc<str>>,
    /// True if any node may claim it. Otherwise, if a commit creates it, it has that commit's owner.
    pub is_unowned: bool,
    /// What it waits for, if it has no owner.
    pub first_wait: FirstWait,
    /// If this is set, the execution becomes the head of a chain that has ended.
    pub follows: Option<EndedRun>,
    /// The hashes of its attributes. A successor has its predecessor's instead.
    pub attribute_terms: Vec<Digest>,
    /// Mail that its mailbox gets in the same write. Only an execution with no owner may have this.
    pub first_mail: Option<NewMail>,
}

/// What an execution that has no owner waits for before its first claim.
#[derive(Clone, Debug)]
pub enum FirstWait {
    /// It waits only for a node. It is due since this time, which is past. A node takes the earliest first.
    Node(Millis),
    /// It is delayed until this time.
    Delay(Millis),
    /// It waits in a queue.
    Queue(NewTicket),
}

/// The last execution of a chain that has ended and is started anew.
#[derive(Clone, Debug)]
pub struct EndedRun {
    /// The execution's id.
    pub head: ExecutionId,
    /// The prefix of the chain's budget accounts. The store deletes those, and the chain's mail.
    pub accounts: String,
    /// When the execution is deleted, if it is an entity's.
    pub prune_at: Option<Millis>,
}

/// One atomic write to a log: some events, and everything that follows from them.
#[derive(Clone, Debug)]
pub struct Commit {
    /// The execution whose log gets the events.
    pub id: ExecutionId,
    /// The owner's fence.
    pub fence: Fence,
    /// The tip that the events follow.
    pub after: Sequence,
    /// The latest mail that the owner has taken into account.
    pub mail_seen: MailNo,
    /// The new listing, or `None` if the listing has not changed.
    pub listing: Option<Listing>,
    /// True if the owner gives up the execution with this commit.
    pub release: bool,
    /// If the execution is paused, the version of the deployment that pauses it. Any later deployment
    /// makes the execution due.
    pub paused_by: Option<u64>,
    /// The store writes nothing unless this condition holds.
    pub condition: Option<Condition>,
    /// The execution and its owner, if this commit also creates the execution. The execution starts as
    /// running, at [`Fence::FIRST`]. The commit is fenced in the cases where [`EventLog::create`] returns
    /// false.
    pub creates: Option<(Arc<NewExecution>, NodeId)>,
    /// The events. There may be none.
    pub events: Vec<Record>,
    /// The chunks of the events' large values, except those that the execution has stored before.
    pub chunks: Vec<Chunk>,
    /// The consequences of the events. The store applies them in order.
    pub changes: Vec<Change>,
}

/// A fact that a built-in tool read before it decided its outcome. The fact must still hold at the commit.
#[derive(Clone, Debug)]
pub enum Condition {
    /// The value of this key has this revision.
    Revision(String, u64),
    /// This execution's chain has not ended.
    NotEnded(ExecutionId),
    /// [`EventLog::create`] would accept this execution.
    CanCreate(Arc<NewExecution>),
    /// The target of this call does not wait for its source.
    NoCycle(CallEdge),
    /// Each of these conditions holds.
    All(Vec<Condition>),
}

/// One consequence of an event.
#[derive(Clone, Debug)]
pub enum Change {
    /// Opens a question.
    OpenQuestion(Question),
    /// Closes the question of this frame.
    CloseQuestion(FrameNo),
    /// Removes a notice or a message from the mailbox.
    ConsumeMail(MailNo),
    /// Adds to what a budget account has spent.
    Spend(String, Usage),
    /// Writes the value of a key.
    PutValue(String, VersionedValue),
    /// Adds a note to its scope.
    AddNote(MemoryNote),
    /// Deletes the notes of a scope.
    DeleteNotes(String),
    /// Records that the execution pins a different module.
    PinModule(Fingerprint),
    /// Sends mail to a chain.
    SendMail(NewMail),
    /// Changes one of the execution's tickets.
    Queue(QueueChange),
    /// Starts a new chain with the same owner, at [`Fence::FIRST`].
    Spawn(NewExecution),
    /// Starts the next execution of this chain with the same owner, at [`Fence::FIRST`].
    Continue(NewExecution),
    /// Starts a chain of another family, with no owner. The commit must have [`Condition::CanCreate`].
    Start(Arc<NewExecution>),
    /// Records that the chain has begun a request.
    BeginRequest {
        /// The request's id.
        id: Arc<str>,
        /// The event that began the request.
        start: Sequence,
        /// The event that holds the reply, if it is in the same commit.
        reply: Option<Sequence>,
    },
    /// Records which event holds the reply to the request of this id.
    EndRequest(Arc<str>, Sequence),
    /// Offers a task to workers.
    OfferTask(NewTask),
    /// Records that the step of this frame waits for another chain.
    AddCall(FrameNo, CallEdge),
    /// Records that this step of another execution no longer waits for this chain.
    AnswerCall(ExecutionId, FrameNo),
    /// Deletes the task or the call of the step of this frame.
    EndDispatch(FrameNo),
    /// Replaces the hashes of the execution's attributes.
    SetAttributes(Vec<Digest>),
    /// Sets when the execution, which is a past execution of an entity, is deleted.
    PruneAt(Millis),
}

/// The result of [`EventLog::append`].
#[derive(Clone, Debug, PartialEq)]
pub enum AppendOutcome {
    /// The commit is on disk.
    Written(Receipt),
    /// The writer does not own the execution. Nothing was written.
    Fenced,
    /// The commit's condition does not hold. Nothing was written.
    ConditionFailed,
}

/// What the owner learns when its commit is on disk.
#[derive(Clone, Debug, PartialEq)]
pub struct Receipt {
    /// The number of the chain's latest mail at the time of the commit.
    pub mail: MailNo,
    /// The heads of the chains that the commit sent mail to.
    pub recipients: Vec<ExecutionId>,
    /// What the commit has done to the queues.
    pub queues: QueueNews,
}
