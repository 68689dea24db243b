//! The guests that Loom ships, as one component: a tool for each [provider of models](models), and
//! the [agent] loop as three flows.
//!
//! They are ordinary guests, written on the Rust SDK. They have no authority but that of the entries
//! that they run under, and the host knows nothing of a prompt or a transcript.

mod agent;
mod messages;
mod models;

use agent::{conversation, declared, spawned};
use models::{anthropic, gemini, openai};

loom::export!(flows: [spawned, declared, conversation], tools: [anthropic, openai, gemini]);
