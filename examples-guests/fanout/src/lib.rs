//! Many steps, a few at a time. After a crash, the steps in the log are not run again.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Batch {
    items: u32,
    /// How many steps may run at once.
    limit: std::num::NonZeroUsize,
}

/// Sums the squares of 1 to `items`, with a step for each.
#[loom::flow]
async fn fanout(batch: Batch) -> loom::Result<u64> {
    let steps = (1..=batch.items).map(|n| square::step(&n));
    let squares = loom::parallel(batch.limit.get(), steps).await?;
    Ok(squares.iter().sum())
}

/// Squares a number.
#[loom::tool]
fn square(n: u32) -> loom::Result<u64> {
    Ok(u64::from(n).pow(2))
}

loom::export!(flows: [fanout], tools: [square]);
