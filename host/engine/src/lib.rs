//! Drives executions: ownership, replay, steps, timers, mail, children and endings.
//!
//! An [`Engine`] is one node. For each execution that it owns it runs one *driver*, a task that
//! holds the folded state, decides what happens next from that state alone, and writes it down.
//! Recovery is therefore no special path: a driver does the same whether its state was just
//! loaded or has been in memory all along. Its invariants:
//!
//! - Nothing is seen outside before it is on disk. An attempt with effects is launched only once
//!   the commit that announces it is acknowledged. Nothing else waits for a commit.
//! - A guest is only ever answered from the state. A new call is journaled first and then
//!   answered as a replay would answer it, so a guest can be dropped at any moment.
//! - A store fault is never a flow's outcome. A passing one is waited out, and after a permanent one
//!   the execution is set aside.
//!
//! The engine reaches the world through three traits: [`Store`](loom_store::Store), [`Clock`] and
//! [`Runtime`]. It knows nothing of WebAssembly, and all of it can run under simulation.

pub mod body;
mod budget;
mod catalog;
mod clock;
mod commands;
mod cron;
mod deploying;
mod driver;
mod effects;
mod engine;
mod error;
mod fairness;
mod guards;
pub mod guest;
mod health;
mod hints;
mod history;
mod host;
mod lease;
mod lifecycle;
mod limits;
pub mod manifest;
mod memory;
mod menu;
mod modules;
mod notice;
mod observing;
mod port;
mod protection;
mod release;
mod replay;
mod replies;
mod residents;
mod schedules;
mod schema;
mod session;
pub mod shortage;
mod throttle;
mod tool_call;
mod units;
mod watching;
mod webhooks;

pub use catalog::{Changes, Pauses, ProjectRef};
pub use clock::{Clock, SystemClock};
pub use commands::{Launch, StartRequest};
pub use deploying::{Deployed, Removal, Scope};
pub use effects::{Exchange, Refusal};
pub use engine::{Config, Engine};
pub use error::{Error, Result};
pub use guest::{Module, Runtime};
pub use history::{Sight, Visit};
pub use lifecycle::{Collected, Compacted, Export, Fate, ForkRequest, Forked, Hold, Migrated};
pub use limits::{Limits, check_event};
pub use memory::Recollection;
pub use notice::By;
pub use observing::{Ended, Observer, SpanId, Subject};
pub use port::Port;
pub use protection::{Audit, Belongings, Erasure, Keyring, Stop, correlation_hash};
pub use release::{Bundle, Release};
pub use replay::Difference;
pub use replies::{Answer, Opening, Replied};
pub use tool_call::{Report, Runner, ToolCall};
pub use units::{Rate, Size, Span};
pub use watching::{Delta, Left, Watch};
