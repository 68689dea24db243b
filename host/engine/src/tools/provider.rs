//! What a provider tells the engine about its kind of tool.

use std::sync::Arc;

use async_trait::async_trait;
use loom_journal::Failure;
use loom_manifest::{ToolKind, ToolSpec};
use loom_store::Fault;
use serde_json::Value;

use crate::{attempt::Runner, error::Error};

/// What every provider says about the tools that it runs.
pub trait Provider: Send + Sync + 'static {
    /// True if this provider runs tools of `kind`.
    fn handles(&self, kind: &ToolKind) -> bool;

    /// Checks a tool's settings when the tool is deployed.
    fn check(&self, _spec: &ToolSpec) -> Result<(), String> {
        Ok(())
    }

    /// What an agent is told about the tool, unless the manifest says otherwise.
    fn describe(&self, _spec: &ToolSpec) -> Option<ToolDescription> {
        None
    }
}

/// Runs a kind of tool as attempts. The engine records each attempt, applies its timeout, checks its input and output,
/// and retries it.
///
/// The engine can tell whether a failed attempt took effect only from the notes on its
/// [`ToolCall`](crate::attempt::ToolCall). The egress broker makes those notes. A provider that sends requests in
/// another way must make them itself:
///
/// 1. Before each request, call `wait_for_lease` and `begin_request`.
/// 2. When the response arrives, call `note_exchange` and `end_request`. Without `note_exchange`, the engine does not
///    know that a write was accepted, and may repeat the write after a later failure.
/// 3. After a handshake that changed nothing, call `forget_requests`.
#[async_trait]
pub trait AttemptProvider: Provider {
    /// Readies a tool for one attempt. An error says what this host lacks, such as a secret.
    async fn prepare(&self, spec: &Arc<ToolSpec>) -> Result<Runner, String>;

    /// Says what this host lacks for running the tool, for `loom check`. Returns `None` if it lacks nothing.
    async fn missing_for(&self, spec: &Arc<ToolSpec>) -> Option<String> {
        self.prepare(spec).await.err()
    }
}

/// A tool, as it is described to a model.
pub struct ToolDescription {
    /// What the tool does.
    pub text: String,
    /// The JSON Schema of its input.
    pub input_schema: Value,
}

impl ToolDescription {
    /// Describes a tool whose input is an object with these `properties`.
    pub fn new(text: impl Into<String>, required: &[&str], properties: Value) -> Self {
        let input_schema =
            serde_json::json!({"type": "object", "required": required, "properties": properties});
        Self { text: text.into(), input_schema }
    }
}

/// Why a step cannot run its tool.
pub enum Denial {
    /// The step fails, and the flow may handle that.
    Failed(Failure),
    /// This host lacks something, such as a module, a secret or a key. The execution is blocked until a retry.
    Unavailable(String),
}

impl From<Failure> for Denial {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Fault> for Denial {
    fn from(fault: Fault) -> Self {
        Self::Unavailable(fault.to_string())
    }
}

impl From<Error> for Denial {
    fn from(error: Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}
