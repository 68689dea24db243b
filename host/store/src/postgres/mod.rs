//! The PostgreSQL backend, which any number of nodes can share.
//!
//! A write takes advisory locks, so that it behaves as if it ran alone. A read runs on one snapshot.
//! This folder owns the connections, transactions and locks, and translates the SQL dialect. The
//! queries are in `sql`, and nothing here knows about SQLite's connections.

mod arrays;
mod connection;
mod database;
mod dialect;
mod faults;
mod formats;
mod notifications;
mod shared_reads;
mod tls;
mod url;
mod writers;

pub(crate) use connection::PgConnection;
pub(crate) use database::Postgres;
pub use url::DatabaseUrl;
pub(crate) use writers::WriteRoute;
