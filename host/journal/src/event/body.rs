//! The list of event types, with the payload of each.

use std::{borrow::Cow, sync::Arc};

use super::payload::*;
use crate::values::{Failure, Json};

/// Declares [`Body`] and its conversions from one list of stored type names, variants and payloads.
macro_rules! kernel_events {
    ($($name:literal => $variant:ident($payload:ty),)*) => {
        /// An event's type, with its payload.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Body {
            $(#[doc = concat!("`", $name, "`")] $variant($payload),)*
            /// An event that a guest emitted. The guest chose its type and its payload.
            Domain(Arc<str>, Json),
        }

        impl Body {
            /// The names of the event types that the host writes. Guests may not emit these types.
            pub const KERNEL_TYPES: &[&str] = &[$($name),*];

            /// Returns the name of the type and the payload as JSON.
            pub(crate) fn encode(&self) -> (Cow<'static, str>, String) {
                match self {
                    $(Self::$variant(payload) => ($name.into(), payload_text(payload)),)*
                    Self::Domain(event_type, payload) => (event_type.to_string().into(), payload.text().into()),
                }
            }

            /// The inverse of [`encode`](Self::encode), for a kernel event.
            pub(super) fn decode(event_type: &str, payload: &str) -> serde_json::Result<Self> {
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
    "EXECUTION_QUEUED" => Queued(Empty),
    "EXECUTION_ADMITTED" => Admitted(Admission),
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
    "EFFECT_DENIED" => EffectDenied(UnstartedCall),
    "EFFECT_INDOUBT" => EffectInDoubt(Error),
    "EFFECT_RESOLVED" => EffectResolved(Verdict),
    "GATE_OPENED" => GateOpened(Gate),
    "EXECUTION_RESUMED" => Resumed(Answer),
    "GATE_TIMED_OUT" => GateTimedOut(Error),
    "TIMER_SET" => TimerSet(Timer),
    "TIMER_FIRED" => TimerFired(Empty),
    "MESSAGE_AWAITED" => MessageAwaited(Receive),
    "MESSAGE_CONSUMED" => MessageConsumed(Message),
    "HANDLER_REGISTERED" => HandlerRegistered(Handler),
    "HANDLER_AWAITED" => HandlerAwaited(Empty),
    "HANDLER_STARTED" => HandlerStarted(Box<HandlerStart>),
    "HANDLER_RETURNED" => HandlerReturned(Box<HandlerEnd>),
    "CHILD_STARTED" => ChildStarted(Child),
    "CHILD_DONE" => ChildDone(ChildEnd),
    "CHILD_FAILED" => ChildFailed(ChildEnd),
    "CHILD_CANCELLED" => ChildCancelled(ChildEnd),
    "DECISION_RECORDED" => DecisionRecorded(Decision),
    "PATCH_RECORDED" => PatchRecorded(Empty),
    "HANDLE_ABANDONED" => HandleAbandoned(Abandon),
    "CALL_REFUSED" => CallRefused(UnstartedCall),
    "CALL_HELD" => CallHeld(UnstartedCall),
    "OUTCOME_DELIVERED" => OutcomeDelivered(Empty),
}

impl Body {
    /// Returns the failure in the payload, if there is one.
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(payload)
            | Self::StepFailed(payload)
            | Self::StepParked(payload)
            | Self::QuotaExceeded(payload)
            | Self::SafetyBlocked(payload)
            | Self::EffectInDoubt(payload)
            | Self::GateTimedOut(payload) => Some(&payload.error),
            Self::StepRetrying(payload) => Some(&payload.failure),
            Self::EffectDenied(payload) | Self::CallRefused(payload) => payload.error.as_ref(),
            Self::EffectResolved(Verdict::Error(failure)) => Some(failure),
            Self::HandlerReturned(payload) => payload.error.as_ref(),
            _ => None,
        }
    }
}

fn payload_text(payload: &impl serde::Serialize) -> String {
    serde_json::to_string(payload).expect("payloads have only string keys")
}
