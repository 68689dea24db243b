//! What the state remembers of one syscall.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Digest, Failure, FrameNo, Json, Millis, Outcome, Sequence,
    payload::{Attempt, Child, Gate, Retry, Timer},
    present,
};

/// Which syscall made a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// `execute`
    Step,
    /// `suspend`
    Gate,
    /// `sleep`, or a native sleep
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
}

impl Kind {
    /// Its name. Request hashes cover it, so it never changes.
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
        }
    }

    /// Whether the call opens a handle whose outcome is handed over later.
    pub fn waits(self) -> bool {
        matches!(self, Self::Step | Self::Gate | Self::Timer | Self::Receive | Self::Child)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One syscall.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// Which one.
    pub kind: Kind,
    /// Its name, numbered on repeat.
    pub id: Arc<str>,
    /// What a replay must ask for again.
    pub hash: Digest,
    /// Its tool, flow, gate or topic.
    pub target: Arc<str>,
    /// The start of its input.
    pub excerpt: String,
    /// When it was made.
    pub issued_at: Millis,
    /// What the host does about it.
    pub work: Work,
    /// Its outcome, once known.
    pub settled: Option<Settled>,
    /// When the guest was handed that outcome.
    pub handed_over_at: Option<Millis>,
    /// Whether the guest closed the handle unanswered.
    pub abandoned: bool,
    /// What is sensitive within its outcome.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sensitive_outcome: Vec<String>,
}

/// An outcome, and its place among the others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    /// The result.
    pub outcome: Outcome,
    /// When it happened.
    pub at: Millis,
    /// The event that recorded it.
    pub sequence: Sequence,
}

/// The host's side of a frame.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    /// There is none: the call was answered at once, refused or held.
    None,
    /// Running a tool.
    Step(Box<Step>),
    /// Waiting for an answer.
    Gate(Box<Gate>),
    /// Waiting for a time.
    Timer(Timer),
    /// Waiting for a message on the frame's target.
    Receive,
    /// Waiting for a child.
    Child(Box<Child>),
    /// There is none: it is a child of the execution that this is a fork of.
    Inherited,
    /// Closing another frame's handle.
    Abandon(FrameNo),
}

/// A step's progress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// Dropped once the step succeeds, as no attempt will need it.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub input: Option<Json>,
    /// The flow's retry policy.
    pub retry: Option<Retry>,
    /// The flow's timeout.
    pub timeout_ms: Option<u64>,
    /// The number of the latest attempt.
    pub attempts: u32,
    /// How many of those came before an operator last asked for more.
    pub forgiven: u32,
    /// Whether an attempt that is over may have taken effect.
    pub doubtful: bool,
    /// Whether a failed attempt may have changed something, so that `loom retry` may not repeat the step.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub took_effect: bool,
    /// When the world could first have seen it.
    pub first_effect_at: Option<Millis>,
    /// The shortest time that any of its attempts was idempotent for.
    pub idempotent_for_ms: Option<u64>,
    /// Where it stands.
    pub phase: Phase,
}

/// Where a step stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// Waiting for room to run.
    Queued,
    /// An operator asked for another attempt, whether or not the flow still waits for it.
    Ordered,
    /// An attempt has begun.
    Running(Attempt),
    /// The next attempt is due at this time.
    Backoff(Millis),
    /// Only an operator can say what happened.
    InDoubt(Box<Failure>),
    /// Its attempts have run out, and it waits for an operator rather than fail.
    Exhausted(Box<Failure>),
    /// It has its outcome.
    Done,
}

impl Frame {
    /// Its id without the number that a repeat has.
    pub fn name(&self) -> &str {
        self.id.split('#').next().unwrap_or_default()
    }

    /// Whether the guest may still be handed this frame's outcome.
    pub fn is_open(&self) -> bool {
        self.kind.waits() && self.handed_over_at.is_none() && !self.abandoned
    }

    /// Whether the world may be changing on this frame's account, so that a cancellation or an
    /// ending must wait for it.
    pub fn is_owed(&self) -> bool {
        self.settled.is_none()
            && match &self.work {
                Work::Step(step) => match &step.phase {
                    Phase::Ordered | Phase::InDoubt(_) => true,
                    _ => step.is_uncertain(),
                },
                Work::Child(child) => !child.detached,
                _ => false,
            }
    }

    /// Whether a cancellation can fail this frame.
    pub fn is_fallible(&self) -> bool {
        !matches!(self.work, Work::Timer(Timer { native: true, .. }))
    }

    /// The step, if this is one.
    pub fn step(&self) -> Option<&Step> {
        match &self.work {
            Work::Step(step) => Some(step),
            _ => None,
        }
    }

    /// Whether it is a step that waits for an operator because its attempts have run out.
    pub fn is_exhausted(&self) -> bool {
        self.step().is_some_and(|step| matches!(step.phase, Phase::Exhausted(_)))
    }

    /// Whether its outcome is a failure.
    pub fn has_failed(&self) -> bool {
        self.settled.as_ref().is_some_and(|settled| settled.outcome.is_err())
    }
}
