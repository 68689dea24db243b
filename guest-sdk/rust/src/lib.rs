//! Write Loom flows and tools in Rust.
//!
//! A *flow* is an `async fn` that the host may stop at any moment and later rebuild by running it
//! again against its log. A *tool* is a plain `fn` that does the real work. A flow calls it as a
//! *step*, whose outcome is journaled, so a replay reads the outcome instead of repeating the work.
//!
//! ```no_run
//! #[loom::tool]
//! fn double(n: u64) -> loom::Result<u64> {
//!     Ok(n * 2)
//! }
//!
//! #[loom::flow]
//! async fn tomorrow(n: u64) -> loom::Result<u64> {
//!     loom::sleep(std::time::Duration::from_secs(86_400)).await?;
//!     double::step(&n).await
//! }
//!
//! loom::export!(flows: [tomorrow], tools: [double]);
//! # fn main() {}
//! ```
//!
//! The SDK is thin: retries, timers, the numbering of ids and replay are the host's. It adds types,
//! and an executor that turns the host's handles into futures.
//!
//! - [`Step`], [`Child`], [`Gate`], [`Sleep`] and [`Receive`] are each a builder and a future. The
//!   first poll opens a handle, and dropping the future abandons it.
//! - The executor asks the host for one completion at a time, and only when nothing can run. The log
//!   records that order, so any combinator behaves on replay as it did the first time.
//! - [`parallel`], [`timeout`] and [`saga`] are plain code over those futures. The host does not know them.
//! - Values go straight between their type and JSON text, so a `u64` or a `RawValue` arrives unchanged.
//!   A value that JSON cannot hold, such as NaN, fails with `loom.invalid`.

mod bindings;
mod child;
mod combine;
mod executor;
#[doc(hidden)]
pub mod export;
mod failure;
mod finite;
mod gate;
pub mod http;
mod inbox;
mod json;
mod record;
mod saga;
mod spelling;
mod step;
mod surface;
mod time;
pub mod tool;
mod unheard;

pub use child::{Child, child};
pub use combine::{parallel, timeout};
pub use export::Ending;
pub use failure::{Failure, FailureKind, Result};
pub use futures_util as futures;
// The unbiased `select!` replays too, as its generator has a fixed seed. But each use advances that
// generator, so an edit would reorder the calls of every later `select!`.
pub use futures_util::{join, select_biased as select, try_join};
pub use gate::{Gate, gate};
pub use inbox::{Receive, receive};
pub use loom_sdk_macros::{flow, tool};
pub use record::{decide, decide_with, emit, execution_id, patched};
pub use saga::{Saga, saga};
pub use step::{Retry, Step, step};
pub use surface::{Surface, surface};
pub use time::{Sleep, sleep, sleep_until};
