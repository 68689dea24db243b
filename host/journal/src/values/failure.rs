//! How an operation or a flow goes wrong. A failure is journaled; a host fault never is.

use serde::{Deserialize, Serialize};

use crate::{Json, present};

/// What a guest is handed.
pub type Outcome = Result<Json, Failure>;

/// The codes that only the host may give.
pub mod code {
    /// A step's attempt or a gate ran out of time.
    pub const TIMEOUT: &str = "loom.timeout";
    /// This execution was cancelled.
    pub const CANCELLED: &str = "loom.cancelled";
    /// A tool or child failed with a `loom.*` code of its own, which `data` holds.
    pub const FAILED: &str = "loom.failed";
    /// The manifest does not allow the call.
    pub const DENIED: &str = "loom.denied";
    /// A size, depth or memory limit was passed.
    pub const LIMIT: &str = "loom.limit";
    /// A budget is spent.
    pub const QUOTA: &str = "loom.quota";
    /// A tool's input or output failed its schema, or matched a deny pattern.
    pub const BLOCKED: &str = "loom.blocked";
    /// `loom.state` holds another revision than the one expected.
    pub const CONFLICT: &str = "loom.conflict";
    /// `loom.send` found no such execution, or one that has ended.
    pub const UNDELIVERABLE: &str = "loom.undeliverable";
    /// An input, option, schema or output is not acceptable.
    pub const INVALID: &str = "loom.invalid";
    /// The guest panicked, trapped or broke the contract.
    pub const TRAP: &str = "loom.trap";
    /// A request got no answer.
    pub const NETWORK: &str = "loom.network";
    /// An operator said that a step in doubt failed.
    pub const RESOLVED: &str = "loom.resolved";
    /// The host stopped during an attempt.
    pub const INTERRUPTED: &str = "loom.interrupted";
    /// Not the host's: every SDK gives it to an error that the guest's code did not foresee.
    pub const UNFORESEEN: &str = "error";
}

/// What a failure says about trying again.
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

/// The WIT's `failure`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// Stable and machine-readable.
    pub code: String,
    /// For people.
    pub message: String,
    /// For programs.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
    /// Whether to try again.
    pub kind: FailureKind,
    /// The least time to wait before doing so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
}

impl Failure {
    /// A failure with no data.
    pub fn new(kind: FailureKind, code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), data: None, kind, retry_after_ms: None }
    }

    /// A failure that is not worth another attempt.
    pub fn permanent(code: &str, message: impl Into<String>) -> Self {
        Self::new(FailureKind::Permanent, code, message)
    }

    /// This failure as the caller of a tool or child sees it: a `loom.*` code is wrapped, so
    /// that nobody can pass for the host.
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
