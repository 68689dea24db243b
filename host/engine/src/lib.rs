//! The kernel. It drives executions: ownership, replay, steps, timers, mail, children and endings.
//!
//! An [`Engine`] is one node. For each execution that it owns, it runs one *driver*. That is a task which holds the
//! execution's state, decides what happens next from that state alone, and writes the decision to the log.
//!
//! - Nothing is seen outside before it is on disk. An attempt with effects starts only after the store has
//!   acknowledged the commit that announces it.
//! - A guest is only ever answered from the state. A new call is journaled first and then answered as a replay
//!   would answer it, so a guest can be dropped at any moment.
//! - A fault of the store is never a flow's outcome. The engine waits out a passing fault, and after a permanent
//!   fault it sets the execution aside.
//!
//! The engine reaches the world only through a [`Store`](loom_store::Store), a [`Clock`] and a [`Runtime`]. It knows
//! nothing of WebAssembly or of sockets, so all of it can run under simulation.
//!
//! Each module below uses only the modules that come before it.

mod clock;
mod public_url;

mod config;
mod error;

pub mod storage;

pub mod links;

pub mod history;

pub mod notify;

pub mod capacity;

pub mod attempt;

pub mod guest;

pub mod catalog;

pub mod tools;

mod execution;

mod node;

mod engine;

pub mod commands;

pub use clock::{Clock, NodeClock, SystemClock, after};
pub use config::Config;
pub use engine::Engine;
pub use error::{Error, Result};
pub use execution::{By, Difference, question};
pub use public_url::{PublicUrl, parse_public_url};
pub use tools::Runtime;
