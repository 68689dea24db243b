//! The HTTP server.
//!
//! A request passes through these files in order:
//!
//! 1. `connections` accepts its connection, and serves it on one of the `loops`.
//! 2. `cors` answers it if it is a preflight. Otherwise `middleware` authenticates it, and `capacity` admits it.
//! 3. `routes` picks its handler. One generic handler, in `operations`, serves every operation. Each of the
//!    other routes has a handler of its own.
//!
//! Only the inspector's page, `/healthz`, approval links and declared webhooks need no token.
//! Handlers read request
//! bodies only through `capacity`, which bounds their size, their time and their memory.

mod a2ui;
mod backup;
mod capacity;
mod connections;
mod cors;
mod end_user_limits;
mod error;
mod inspector;
mod json;
mod link_page;
mod loops;
mod mcp;
mod middleware;
mod monitoring;
mod openapi;
mod operations;
mod routes;
mod rpc;
mod run;
mod server;
mod settings;
mod streams;
mod test_clock;
mod token_file;
mod view_streams;
mod webhooks;

pub use cors::Origin;
pub use server::Server;
pub use settings::Settings;
