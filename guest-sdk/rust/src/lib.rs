//! Write Loom flows and tools in Rust.
//!
//! A *flow* is an `async fn` that decides what happens. A *tool* is a plain `fn` that does the work.
//! Each call from a flow to a tool is a *step*, and the host records its outcome in the execution's log.
//!
//! The host may stop a flow at any moment. It later *replays* the flow, by running it again from the
//! start. A replay reads each step's outcome from the log instead of repeating the work.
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
//! # Design
//!
//! The host implements retries, timers, the numbering of ids and replay. The SDK adds only types, and an
//! executor that turns the host's handles into futures.
//!
//! - [`Step`], [`Child`], [`Gate`], [`Sleep`] and [`Receive`] are *operations*. Each is both a builder and
//!   a future. The first poll starts the operation, and dropping the future abandons it.
//! - The executor asks the host for one completion at a time, and only when no future can make progress.
//!   The log records the order of completions, so every combinator behaves the same way on replay.
//! - [`parallel`], [`timeout`] and [`saga`] are ordinary code built on those futures. The host has no
//!   special support for them.
//! - A flow replies to requests with [`handle`], and waits for its handlers' changes with [`until`]. An
//!   [`entity`](macro@entity) is keyed state that handles one request at a time.
//! - A [`projection`](macro@projection) folds each execution's events into a state, for queries across
//!   executions.
//! - Values are converted directly to and from JSON text, so a `u64` or a `RawValue` arrives unchanged.
//!   A value that JSON cannot represent, such as NaN, fails with `loom.invalid`.

mod accept;
mod bindings;
mod call;
mod child;
mod combinators;
mod deferred;
mod dispatcher;
mod entity;
mod executor;
#[doc(hidden)]
pub mod export;
mod failure;
mod float_check;
mod gate;
pub mod http;
mod immediate;
mod inbox;
mod json;
mod key_check;
mod projection;
mod publish;
mod request;
mod saga;
mod step;
mod surface;
mod time;
pub mod tool;
mod topic;
mod until;

pub use call::{EntityRef, call, entity};
pub use child::{Child, child};
pub use combinators::{parallel, timeout};
pub use entity::entity_key;
pub use export::Ending;
pub use failure::{Failure, FailureKind, Result};
pub use futures_util as futures;
// `select!` is the biased version. The unbiased version also replays correctly, because its random number
// generator has a fixed seed. But each use advances that generator, so adding or removing one use would
// reorder the calls in every later `select!`.
pub use futures_util::{join, select_biased as select, try_join};
pub use gate::{Gate, gate};
pub use immediate::{decide, decide_with, emit, execution_id, patched, set_attributes};
pub use inbox::{Receive, receive};
pub use loom_sdk_macros::{entity, flow, projection, tool};
pub use projection::Event;
pub use publish::{Publish, publish};
pub use request::{Request, finish_requests, handle};
pub use saga::{Saga, saga};
pub use step::{Retry, Step, step};
pub use surface::{Surface, surface};
pub use time::{Sleep, sleep, sleep_until};
pub use topic::{NextMessage, Topic};
pub use until::{Until, until};
