//! Marking the values that a model writes into the sensitive fields of a tool's input.
//!
//! The agent loop copies each tool call into its transcript, into an approval's view, and into the next
//! messages that it sends to the model. Those copies have no schema of their own, so they take the
//! [marks](super::marks) of the agent's tools.

use std::collections::BTreeSet;

use loom_journal::{Meta, payload::Start};

use super::{Catalog, prefix_pointers};
use crate::guest::Request;

/// The path to the inputs of the tool calls in a list of messages.
const INPUTS_IN_MESSAGES: &str = "messages/*/toolCalls/*/input";

/// Marks the copies of tool calls in the event that records `request`, and in the request's outcome.
pub(super) fn mark_copies(catalog: &Catalog, start: &Start, request: &Request, meta: &mut Meta) {
    let marks = tool_input_marks(catalog, start);
    if marks.is_empty() {
        return;
    }
    match request {
        Request::Emit(..) => meta.sensitive.extend(prefix_pointers("toolCalls/*/input", &marks)),
        Request::Suspend(_) => meta.sensitive.extend(prefix_pointers("view/input", &marks)),
        Request::Execute(_) => {
            meta.sensitive.extend(prefix_pointers(&format!("input/{INPUTS_IN_MESSAGES}"), &marks));
            meta.sensitive_outcome.extend(prefix_pointers("message/toolCalls/*/input", &marks));
        }
        _ => {}
    }
}

/// The marks within the messages that a conversation passes to its successor.
pub(super) fn conversation_marks(catalog: &Catalog, start: &Start) -> Vec<String> {
    prefix_pointers(INPUTS_IN_MESSAGES, &tool_input_marks(catalog, start))
}

/// The marks within the input of every tool that an agent's model may call. Other flows have none.
fn tool_input_marks(catalog: &Catalog, start: &Start) -> Vec<String> {
    let is_agent = start.export.starts_with("loom.");
    if !is_agent {
        return Vec::new();
    }
    let Some(project) = catalog.project(start) else { return Vec::new() };
    let Some(spec) = catalog.spec(start) else { return Vec::new() };
    let mut marks = BTreeSet::new();
    for tool in spec.tools.iter().filter_map(|name| project.tool(name)) {
        for mark in &tool.guards.input.sensitive {
            marks.insert(mark.clone());
            // If a tool's input is not an object, the model passes it as the argument `input`.
            marks.insert(format!("/input{mark}"));
        }
    }
    marks.into_iter().collect()
}
