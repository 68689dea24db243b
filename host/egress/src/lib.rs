//! The egress broker. Every HTTP request of a tool goes through it, whether the tool is a component that uses
//! `wasi:http`, a `url` tool or an MCP tool.
//!
//! A [`Broker`] turns a tool's settings into a [`Grant`] for one attempt. The attempt then makes each request
//! with [`GrantedCall::send`].
//!
//! - The broker checks a request against the tool's allowlist before it looks up a name or opens a connection.
//! - A tool sees only a placeholder for each of its secrets. `secrets/swap.rs` swaps in the value as the request
//!   leaves, and `secrets/scrub.rs` takes the value out of the response.
//! - The broker never sends a request twice, and follows no redirect.
//! - The broker notes on the attempt whether each request may have reached its server. From those notes, the
//!   engine decides whether a failed step is in doubt.
//!
//! This crate knows nothing of WebAssembly, and never touches a log.
//!
//! Each module below uses only the modules that come before it.

mod error;

pub mod body;

pub mod answer;

mod policy;

pub mod secrets;

mod client;

mod broker;

pub use body::Body;
pub use broker::{Broker, Grant, GrantedCall};
pub use client::Timeouts;
pub use error::Error;
pub use policy::CONNECTION_HEADERS;
