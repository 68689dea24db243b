//! What the state holds about one syscall.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::step::{Phase, Step};
use crate::{
    event::{
        FrameKind,
        payload::{Child, Gate, Timer},
    },
    syntax::id::frame_name,
    values::{Digest, FrameNo, Millis, Outcome, Sequence},
};

/// One syscall of a flow, with its progress and its outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// Which syscall the flow made.
    pub kind: FrameKind,
    /// The call's name. A repeated name has a number, as in `charge#1`.
    pub id: Arc<str>,
    /// The hash of the request. A replay must make a request with the same hash.
    pub hash: Digest,
    /// The tool, flow, gate or topic that the call names.
    pub target: Arc<str>,
    /// The start of the call's input.
    pub excerpt: String,
    /// When the flow made the call.
    pub issued_at: Millis,
    /// What the host does for the call.
    pub work: Work,
    /// The call's outcome, once it is known.
    pub settled: Option<Settled>,
    /// When the flow received the outcome.
    pub handed_over_at: Option<Millis>,
    /// True if the flow closed the handle without receiving the outcome.
    pub abandoned: bool,
    /// Pointers to the sensitive fields of the outcome.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sensitive_outcome: Vec<String>,
}

/// A frame's outcome, with what is needed to order it among other outcomes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    /// The outcome.
    pub outcome: Outcome,
    /// When the outcome occurred.
    pub at: Millis,
    /// The event that recorded the outcome.
    pub sequence: Sequence,
}

/// What the host does for a frame.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    /// The host does nothing. The call was answered immediately, refused, or held for a cancellation.
    None,
    /// The host runs a tool.
    Step(Box<Step>),
    /// The host waits for an answer.
    Gate(Box<Gate>),
    /// The host waits for a time.
    Timer(Timer),
    /// The host waits for a message. The frame's target is the topic.
    Receive,
    /// The host waits for a request. Once one has come, the frame's target is its name.
    Accept,
    /// The host waits for a child.
    Child(Box<Child>),
    /// The host does nothing. This execution is a fork, and the child belongs to the original execution.
    Inherited,
    /// The host closes the handle of another frame.
    Abandon(FrameNo),
}

impl Frame {
    /// Returns the frame's id without its repeat number.
    pub fn name(&self) -> &str {
        frame_name(&self.id)
    }

    /// Returns true if the frame has a handle that has been neither handed over nor abandoned.
    pub fn is_open(&self) -> bool {
        self.kind.opens_handle() && self.handed_over_at.is_none() && !self.abandoned
    }

    /// Returns true if the frame's work may be having side effects. The frame must then settle before a
    /// cancellation is delivered or the execution ends.
    pub fn must_settle(&self) -> bool {
        if self.settled.is_some() {
            return false;
        }
        match &self.work {
            Work::Step(step) => {
                matches!(step.phase, Phase::RetryOrdered | Phase::InDoubt(_)) || step.is_uncertain()
            }
            Work::Child(child) => !child.detached,
            _ => false,
        }
    }

    /// Returns true if a cancellation can fail this frame. Only a native sleep cannot fail.
    pub fn is_fallible(&self) -> bool {
        !matches!(self.work, Work::Timer(Timer { native: true, .. }))
    }

    /// Returns the step's progress, if the frame runs a tool.
    pub fn step(&self) -> Option<&Step> {
        match &self.work {
            Work::Step(step) => Some(step),
            _ => None,
        }
    }

    /// Returns true if the frame is a step that has run out of attempts and waits for an operator.
    pub fn is_exhausted(&self) -> bool {
        self.step().is_some_and(|step| matches!(step.phase, Phase::Exhausted(_)))
    }

    /// Returns true if the frame's outcome is a failure.
    pub fn has_failed(&self) -> bool {
        self.settled.as_ref().is_some_and(|settled| settled.outcome.is_err())
    }
}
