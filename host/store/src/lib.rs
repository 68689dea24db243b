//! Where logs, mail, modules and deployments are kept.
//!
//! [`Store`] is the whole contract, and holds no policy: the engine decides what to write, and a
//! store makes each write atomic and durable before it answers. Its invariants:
//!
//! - Only an execution's owner appends, conditional on its [`Fence`] and on the tip it expects.
//! - Whatever follows from an event is in the same [`Commit`].
//! - Everyone else [posts](Store::post) to the mailbox of the execution's chain. Mail that the
//!   owner has not seen keeps the execution due, so no wake-up can be lost.
//! - Every call may be repeated after a [`Fault`], even if the first try took effect.
//! - A permanent [`Fault`] fails only the call that met it, even if that call shared a transaction.
//! - A damaged row hides no other row from a sweep or a list.
//!
//! A store never looks inside a payload or a notice.

mod early;
mod fault;
mod group;
mod lifecycle;
mod nodes;
mod postgres;
mod sql;
mod sqlite;
mod subjects;
mod types;

use std::{ops::RangeInclusive, path::Path, sync::Arc};

use async_trait::async_trait;
pub use early::*;
pub use fault::Fault;
pub use lifecycle::*;
use loom_journal::{Address, Digest, ExecutionId, Fingerprint, Millis, Packed, Record, Sequence, Usage};
pub use nodes::*;
pub use postgres::Url;
pub use sql::SqlStore;
pub use subjects::*;
pub use types::*;

/// A data folder or a database cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// It is out of reach or damaged.
    #[error("{0}")]
    Unusable(String),
    /// It is not fit for what was asked.
    #[error("{0}")]
    Refused(&'static str),
    /// A later Loom wrote it.
    #[error("it has format version {0}, and this loom reads version {reads}; upgrade loom", reads = sql::FORMAT_VERSION)]
    Newer(i64),
    /// It has this earlier format, and cannot be migrated while another process uses it.
    #[error(
        "it has format version {0}, and another process has it open; stop every earlier loom that uses it, so that this one can migrate it to version {writes}",
        writes = sql::FORMAT_VERSION
    )]
    InUse(i64),
}

impl<E: Into<Fault>> From<E> for OpenError {
    fn from(error: E) -> Self {
        Self::Unusable(error.into().message().into())
    }
}

/// A page of anything ends with the item that takes it past this.
pub const PAGE_BYTES: usize = 4 << 20;

/// A store's answer.
pub type Result<T> = std::result::Result<T, Fault>;

