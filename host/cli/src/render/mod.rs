//! Prints the API's responses, as text for people or as JSON lines for scripts.
//!
//! A [`Printer`] has one method for each kind of response, and the files here group those methods by topic.
//! Results go to stdout. Warnings and hints go to stderr, so they never mix with the JSON.
//!
//! The manual's `console` blocks are tested against this text. This folder does not call the API.

mod admin;
mod authoring;
mod deployment;
mod diagnosis;
mod events;
mod executions;
mod format;
mod lifecycle;
mod links;
mod printer;
mod progress;
mod projections;
mod protection;
mod queues;
mod requests;
mod schedules;
mod view;
mod waiting;

pub use authoring::{BuiltModule, ScenarioResult};
pub use printer::Printer;
