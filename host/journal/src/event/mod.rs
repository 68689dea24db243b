//! Events, and their stored and published forms.

pub mod payload;

use std::{borrow::Cow, ops::Not, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    Damaged, Digest, ExecutionId, Failure, FrameNo, Json, Millis, Proof, Sequence, Usage, payload::*,
};

/// One fact in a log.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// Its place.
    pub sequence: Sequence,
    /// Never earlier than the event before.
    pub timestamp: Millis,
    /// Its shape.
    pub meta: Meta,
    /// Its type and values.
    pub body: Body,
}

/// Which operation an event concerns. It holds none of the flow's values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    /// The operation's frame.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame: Option<FrameNo>,
    /// The operation's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Arc<str>>,
    /// The request hash, on the event that issues the frame.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hash: Option<Digest>,
    /// What the attempt that this event ends has used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// Who gave the command behind it: a token's name, or `local:USER`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Arc<str>>,
    /// On the first event that an execution wrote itself: its id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<ExecutionId>,
    /// JSON pointers, in which `*` is any key, to what a schema marks as sensitive in the payload.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitive: Vec<String>,
    /// On the event that issues a frame: the same, within its outcome.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitive_outcome: Vec<String>,
    /// The attempt that this event ends has failed, but may have changed something first.
    #[serde(skip_serializing_if = "Not::not")]
    pub took_effect: bool,
    /// The guest was handed the frame's outcome right after this event.
    #[serde(skip_serializing_if = "Not::not")]
    pub handed_over: bool,
    /// A guest chose the type, so it never folds as a kernel event.
    #[serde(skip_serializing_if = "Not::not")]
    pub domain: bool,
}

/// An event as a store keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// Its place.
    pub sequence: Sequence,
    /// When it was written.
    pub timestamp: Millis,
    /// Its type.
    pub event_type: Cow<'static, str>,
    /// [`Meta`], as JSON.
    pub metadata: String,
    /// The type's payload, as JSON or as a [`Scribe`](crate::Scribe) stores that.
    pub payload: String,
    /// Its place in the hash chain.
    pub proof: Proof,
}

/// An event as users read it.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    /// Unique among all events.
    pub id: String,
    /// The flow.
    pub workflow_id: Arc<str>,
    /// The log.
    pub execution_id: ExecutionId,
    /// Its type.
    pub event_type: String,
    /// Its place.
    pub sequence: Sequence,
    /// When it was written.
    pub timestamp: Millis,
    /// The type's payload.
    pub payload: Box<RawValue>,
    /// Its shape.
    pub metadata: Meta,
}

macro_rules! kernel_events {
    ($($name:literal => $variant:ident($payload:ty),)*) => {
        /// An event's type, with its payload.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Body {
            $(#[doc = concat!("`", $name, "`")] $variant($payload),)*
            /// A guest's `emit`: its type and payload.
            Domain(Arc<str>, Json),
        }

        impl Body {
            /// Every kernel event type. Guests may not emit these.
            pub const KERNEL_TYPES: &[&str] = &[$($name),*];

            pub(crate) fn encode(&self) -> (Cow<'static, str>, String) {
                match self {
                    $(Self::$variant(payload) => ($name.into(), to_text(payload)),)*
                    Self::Domain(event_type, payload) => (event_type.to_string().into(), payload.text().into()),
                }
            }

            fn decode(event_type: &str, payload: &str) -> serde_json::Result<Self> {
                match event_type {
                    $($name => serde_json::from_str(payload).map(Self::$variant),)*
                    _ => Err(serde::de::Error::custom(format!("unknown event type {event_type}"))),
                }
            }
        }
    };
}