/// Durable storage, shared by any number of nodes.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Becomes a node. With no lease, it is alive until the result is dropped or the process dies.
    async fn join(&self) -> Result<Node>;

    /// Extends a node's lease by its length, and expels the nodes whose leases have run out.
    /// None if it has been expelled itself, which is for good.
    async fn renew(&self, node: NodeId) -> Result<Option<Renewal>>;

    /// Gives up a lease.
    async fn leave(&self, node: NodeId) -> Result<()>;

    /// Sends a line to the other nodes, which may never get it.
    fn broadcast(&self, line: String);

    /// The lines that other nodes broadcast, if this store carries any.
    fn listen(&self) -> Option<tokio::sync::broadcast::Receiver<String>>;

    /// Waits until anything may have been written, or a node may have died, since the call that gave
    /// `mark`. So nobody polls in vain. A store that cannot tell does not wait.
    async fn changed(&self, mark: Mark) -> Mark;

    /// Starts a chain, for any node to claim. False if the id is taken, or its subject is not open.
    async fn create(&self, execution: Arc<NewExecution>) -> Result<bool>;

    /// Takes an execution that is due at `now`, unless another live node owns it or `node` lacks its label.
    async fn claim(&self, id: &ExecutionId, node: &Claimant, now: Millis) -> Result<Option<Claim>>;

    /// Writes a commit.
    async fn append(&self, commit: Arc<Commit>) -> Result<Appended>;

    /// Adds mail to a chain's mailbox.
    async fn post(&self, post: Arc<Post>) -> Result<Posted>;

    /// Lists an execution as blocked for the reason `why`, with no owner and not due until it next gets
    /// mail. It does nothing unless `node` owns the execution, or could claim it at `now`.
    async fn set_aside(&self, id: &ExecutionId, node: NodeId, now: Millis, why: &str) -> Result<()>;

    /// Up to `limit` rows that have a [`Row::fault`]: those that are set aside, and the damaged among the newest.
    async fn faulty(&self, limit: usize) -> Result<Vec<Row>>;

    /// Checks that the store can be written, by a write of about `bytes` that leaves nothing behind.
    async fn probe(&self, bytes: usize) -> Result<()>;

    /// What `node` could be working on, among the descendants of `root` or everywhere. A row that is
    /// due and too damaged to name is set aside.
    async fn due(&self, node: &Claimant, root: Option<&ExecutionId>, now: Millis, room: &Room)
    -> Result<Due>;

    /// What `node` owns that is due at `now`.
    async fn owned(&self, node: NodeId, now: Millis) -> Result<Vec<ExecutionId>>;

    /// One execution's row.
    async fn find(&self, id: &ExecutionId) -> Result<Option<Row>>;

    /// The row of the latest execution in the chain that `id` belongs to.
    async fn head(&self, id: &ExecutionId) -> Result<Option<Row>>;

    /// Matching rows, newest first.
    async fn list(&self, filter: &Filter) -> Result<Vec<Row>>;

    /// Counts the executions that have not ended, and those started since `failed_since` that failed.
    async fn census(&self, failed_since: Millis) -> Result<Vec<Group>>;

    /// Up to `limit` events in order, starting at `from`. It passes over those that compaction has removed.
    async fn events(&self, id: &ExecutionId, from: Sequence, limit: usize) -> Result<Vec<Record>>;

    /// The chain's unconsumed notices after `notices`, and the topics with messages after `messages`.
    async fn mail(&self, id: &ExecutionId, notices: MailNo, messages: MailNo) -> Result<Mail>;

    /// Some of the chain's unconsumed messages of `topic` after `after`, oldest first. Empty only
    /// if there are none.
    async fn messages(&self, id: &ExecutionId, topic: &str, after: MailNo) -> Result<Vec<Message>>;

    /// An unanswered question: the one whose id is `name`, or else the oldest with that name.
    async fn question(&self, id: &ExecutionId, kind: Asks, name: &str) -> Result<Option<Question>>;

    /// Up to `limit` of `tenant`'s unanswered questions that have this correlation key.
    async fn correlated(
        &self,
        tenant: Option<&str>,
        key: &str,
        limit: usize,
    ) -> Result<Vec<(ExecutionId, Question)>>;

    /// The execution that got the reply with this `once`.
    async fn answered(&self, once: Digest) -> Result<Option<ExecutionId>>;

    /// Keeps mail until it is dropped, unless some with its id is kept already. Returns false, and keeps
    /// nothing, if it is an answer and a gate with its key has closed.
    async fn keep_early(&self, mail: Arc<EarlyMail>) -> Result<bool>;

    /// Some of the kept mail that is ripe at `now`, oldest first, after the first `skip`.
    async fn ripe_early(&self, now: Millis, skip: usize) -> Result<Vec<RipeMail>>;

    /// Drops kept mail.
    async fn drop_early(&self, id: &str) -> Result<()>;

    /// What each of these accounts has spent.
    async fn spent(&self, accounts: Vec<String>) -> Result<Vec<Usage>>;

    /// Counts an attempt at a throttled tool, if its limits allow.
    async fn take_turn(&self, request: TurnRequest) -> Result<Turned>;

    /// Ends a turn, if it was granted.
    async fn end_turn(&self, id: TurnId) -> Result<()>;

    /// What a key holds.
    async fn keyed(&self, key: &str) -> Result<Keyed>;

    /// The keys that begin with `prefix` and hold something, in order.
    async fn keys(&self, prefix: &str) -> Result<Vec<(String, Keyed)>>;

    /// How many notes a scope has, and for each term the numbers of the latest `most` that have it.
    async fn note_index(&self, scope: &str, terms: Vec<i64>, most: usize) -> Result<(u64, Vec<Vec<u64>>)>;

    /// The texts of those of these notes that exist. They count from 1.
    async fn notes(&self, scope: &str, numbers: Vec<u64>) -> Result<Vec<String>>;

    /// The text of every note of a subject.
    async fn notes_of(&self, subject: &str) -> Result<Vec<String>>;

    /// Writes a key that is at the revision before `keyed`'s. False if it then holds anything else.
    async fn swap(&self, key: &str, keyed: Keyed) -> Result<bool>;

    /// Up to `limit` rows whose ids lie between these two, in the order of their bytes.
    async fn scan(&self, after: &str, before: &str, limit: usize) -> Result<Vec<Row>>;

    /// A log's checkpoint.
    async fn checkpoint(&self, id: &ExecutionId) -> Result<Option<Packed>>;

    /// The first segment of a log's archive that goes as far as the event `at`.
    async fn segment(&self, id: &ExecutionId, at: Sequence) -> Result<Option<Packed>>;

    /// False if its id is taken, or its subject is not open.
    async fn graft(&self, graft: Arc<Graft>) -> Result<bool>;

    /// False if the log is not as it was read, has a tombstone, or would lose events under a hold.
    async fn compact(&self, compaction: Arc<Compaction>) -> Result<bool>;

    /// False if a row is not as it was read, or their root has a hold or a branch.
    async fn delete(&self, deletion: Arc<Deletion>) -> Result<bool>;

    /// Sets [`Row::hold`]. False if there is no such row.
    async fn set_hold(&self, id: &ExecutionId, hold: Option<&str>) -> Result<bool>;

    /// The branches, in order, each with the chain that it names: only with this name, or of this chain.
    async fn branches(
        &self,
        name: Option<&str>,
        of: Option<&ExecutionId>,
    ) -> Result<Vec<(String, ExecutionId)>>;

    /// False if the branch then names anything but `to`, or there is no such execution.
    async fn move_branch(&self, change: BranchMove) -> Result<bool>;

    /// Returns those that it removes.
    async fn sweep_modules(&self, sweep: ModuleSweep) -> Result<Vec<Fingerprint>>;

    /// Gives the space of what was removed back to the file system, and says how many bytes.
    async fn shrink(&self) -> Result<u64>;

    /// The bytes of each of these chunks, if it is stored.
    async fn chunks(&self, addresses: Vec<Address>) -> Result<Vec<Option<Vec<u8>>>>;

    /// The subjects with this tag, the erased last, or else all that are closing.
    async fn subjects(&self, tag: Option<&str>) -> Result<Vec<Subject>>;

    /// Moves a subject on, or adds it unless another has its tag and is not erased.
    async fn put_subject(&self, subject: Subject) -> Result<()>;

    /// The subjects that have not been erased and have no key, not even a destroyed one.
    async fn keyless_subjects(&self) -> Result<Vec<Subject>>;

    /// Ends a log with `tombstone`, fences out its owner, lists it as cancelled if it had not ended,
    /// and drops its checkpoint, mail and chunks. False if that does not follow its tip, or it has one.
    async fn shred(&self, id: &ExecutionId, tombstone: Record) -> Result<bool>;

    /// Whether a key that has been written over may live on, in a write-ahead log or a replica.
    fn leaves_copies_of_keys(&self) -> bool;

    /// The engine's text of a key. Keys are kept apart from all else.
    async fn key(&self, id: &str) -> Result<Option<String>>;

    /// The ids of all keys.
    async fn key_ids(&self) -> Result<Vec<String>>;

    /// Writes a key that is now `old`. False if it then holds anything but `new`.
    async fn swap_key(&self, id: &str, old: Option<&str>, new: &str) -> Result<bool>;

    /// Writes the keys to the empty file `path`, if there are any.
    async fn backup_keys(&self, path: &Path) -> Result<()>;

    /// Keeps a module, or notes that it is wanted again at `now`. A damaged copy is replaced.
    async fn put_module(&self, fingerprint: &Fingerprint, bytes: Arc<[u8]>, now: Millis) -> Result<()>;

    /// A kept module.
    async fn module(&self, fingerprint: &Fingerprint) -> Result<Option<Vec<u8>>>;

    /// The latest deployment among these versions.
    async fn deployment(&self, versions: RangeInclusive<u64>) -> Result<Option<Deployment>>;

    /// Adds a deployment, and makes every held execution due. False if its version is taken.
    async fn deploy(&self, deployment: Deployment) -> Result<bool>;

    /// Writes all that it holds but keys, at one instant, to the empty file `path`, while work goes on.
    async fn backup(&self, path: &Path) -> Result<()>;

    /// Gives back space that it no longer needs. A server calls this now and then. True if there will
    /// be none to give until something has [changed](Self::changed).
    async fn tidy(&self) -> Result<bool>;
}
