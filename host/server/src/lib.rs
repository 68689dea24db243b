//! The one API behind every `loom` command.
//!
//! [`Api`] turns a request into engine commands, drives the execution while the caller waits, and
//! answers with the plain, serialisable [`views`] that users and scripts see. Those views are the
//! public format; the journal's state behind them is free to change. Nothing here prints, reads a
//! file or knows of wasmtime.

mod api;
mod reach;
mod viewing;
pub mod views;

pub use api::Api;
