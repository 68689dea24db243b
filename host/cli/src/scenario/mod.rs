//! Test scenarios, which `loom test` plays and `loom record` writes.
//!
//! A [`Scenario`] describes what happens outside a flow, and the result that is expected. The flow's real
//! component runs on the real engine, with a store in memory and a virtual clock.
//!
//! - A tool with effects never runs. The scenario must mock it.
//! - The flow is evicted at every syscall, so a scenario that passes also shows that the flow can be replayed.
//!
//! This folder does not read files or print.

mod chain;
mod clock;
mod expect;
mod format;
mod mocks;
mod play;
mod record;
mod requests;
mod run;
mod start_time;

pub use format::Scenario;
pub use play::ScenarioPlayer;
pub use record::record;
