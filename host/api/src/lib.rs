//! Loom's operations. Every `loom` command and every API route runs one of them.
//!
//! An [`Operation`] is a request type that declares its route, the [`Action`] that it requires, and
//! how it runs. `loom-server` derives the HTTP routes, the OpenAPI document, JSON-RPC and the client
//! from these types, so each operation is written once. Operations return [`views`], which are the
//! public format. The journal's state behind the views is free to change.
//!
//! Each module imports only those below it in this table, and [`Error`].
//!
//! | Module | Owns |
//! |---|---|
//! | `api` | [`Api`], the entry point for the command line and the server |
//! | `background` | the work that a serving node does without a request |
//! | [`operations`] | every operation |
//! | `context` | what operations share: finding an execution, folding its log and waiting for it |
//! | [`views`], `access` | the shared response types; callers, grants and tokens |
//!
//! Invariants:
//!
//! - Every operation runs for a [`Caller`]. An operation that is not reserved for operators finds its
//!   execution through `Context::locate`, which reports an execution outside the caller's tenant and
//!   flows as missing.
//! - Whatever a response says about a log is already on disk.
//!
//! This crate does not open sockets, print, or depend on wasmtime.

mod access;
mod api;
mod background;
mod context;
mod error;
pub mod operations;
pub mod views;

pub use access::{Action, Caller, Grant, Maker, StoredToken, TokenStore, TokenText};
pub use api::Api;
pub use background::early_mail::Mail;
pub use context::waiting::MAX_WAIT;
pub use error::{Error, ErrorCode, Result};
pub use operations::Operation;
