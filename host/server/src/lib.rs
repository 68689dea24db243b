//! The protocols that serve `loom-api`, and the client that calls it.
//!
//! The HTTP routes, the OpenAPI document, JSON-RPC and the [`Client`] are all derived from the operations'
//! types. So this crate translates requests and responses, and defines no operation of its own.
//!
//! | Module | Owns |
//! |---|---|
//! | `http` | the [`Server`]: routes, JSON-RPC, event streams, webhooks and the inspector |
//! | `mcp` | flows as the tools of an MCP server, over HTTP or standard input and output |
//! | `client` | the [`Client`], which runs an operation in this process or on a server |
//! | `oidc` | checking the JWTs of an OpenID Connect provider |
//! | `telemetry` | metrics and traces |
//! | `test_time` | the [`TestClock`], with which a test server skips time |
//! | `http_client` | the outgoing connections of `client`, `oidc` and `telemetry` |
//!
//! Invariants:
//!
//! - Whatever a stream sends of a log was read from the store, so it is already on disk.
//! - A client can hold only a bounded amount of the server's time and memory: see [`Settings`].
//!
//! This crate does not print, and does not depend on wasmtime.

mod client;
mod http;
mod http_client;
mod mcp;
mod oidc;
mod telemetry;
mod test_time;

pub use client::Client;
pub use http::{Origin, Server, Settings};
pub use mcp::Mcp;
pub use oidc::OidcConfig;
pub use telemetry::Collector;
pub use test_time::TestClock;
