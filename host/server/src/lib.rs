//! The one API behind every `loom` command, and the server that offers it over HTTP.
//!
//! Each thing that can be asked is one [`Operation`]: a request type that knows its route, the
//! [`Action`] that it needs, and how to run on an [`Api`]. The HTTP routes, the OpenAPI document,
//! JSON-RPC and the [`Client`] are all made from those types, so nothing is written twice. They
//! answer with the plain [`views`], which are the public format; the journal's state behind them is
//! free to change. The invariants:
//!
//! - Every operation runs for a [`Caller`], and reaches an execution only through `Api::locate`,
//!   for which one outside the caller's tenant and flows does not exist.
//! - Whatever is answered or streamed of a log was read from the store, so it is on disk.
//! - A client can hold only so much time and memory: see [`Settings`].
//!
//! Nothing here prints or knows of wasmtime.

mod access;
mod api;
mod client;
mod early;
mod error;
mod housekeeping;
mod http;
mod mcp;
pub mod operations;
mod reach;
mod shares;
mod telemetry;
mod viewing;
pub mod views;

pub use access::{Action, Caller, Grant};
pub use api::Api;
pub use client::Client;
pub use error::{Error, ErrorCode, Result};
pub use http::{Server, Settings};
pub use mcp::Mcp;
pub use operations::Operation;
pub use telemetry::Collector;