kernel_events! {
    "EXECUTION_STARTED" => Started(Box<Start>),
    "EXECUTION_SUSPENDED" => Suspended(Suspension),
    "EXECUTION_BLOCKED" => Blocked(Blocked),
    "EXECUTION_RECOVERED" => Recovered(Recovery),
    "PROBATION_BEGAN" => ProbationBegan(Empty),
    "PROBATION_ENDED" => ProbationEnded(Empty),
    "EXECUTION_UNPAUSED" => Unpaused(Empty),
    "EXECUTION_RETRIED" => Retried(Revival),
    "EXECUTION_MIGRATED" => Migrated(Migration),
    "EXECUTION_FORKED" => Forked(Fork),
    "EXECUTION_IMPORTED" => Imported(Import),
    "PAYLOAD_SHREDDED" => Shredded(Empty),
    "EXECUTION_RETURNED" => Returned(Ending),
    "EXECUTION_COMPLETED" => Completed(Output),
    "EXECUTION_FAILED" => Failed(Error),
    "EXECUTION_CANCELLED" => Cancelled(Cancellation),
    "EXECUTION_CONTINUED" => Continued(Continuation),
    "CANCEL_REQUESTED" => CancelRequested(CancelRequest),
    "CANCEL_DELIVERED" => CancelDelivered(Empty),
    "STEP_STARTED" => StepStarted(Task),
    "STEP_ATTEMPTED" => StepAttempted(Attempt),
    "STEP_WITHDRAWN" => StepWithdrawn(Empty),
    "STEP_INTERRUPTED" => StepInterrupted(Empty),
    "STEP_PARKED" => StepParked(Error),
    "STEP_RETRYING" => StepRetrying(Backoff),
    "STEP_COMPLETED" => StepCompleted(Output),
    "STEP_FAILED" => StepFailed(Error),
    "EGRESS_DENIED" => EgressDenied(EgressDenial),
    "QUOTA_EXCEEDED" => QuotaExceeded(Error),
    "SAFETY_BLOCKED" => SafetyBlocked(Error),
    "EFFECT_DENIED" => EffectDenied(Unstarted),
    "EFFECT_INDOUBT" => EffectInDoubt(Error),
    "EFFECT_RESOLVED" => EffectResolved(Verdict),
    "GATE_OPENED" => GateOpened(Gate),
    "EXECUTION_RESUMED" => Resumed(Answer),
    "GATE_TIMED_OUT" => GateTimedOut(Error),
    "TIMER_SET" => TimerSet(Timer),
    "TIMER_FIRED" => TimerFired(Empty),
    "MESSAGE_AWAITED" => MessageAwaited(Receive),
    "MESSAGE_CONSUMED" => MessageConsumed(Message),
    "CHILD_STARTED" => ChildStarted(Child),
    "CHILD_DONE" => ChildDone(ChildEnd),
    "CHILD_FAILED" => ChildFailed(ChildEnd),
    "CHILD_CANCELLED" => ChildCancelled(ChildEnd),
    "DECISION_RECORDED" => DecisionRecorded(Decision),
    "PATCH_RECORDED" => PatchRecorded(Empty),
    "HANDLE_ABANDONED" => HandleAbandoned(Abandon),
    "CALL_REFUSED" => CallRefused(Unstarted),
    "CALL_HELD" => CallHeld(Unstarted),
    "OUTCOME_DELIVERED" => OutcomeDelivered(Empty),
}

impl Body {
    /// The failure that an event of this type carries.
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(it)
            | Self::StepFailed(it)
            | Self::StepParked(it)
            | Self::QuotaExceeded(it)
            | Self::SafetyBlocked(it)
            | Self::EffectInDoubt(it)
            | Self::GateTimedOut(it) => Some(&it.error),
            Self::StepRetrying(it) => Some(&it.failure),
            Self::EffectDenied(it) | Self::CallRefused(it) => it.error.as_ref(),
            Self::EffectResolved(Verdict::Error(failure)) => Some(failure),
            _ => None,
        }
    }
}

fn to_text(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("payloads have only string keys")
}

impl Event {
    /// As text, with no proof.
    pub fn encode(&self) -> Record {
        let (event_type, payload) = self.body.encode();
        let metadata = to_text(&self.meta);
        Record {
            sequence: self.sequence,
            timestamp: self.timestamp,
            event_type,
            metadata,
            payload,
            proof: Proof::default(),
        }
    }
}

impl From<Envelope> for Record {
    fn from(Envelope { sequence, timestamp, event_type, payload, metadata, .. }: Envelope) -> Self {
        Self {
            sequence,
            timestamp,
            event_type: event_type.into(),
            metadata: to_text(&metadata),
            payload: payload.get().into(),
            proof: Proof::default(),
        }
    }
}

impl Record {
    /// The inverse of [`Event::encode`].
    pub fn decode(&self) -> Result<Event, Damaged> {
        let meta = self.meta()?;
        let body = if meta.domain {
            Json::parse(&self.payload).map(|payload| Body::Domain((*self.event_type).into(), payload))
        } else {
            Body::decode(&self.event_type, &self.payload)
        };
        let body = body.map_err(|error| self.damaged(error))?;
        Ok(Event { sequence: self.sequence, timestamp: self.timestamp, meta, body })
    }

    /// The published form.
    pub fn envelope(&self, execution: &ExecutionId, flow: &Arc<str>) -> Result<Envelope, Damaged> {
        Ok(Envelope {
            id: format!("{execution}@{}", self.sequence),
            workflow_id: flow.clone(),
            execution_id: execution.clone(),
            event_type: self.event_type.to_string(),
            sequence: self.sequence,
            timestamp: self.timestamp,
            payload: serde_json::from_str(&self.payload).map_err(|error| self.damaged(error))?,
            metadata: self.meta()?,
        })
    }

    /// Its metadata alone.
    pub fn meta(&self) -> Result<Meta, Damaged> {
        serde_json::from_str(&self.metadata).map_err(|error| self.damaged(error))
    }

    fn damaged(&self, error: serde_json::Error) -> Damaged {
        Damaged { sequence: self.sequence, reason: error.to_string() }
    }
}
