//! The kinds of syscall that the log records.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The syscall that created a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Kind")]
pub enum FrameKind {
    /// `execute`
    Step,
    /// `suspend`
    Gate,
    /// `sleep`, or the guest language's own sleep function
    Timer,
    /// `receive`
    Receive,
    /// `spawn`
    Child,
    /// `decide`
    Decision,
    /// `patched`
    Patch,
    /// `emit`
    Emit,
    /// `abandon`
    Abandon,
    /// `register`
    Handler,
    /// `accept`
    Request,
    /// `reply`
    Reply,
}

impl FrameKind {
    /// Returns the kind's name. Request hashes include the name, so it must not change.
    pub fn name(self) -> &'static str {
        match self {
            Self::Step => "step",
            Self::Gate => "gate",
            Self::Timer => "timer",
            Self::Receive => "receive",
            Self::Child => "child",
            Self::Decision => "decision",
            Self::Patch => "patch",
            Self::Emit => "emit",
            Self::Abandon => "abandon",
            Self::Handler => "handler",
            Self::Request => "request",
            Self::Reply => "reply",
        }
    }

    /// Returns true if the call opens a handle, whose outcome the flow receives later.
    pub fn opens_handle(self) -> bool {
        matches!(self, Self::Step | Self::Gate | Self::Timer | Self::Receive | Self::Child | Self::Request)
    }
}

impl fmt::Display for FrameKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
