//! Each execution's row, which describes the execution without a fold of its log.

use std::sync::Arc;

use async_trait::async_trait;
use loom_journal::{
    Digest, ExecutionId, Fingerprint, Link, Millis, Sequence, Status, payload::SuspendReason,
};

use super::{fault::Result, protection::WrappedKey};

/// The wake time of an execution that has work to do at once, whatever any clock says.
pub const READY: Millis = 0;

/// The [`Listing::waiting_on`] of an execution that cannot run until someone repairs what it needs.
pub const BLOCKED: &str = "__loom_blocked__";

/// Finds, lists and counts executions. No method writes.
#[async_trait]
pub trait Queries: Send + Sync {
    /// Returns one execution's row.
    async fn find(&self, id: &ExecutionId) -> Result<Option<Row>>;

    /// Returns the row of the latest execution in the chain that `id` belongs to.
    async fn find_head(&self, id: &ExecutionId) -> Result<Option<Row>>;

    /// Returns the rows that match `filter`, newest first.
    async fn list(&self, filter: &Filter) -> Result<Vec<Row>>;

    /// Returns up to `limit` rows whose ids lie strictly between `after` and `before`, in the byte
    /// order of the ids.
    async fn list_by_id(&self, after: &str, before: &str, limit: usize) -> Result<Vec<Row>>;

    /// Counts the executions that have not ended, and the failed ones that started since `failed_since`.
    async fn count_executions(&self, failed_since: Millis) -> Result<Vec<ExecutionGroup>>;
}

/// An execution's row.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// The execution's id.
    pub id: ExecutionId,
    /// The name of its flow.
    pub flow: Arc<str>,
    /// The module that it pins.
    pub module: Fingerprint,
    /// Its status, and what it waits for.
    pub listing: Listing,
    /// The sequence of its last event.
    pub tip: Sequence,
    /// The time of its first event.
    pub started_at: Millis,
    /// The time of its last event.
    pub updated_at: Millis,
    /// The last event that its checkpoint covers, or 0 if it has no checkpoint.
    pub compacted: Sequence,
    /// The event types that its compactions were told to keep.
    pub kept_types: Vec<String>,
    /// For a fork: the execution whose log was copied, and the last event of the copy. Once that
    /// execution is deleted, the id here ends in `#deleted`.
    pub forked_from: Option<(ExecutionId, Sequence)>,
    /// True if the execution came from another store. The mailbox treats its chain as ended.
    pub is_imported: bool,
    /// On a root: the engine's encoding of a legal hold on the whole family.
    pub legal_hold: Option<String>,
    /// The hash of its last event.
    pub tip_hash: Link,
    /// True if the execution is the first of a chain that has more.
    pub is_first_of_several: bool,
    /// The key that decrypts its values, if it has a subject.
    pub wrapped_key: Option<WrappedKey>,
    /// True if its last event is a tombstone.
    pub is_shredded: bool,
    /// The label that a node must have to run it.
    pub label: Option<Arc<str>>,
    /// Why the execution is [set aside](crate::Scheduling::set_aside). In a list, this field may instead
    /// say how the row is damaged. The other fields then hold only what could be read.
    pub fault: Option<Arc<str>>,
}

impl Row {
    /// True if the execution has continued as new in this store. An imported execution's successor is elsewhere.
    pub fn has_successor(&self) -> bool {
        self.listing.status == Status::Continued && !self.is_imported
    }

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

/// The part of a row that says how far an execution is and what it waits for. The owner writes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    /// The execution's status.
    pub status: Status,
    /// The name of what the execution is suspended on.
    pub waiting_on: Option<Arc<str>>,
    /// When the execution is next due. If this is `None`, only mail wakes it.
    pub wake_at: Option<Millis>,
    /// The kind of thing that the execution is suspended on.
    pub reason: Option<SuspendReason>,
    /// The code of the failure that ended the execution, or that blocks it.
    pub code: Option<Arc<str>>,
    /// The name of the step that the failure came from.
    pub step: Option<Arc<str>>,
}

impl Listing {
    /// Makes a listing that has only a status, for an execution that is not due.
    pub fn idle(status: Status) -> Self {
        Self { status, waiting_on: None, wake_at: None, reason: None, code: None, step: None }
    }

    /// Makes a listing for an execution that is due at once.
    pub fn ready(status: Status) -> Self {
        Self { wake_at: Some(READY), ..Self::idle(status) }
    }
}

/// Selects the rows of a list. A row must match every field that is set. An empty `Vec` matches all rows.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Matches the executions that have this status.
    pub status: Option<Status>,
    /// Matches the executions of any of these flows.
    pub flows: Vec<String>,
    /// Matches the executions of this tenant.
    pub tenant: Option<String>,
    /// Matches the executions that pin this module.
    pub module: Option<Fingerprint>,
    /// Matches this [`Listing::reason`].
    pub reason: Option<SuspendReason>,
    /// Matches this [`Listing::code`], or this code in a [`Question::cause`](crate::Question::cause).
    pub code: Option<String>,
    /// Matches this [`Listing::step`], or this step in a [`Question::cause`](crate::Question::cause).
    pub step: Option<String>,
    /// Matches the executions of any of these subjects.
    pub subjects: Vec<Arc<str>>,
    /// Matches the forks of any of these executions.
    pub forked_from: Vec<ExecutionId>,
    /// If true, matches only the rows that have a [`Row::legal_hold`].
    pub has_legal_hold: bool,
    /// Matches the executions that have every one of these attributes. An attribute may have several hashes,
    /// and any of them matches.
    pub attributes: Vec<Vec<Digest>>,
    /// Matches the executions whose ids begin with this text.
    pub id_prefix: Option<String>,
    /// Matches the executions that started at or after this time.
    pub since: Option<Millis>,
    /// Matches the executions that started before this time.
    pub until: Option<Millis>,
    /// Matches this [`Listing::waiting_on`], or an open question with this name.
    pub waiting_on: Option<String>,
    /// The start time and id of the last row of the previous page. The list continues after that row.
    /// If that row has been deleted, some rows may be listed again.
    pub before: Option<(Millis, ExecutionId)>,
    /// The largest number of rows to return.
    pub limit: usize,
}

/// The executions of one flow whose listings differ only in their wake times and the names of what they
/// wait on.
#[derive(Clone, Debug, PartialEq)]
pub struct ExecutionGroup {
    /// The execution that started first. Start times are compared to the second.
    pub oldest: Row,
    /// The number of executions in the group.
    pub count: u64,
}
