//! The failure of an operation or a flow.
//!
//! A failure is an outcome, so the log records it. A fault of the host is not a failure and is never
//! recorded.

use serde::{Deserialize, Serialize};

use super::json::{Json, present};

/// The result of an operation, as a guest receives it.
pub type Outcome = Result<Json, Failure>;

/// Failure codes. Only the host may give a code that starts with `loom.`.
pub mod code {
    /// A step's attempt or a gate ran out of time.
    pub const TIMEOUT: &str = "loom.timeout";
    /// This execution was cancelled.
    pub const CANCELLED: &str = "loom.cancelled";
    /// A tool or a child failed with a `loom.*` code of its own. `data` holds that failure.
    pub const FAILED: &str = "loom.failed";
    /// The manifest does not allow the call.
    pub const DENIED: &str = "loom.denied";
    /// A size, depth or memory limit was exceeded.
    pub const LIMIT: &str = "loom.limit";
    /// A budget is spent.
    pub const QUOTA: &str = "loom.quota";
    /// A tool's input or output failed its schema, or matched a deny pattern.
    pub const BLOCKED: &str = "loom.blocked";
    /// The revision in `loom.state` differs from the expected revision.
    pub const CONFLICT: &str = "loom.conflict";
    /// The recipient of a message or a call does not exist, has ended, or has no such handler.
    pub const UNDELIVERABLE: &str = "loom.undeliverable";
    /// A call would have closed a cycle of executions that wait for each other.
    pub const CYCLE: &str = "loom.cycle";
    /// A request began, but its execution ended before it replied.
    pub const UNANSWERED: &str = "loom.unanswered";
    /// An input, option, schema or output is invalid.
    pub const INVALID: &str = "loom.invalid";
    /// The guest panicked, trapped or broke the contract.
    pub const TRAP: &str = "loom.trap";
    /// A network request got no response.
    pub const NETWORK: &str = "loom.network";
    /// An operator resolved a step in doubt as failed.
    pub const RESOLVED: &str = "loom.resolved";
    /// The host stopped during an attempt.
    pub const INTERRUPTED: &str = "loom.interrupted";
    /// Every SDK gives this code to an error that the guest's code did not handle. It is not a host code.
    pub const UNHANDLED_ERROR: &str = "error";
}

/// Says whether a failed operation can be retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FailureKind {
    /// Another attempt would fail too.
    Permanent,
    /// The work did not take effect, and another attempt may succeed.
    Transient,
    /// The work may have taken effect.
    Unknown,
}

/// Why an operation or a flow failed. It corresponds to `failure` in the WIT.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// A stable, machine-readable code.
    pub code: String,
    /// An explanation for people.
    pub message: String,
    /// Details for programs.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
    /// Whether the operation can be retried.
    pub kind: FailureKind,
    /// The minimum time to wait before a retry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
}

impl Failure {
    /// Creates a failure with no data.
    pub fn new(kind: FailureKind, code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), data: None, kind, retry_after_ms: None }
    }

    /// Creates a failure that a retry would not fix.
    pub fn permanent(code: &str, message: impl Into<String>) -> Self {
        Self::new(FailureKind::Permanent, code, message)
    }

    /// Converts the failure of a tool or a child into the failure that its caller receives. A `loom.*` code
    /// is wrapped in [`code::FAILED`], so that a guest cannot impersonate the host.
    pub fn relayed(self) -> Self {
        if !self.code.starts_with("loom.") {
            return self;
        }
        Self { code: code::FAILED.into(), data: Some(Json::of(&self)), ..self }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}
