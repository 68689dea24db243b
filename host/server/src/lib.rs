//! The server that offers `loom-api` over HTTP, and its client.
//!
//! A client can hold only so much time and memory: see [`Settings`].

mod client;
mod http;
mod mcp;
mod telemetry;

pub use client::Client;
pub use http::{Server, Settings};
pub use mcp::Mcp;
pub use telemetry::Collector;
