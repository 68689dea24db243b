//! Projections. [`Projections`](crate::Projections) explains how they keep up with the logs.
//!
//! | File | Holds |
//! |---|---|
//! | `builds` | adding, dropping and listing projections |
//! | `marks` | leaving marks, and reading the marked chains |
//! | `rows` | storing and deleting rows |
//! | `totals` | the counts and sums that are kept as rows change |
//! | `search` | choosing an index, and the queries |

pub(crate) mod builds;
pub(crate) mod marks;
pub(crate) mod rows;
pub(crate) mod search;
mod totals;

use loom_journal::Sequence;

use super::{locks::Lock, values::Cells};
use crate::traits::{ChainPosition, IndexValue, ProjectionId, Result};

/// The tables that a backup leaves out.
pub(crate) const TABLES: [&str; 4] =
    ["projections", "projection_sources", "projection_marks", "projection_rows"];

const FIELD_COUNT: usize = 8;
const FIELDS: &str = "v0, v1, v2, v3, v4, v5, v6, v7";
const LOW_BITS: i64 = u32::MAX as i64;

pub(crate) fn lock(id: ProjectionId) -> Lock {
    Lock::Named("projection", id.0.to_string().into())
}

fn pack(position: ChainPosition) -> i64 {
    ((position.generation << 32) + position.sequence.0) as i64
}

fn unpack(packed: i64) -> ChainPosition {
    ChainPosition { generation: (packed >> 32) as u64, sequence: Sequence((packed & LOW_BITS) as u64) }
}

/// Reads the columns [`FIELDS`], which begin at `first`. The columns that a projection does not use are null.
fn read_values(row: &dyn Cells, first: usize) -> Result<Vec<IndexValue>> {
    let mut values = Vec::new();
    for column in first..first + FIELD_COUNT {
        values.extend(row.get::<Option<Vec<u8>>>(column)?.map(IndexValue));
    }
    Ok(values)
}
