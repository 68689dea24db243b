//! The rows of projections, and the record of which logs they have yet to fold.
//!
//! A commit leaves a *mark* on its chain for each projection that folds one of its events. A mark goes away in the
//! transaction that stores the chain's folded row. So a projection is up to date if it has no marks, and has
//! scanned the executions that are older than itself.
//!
//! All of this is a cache of the logs, and backups leave it out.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use loom_journal::{ExecutionId, Record, Sequence};

use super::{
    fault::Result,
    index_value::{IndexRange, IndexValue, Sum},
    protection::WrappedKey,
    queries::Row,
};

/// Stores and searches the rows of projections.
#[async_trait]
pub trait Projections: Send + Sync {
    /// Returns every projection that has rows, including those that have been dropped.
    async fn projections(&self) -> Result<Vec<StoredProjection>>;

    /// Drops each projection that is not in `wanted`, and adds each that is missing. Does nothing if there is a
    /// deployment after `version`. Every commit either is visible when this returns, or marks the new projections.
    async fn define_projections(&self, version: u64, wanted: Arc<[ProjectionDefinition]>) -> Result<()>;

    /// Drops a projection. Commits no longer mark it.
    async fn drop_projection(&self, id: ProjectionId) -> Result<()>;

    /// Deletes some rows of a dropped projection, and the projection itself once it has none.
    async fn sweep_projection(&self, id: ProjectionId) -> Result<()>;

    /// Marks some more of the chains that are older than the projection.
    async fn scan_for_projection(&self, id: ProjectionId) -> Result<()>;

    /// Returns the first of the marked chains from `from` on, with what is needed to fold them. Returns `None` if the
    /// projection has been dropped or set aside.
    async fn marked_chains(&self, id: ProjectionId, from: ChainKey) -> Result<Option<MarkedChains>>;

    /// Returns true if no projection has yet to fold an event of the execution `id`.
    async fn is_folded(&self, id: &ExecutionId) -> Result<bool>;

    /// Stores what has been folded. Returns false, and stores nothing, if the projection's revision has changed.
    async fn save_folded(&self, folded: Arc<Folded>) -> Result<bool>;

    /// Returns a page of rows. Returns `None` if the projection has been dropped.
    async fn projected_rows(&self, filter: Arc<RowFilter>, page: RowPage) -> Result<Option<Vec<FoundRow>>>;

    /// Counts and adds up rows. Returns `None` if the projection has been dropped.
    async fn projected_totals(&self, filter: Arc<RowFilter>, wanted: WantedTotals) -> Result<Option<Groups>>;
}

/// Identifies one build of a projection. It is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProjectionId(pub i64);

/// The store's own number for a chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChainKey(pub i64);

/// An event of a chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ChainPosition {
    /// The execution's place in its chain, from 0.
    pub generation: u64,
    /// The event in that execution's log.
    pub sequence: Sequence,
}

/// What the store must know about a projection.
#[derive(Clone, Debug)]
pub struct ProjectionDefinition {
    /// Covers everything that the rows depend on.
    pub signature: String,
    /// The flows whose chains get rows.
    pub flows: Vec<String>,
    /// The types of the events that mark a chain.
    pub events: Vec<String>,
}

/// A projection in the store.
#[derive(Clone, Debug)]
pub struct StoredProjection {
    /// The projection's id.
    pub id: ProjectionId,
    /// The signature of its definition, or `None` once it has been dropped.
    pub signature: Option<String>,
    /// True until it has marked all the chains that are older than itself.
    pub is_scanning: bool,
    /// The last of its marked chains, if it has any.
    pub last_marked: Option<ChainKey>,
    /// How many rows it has.
    pub rows: u64,
    /// If it has been set aside: the chain that it could not fold, and the reason.
    pub fault: Option<(ExecutionId, String)>,
}

/// Some chains that a projection has yet to fold.
#[derive(Debug)]
pub struct MarkedChains {
    /// The projection's revision when they were read.
    pub revision: u64,
    /// The chains, in the order of their keys.
    pub chains: Vec<MarkedChain>,
}

/// A chain that a projection has yet to fold.
#[derive(Debug)]
pub struct MarkedChain {
    /// The chain's key.
    pub key: ChainKey,
    /// The chain's latest mark.
    pub mark: ChainPosition,
    /// The chain's latest execution. It is listed as blocked if its row is damaged.
    pub head: Row,
    /// The row of the chain's latest run that has one.
    pub row: Option<ProjectedRow>,
    /// If little is left to fold, and all of it is in the head's log: at least the events that the projection folds.
    pub events: Option<Vec<Record>>,
}

