//! Approval links: URLs with which somebody who has no token can answer one gate.
//!
//! A link's token holds its own claims, so the store keeps nothing for a link. The token is as good as the right to
//! answer, so it must never reach a log: a reader of that log would gain that right. A step's input therefore only
//! *asks* for a link, and the host adds the URL on the way to the tool.
//!
//! Nothing here reads the store or answers a gate.

mod for_tools;
mod form;
mod gate_names;
mod input_kind;
mod page;
mod summary;
mod token;

pub(crate) use for_tools::{StepLink, scrub_failure, scrub_json, scrub_text, tool_tokens_in};
pub use gate_names::is_gate_called;
pub use page::GatePage;
pub use token::{Link, LinkTerms, Opening};
