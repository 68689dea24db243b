//! Keeping the rows of projections up to date, and querying them.
//!
//! A projection has one row for each run of a chain. The store [marks](loom_store::Projections) the chains that have
//! new events. A [`Projector`] takes a batch of marked chains, reads their unfolded events, runs the projection's code
//! once for the batch, and stores the rows. Any node may do that at any time, because the store accepts only the
//! first result for a batch.
//!
//! | File | Its job |
//! |---|---|
//! | `unfolded` | reading what a chain's row has yet to fold |
//! | `folding` | running the code, and finding the event at fault if it fails |
//! | `projector` | the passes over the marked chains, and adding and dropping projections |
//! | `queries` | rows and totals |
//!
//! A subject's state is sealed with its family's key. Its indexed texts are stored as keyed hashes.

mod folding;
mod projector;
mod queries;
mod unfolded;

pub use projector::{Build, Projector, builds, rebuild};
pub use queries::{Group, QueryRow, RowScope, query_rows, query_totals};
