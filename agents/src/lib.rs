//! The guests that Loom ships, built as one component. It has a tool for each [model provider](models), and
//! three flows that run the [agent] loop.
//!
//! These are ordinary guests, written with the Rust SDK. They can do only what the manifest entries that they
//! run under allow. The host knows nothing about prompts or transcripts.
//!
//! Existing logs replay against this code. So every request to the host must stay the same, byte for byte.
//! That includes the text of a failure, because a flow sends failures to the model and writes them to the
//! transcript.
//!
//! The doc comments of a type that derives `JsonSchema` become the descriptions in its schema. The doc
//! comment of a flow or a tool becomes its description.

mod agent;
mod json;
mod messages;
mod models;
// The host's own rules for ids and pointers. They are included as source, because the rest of `loom-journal`
// has native dependencies and would make the component large.
#[path = "../../host/journal/src/syntax/mod.rs"]
#[allow(dead_code, reason = "only the host uses some of the functions")]
mod syntax;

use agent::{conversation, declared, spawned};
use models::{anthropic, gemini, openai};

loom::export!(flows: [spawned, declared, conversation], tools: [anthropic, openai, gemini]);
