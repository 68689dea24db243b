//! The schedules that are made at run time. A manifest's schedules are part of its deployment instead.

use std::sync::Arc;

use async_trait::async_trait;
use loom_journal::Millis;

use super::{fault::Result, protection::WrappedKey};

/// Keeps schedules, and finds those that are due.
#[async_trait]
pub trait Schedules: Send + Sync {
    /// Returns one schedule.
    async fn schedule(&self, name: &str) -> Result<Option<ScheduleRow>>;

    /// Returns the schedules that match `filter`, in the order of their names.
    async fn list_schedules(&self, filter: &ScheduleFilter) -> Result<Vec<ScheduleRow>>;

    /// Returns up to `limit` schedules that are due at `now`, earliest first.
    async fn due_schedules(&self, now: Millis, limit: usize) -> Result<Vec<ScheduleRow>>;

    /// Stores `new` if the schedule has the revision `old`, or does not exist and `old` is `None`. The
    /// schedule's subject must be open. Returns true if the store holds `new` afterwards.
    async fn swap_schedule(&self, old: Option<&str>, new: Arc<ScheduleRow>) -> Result<bool>;

    /// Deletes a schedule, if it exists.
    async fn delete_schedule(&self, name: &str) -> Result<()>;
}

/// A stored schedule.
#[derive(Clone, Debug, PartialEq)]
pub struct ScheduleRow {
    /// The schedule's name, after its tenant's prefix if it has a tenant.
    pub name: String,
    /// A random value that each write replaces.
    pub revision: String,
    /// The flow that it starts.
    pub flow: String,
    /// When a server must next look at it.
    pub due_at: Option<Millis>,
    /// The key that opens `body`, if the schedule has a subject. The subject's erasure deletes the schedule.
    pub wrapped_key: Option<WrappedKey>,
    /// The engine's encoding of how far the schedule has got.
    pub cursor: String,
    /// The engine's encoding of the schedule's settings and input.
    pub body: String,
    /// True while the deployment refuses the run that is due.
    pub is_refused: bool,
}

/// Selects schedules. A schedule must match every field that is set.
#[derive(Clone, Debug, Default)]
pub struct ScheduleFilter {
    /// Matches the names that begin with this text.
    pub prefix: String,
    /// Matches the names that sort after this one.
    pub after: String,
    /// Unless this is empty, matches the schedules of these flows.
    pub flows: Vec<String>,
    /// Matches the schedules of the subject with this id.
    pub subject: Option<Arc<str>>,
    /// If this is true, matches only the [refused](ScheduleRow::is_refused) schedules.
    pub is_refused: bool,
    /// The largest number of schedules to return.
    pub limit: usize,
}
