//! The syntax of ids and of pointers to sensitive fields.
//!
//! The host and the built-in agent must agree on this syntax, so the crate `loom-agents` compiles this
//! folder into its WebAssembly component too. The folder may therefore use only the standard library. It may
//! not use another part of this crate.

pub mod id;
pub mod pointer;
