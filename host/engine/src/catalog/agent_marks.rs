//! Masking what a model writes into a sensitive field of a tool's input.
//!
//! The agent loop copies each call into its transcript, into an approval's view and into the messages that
//! it sends the model next. Those copies have no schema of their own, so they take the marks of the tools.

use std::collections::BTreeSet;

use loom_journal::{Meta, payload::Start};

use super::{Catalog, under};
use crate::guest::Request;

/// Where a list of messages holds the inputs of calls.
const IN_MESSAGES: &str = "messages/*/toolCalls/*/input";

impl Catalog {
    /// The marks within the input of any call that an agent's model may write. A flow that is no agent has none.
    fn call_marks(&self, start: &Start) -> Vec<String> {
        if !start.export.starts_with("loom.") {
            return Vec::new();
        }
        let Some((project, spec)) = self.project(start).zip(self.spec(start)) else { return Vec::new() };
        let tools = spec.tools.iter().filter_map(|name| project.tool(name));
        let marks = tools.flat_map(|tool| &tool.guards.input.sensitive);
        // A model gives an input that is no object as the argument `input`.
        BTreeSet::from_iter(marks.flat_map(|mark| [mark.clone(), format!("/input{mark}")]))
            .into_iter()
            .collect()
    }

    /// Marks the copies in the event that issues `request`, and in its outcome.
    pub(super) fn mark_agent_call(&self, start: &Start, request: &Request, meta: &mut Meta) {
        let marks = self.call_marks(start);
        if marks.is_empty() {
            return;
        }
        match request {
            Request::Emit(..) => meta.sensitive.extend(under("toolCalls/*/input", &marks)),
            Request::Suspend(_) => meta.sensitive.extend(under("view/input", &marks)),
            Request::Execute(_) => {
                meta.sensitive.extend(under(&format!("input/{IN_MESSAGES}"), &marks));
                meta.sensitive_outcome.extend(under("message/toolCalls/*/input", &marks));
            }
            _ => {}
        }
    }

    /// The marks of the messages that a conversation hands to its successor.
    pub(super) fn conversation_marks(&self, start: &Start) -> Vec<String> {
        under(IN_MESSAGES, &self.call_marks(start))
    }
}
