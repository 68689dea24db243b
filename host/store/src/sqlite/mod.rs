//! The SQLite backend. The store is a data folder, which the processes of one machine can share.
//!
//! Each process has one connection that writes, and a small pool of connections that read. A write
//! returns only once its transaction is on disk. This folder owns the files, connections and
//! transactions. The queries are in `sql`, and nothing here knows about PostgreSQL's connections.

mod activity;
mod adapter;
pub(crate) mod backup;
mod connection;
mod database;
pub(crate) mod folder;
mod formats;
mod keys;
mod source_folder;
mod writer;

pub(crate) use connection::transaction;
pub(crate) use database::Database;
pub(crate) use keys::KeyDatabase;
pub(crate) use source_folder::SourceFolder;
