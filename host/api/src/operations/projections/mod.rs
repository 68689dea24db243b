//! Querying, listing and rebuilding projections.

mod builds;
mod query;

pub(crate) use builds::describe_set_aside;
pub use builds::{ListProjections, ProjectionList, ProjectionStatus, ProjectionView, RebuildProjection};
pub use query::{GroupTotals, ProjectedState, Query, QueryResult, TotalsView};
pub(crate) use query::{query_as_json, state_of};

use super::OperationVisitor;

pub(super) fn visit_all(visitor: &mut impl OperationVisitor) {
    visitor.visit::<Query>();
    visitor.visit::<ListProjections>();
    visitor.visit::<RebuildProjection>();
}
