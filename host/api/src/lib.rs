//! The one API behind every `loom` command.
//!
//! Each thing that can be asked is one [`Operation`]: a request type that knows its route, the
//! [`Action`] that it needs, and how to run on an [`Api`]. The HTTP routes, the OpenAPI document,
//! JSON-RPC and the client are all made from those types, so nothing is written twice. They
//! answer with the plain [`views`], which are the public format; the journal's state behind them is
//! free to change. The invariants:
//!
//! - Every operation runs for a [`Caller`], and reaches an execution only through `Api::locate`,
//!   for which one outside the caller's tenant and flows does not exist.
//! - Whatever is answered or streamed of a log was read from the store, so it is on disk.
//!
//! Nothing here prints or knows of wasmtime.

mod access;
mod api;
mod background;
mod context;
mod error;
pub mod operations;
pub mod views;

pub use access::{Action, Caller, Grant, Token, mint};
pub use background::early_mail::Mail;
pub use context::{Api, waiting::LONGEST_WAIT};
pub use error::{Error, ErrorCode, Result};
pub use operations::Operation;