/// What a projection holds for one run of a chain.
#[derive(Clone, Debug)]
pub struct ProjectedRow {
    /// The generation that began the run.
    pub run: u64,
    /// The first event that has not been folded.
    pub next: ChainPosition,
    /// The state, which is sealed if the chain has a subject.
    pub state: String,
    /// The value of each indexed field.
    pub values: Vec<IndexValue>,
}

/// The result of folding some [`MarkedChains`].
#[derive(Debug)]
pub struct Folded {
    /// The projection.
    pub projection: ProjectionId,
    /// The revision that the chains were read at.
    pub revision: u64,
    /// The rows to store.
    pub rows: Vec<RowUpdate>,
    /// The chains that are up to date, each with its latest mark.
    pub finished: Vec<(ChainKey, ChainPosition)>,
    /// Sets the projection aside, until this chain is deleted or erased.
    pub fault: Option<(ChainKey, String)>,
}

/// A new or changed row.
#[derive(Debug)]
pub struct RowUpdate {
    /// The row's chain.
    pub chain: ChainKey,
    /// The chain's tenant.
    pub tenant: Option<String>,
    /// The run's flow.
    pub flow: Arc<str>,
    /// The indexed values that the row has had, unless it is new.
    pub old_values: Option<Vec<IndexValue>>,
    /// The row.
    pub row: ProjectedRow,
}

/// Selects rows of a projection.
#[derive(Clone, Debug)]
pub struct RowFilter {
    /// The projection.
    pub projection: ProjectionId,
    /// Only this tenant's rows.
    pub tenant: Option<String>,
    /// Only the rows of these flows. An empty list means every flow.
    pub flows: Vec<String>,
    /// Only the rows of the chain that this execution belongs to.
    pub chain: Option<ExecutionId>,
    /// What the indexed fields must be, by their positions.
    pub fields: Vec<(usize, FieldTest)>,
}

/// A test of one indexed field.
#[derive(Clone, Debug)]
pub enum FieldTest {
    /// The field has one of these values.
    OneOf(Vec<IndexValue>),
    /// The field has none of these values.
    NoneOf(Vec<IndexValue>),
    /// The field is in this range.
    Within(IndexRange),
}

/// Which of the selected rows to return.
#[derive(Clone, Debug)]
pub struct RowPage {
    /// The field that orders the rows. Rows that tie, or all rows if there is no such field, go by their age.
    pub sort: Option<usize>,
    /// True if the highest and newest come first.
    pub is_descending: bool,
    /// The place of the previous page's last row.
    pub after: Option<RowPlace>,
    /// The most rows to return.
    pub limit: usize,
}

/// A row's place in the order of a [`RowPage`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowPlace {
    /// The value of the field that orders the rows. It is empty if there is no such field.
    pub value: IndexValue,
    /// The row's key.
    pub key: i64,
}

/// A row that a query has found.
#[derive(Clone, Debug)]
pub struct FoundRow {
    /// Where the row is in the order.
    pub place: RowPlace,
    /// True if the next page has a row.
    pub has_next: bool,
    /// The execution that began the run.
    pub execution: ExecutionId,
    /// The run's flow.
    pub flow: Arc<str>,
    /// The key that seals the state.
    pub wrapped_key: Option<WrappedKey>,
    /// The state.
    pub state: String,
}

/// Which totals to work out.
#[derive(Clone, Debug)]
pub struct WantedTotals {
    /// The field whose values divide the rows. Without one, there is at most one group.
    pub group_by: Option<usize>,
    /// The fields to add up.
    pub sum: Vec<usize>,
    /// The search stops once there are more groups than this.
    pub max_groups: usize,
}

/// The totals of each group, by the value that its rows share.
pub type Groups = BTreeMap<IndexValue, Totals>;

/// The count and the sums of some rows.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Totals {
    /// How many rows there are.
    pub count: i64,
    /// One sum for each field.
    pub sums: Vec<Sum>,
}

impl Totals {
    /// Adds a row that has `values` this many `times`. A negative number of times removes it.
    pub fn add(&mut self, values: &[IndexValue], times: i64) {
        self.count += times;
        self.sums.resize(values.len(), Sum::default());
        self.sums.iter_mut().zip(values).for_each(|(sum, value)| sum.add(value, times));
    }

    /// Adds the totals of other rows.
    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sums.resize(self.sums.len().max(other.sums.len()), Sum::default());
        self.sums.iter_mut().zip(&other.sums).for_each(|(sum, other)| sum.merge(*other));
    }
}
