//! Events: their types, their payloads and their text form.
//!
//! The host writes *kernel events*, whose types are listed in [`Body`]. A guest can add *domain events*, with
//! any other type and any payload. `docs/events.md` says when each kernel event is written.
//!
//! Type names and JSON keys are a stored format, and must not change. This folder knows nothing of the state
//! or of keys.

mod actor;
mod body;
mod frame_kind;
pub mod payload;
mod record;

use std::{ops::Not, sync::Arc};

pub use actor::{Actor, Delegation, Identity};
pub use body::Body;
pub use frame_kind::FrameKind;
pub use record::{Envelope, Proof, Record};
use serde::{Deserialize, Serialize};

use crate::values::{Digest, ExecutionId, FrameNo, Millis, Sequence, Usage};

/// One entry in an execution's log.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// The event's position in the log.
    pub sequence: Sequence,
    /// When the event was written. It is never earlier than the previous event's timestamp.
    pub timestamp: Millis,
    /// The event's metadata.
    pub meta: Meta,
    /// The event's type and payload.
    pub body: Body,
}

/// An event's metadata, which says what operation the event concerns. It holds none of the flow's values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    /// The operation's frame.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame: Option<FrameNo>,
    /// The operation's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Arc<str>>,
    /// The request hash. Only the event that issues the frame has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hash: Option<Digest>,
    /// What the attempt used, if this event ends an attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// Who gave the command that caused this event, such as a token's name or `local:USER`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Arc<str>>,
    /// What tells the caller in `by` from others with the same name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<Arc<Identity>>,
    /// The execution's id. It is set on the first event that the execution wrote itself and did not copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<ExecutionId>,
    /// JSON pointers to the fields of the payload that a schema marks as sensitive. `*` matches any key.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitive: Vec<String>,
    /// Pointers to the sensitive fields of the frame's outcome. Only the event that issues the frame has
    /// them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitive_outcome: Vec<String>,
    /// True if this event ends an attempt that failed, but may have changed something first.
    #[serde(skip_serializing_if = "Not::not")]
    pub took_effect: bool,
    /// True if the flow received the frame's outcome directly after this event.
    #[serde(skip_serializing_if = "Not::not")]
    pub handed_over: bool,
    /// True if a guest chose the event's type. Such an event is never treated as a kernel event.
    #[serde(skip_serializing_if = "Not::not")]
    pub domain: bool,
}

impl Meta {
    /// Records who gave the command that caused the event.
    #[must_use]
    pub fn authored(self, by: Option<Actor>) -> Self {
        match by {
            Some(Actor { name, identity }) => Self { by: Some(name), identity, ..self },
            None => self,
        }
    }
}

/// The error for a log that no host could have written.
#[derive(Debug, thiserror::Error)]
#[error("event {sequence} is damaged: {reason}")]
pub struct DamagedEvent {
    /// The first event that is invalid.
    pub sequence: Sequence,
    /// What is wrong with the event.
    pub reason: String,
}
