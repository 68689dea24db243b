//! The *shape* of an event: its payload with every value of the flow replaced by `[erased]`.
//!
//! A sealed record keeps its shape in the clear, so that the log can still be folded after its key is
//! destroyed.

use crate::{
    event::{Body, payload::*},
    values::{Digest, Failure, Json, excerpt},
};

/// The text that replaces each value in a shape.
pub const ERASED: &str = "[erased]";

fn erased() -> Json {
    Json::of(&ERASED)
}

fn erase_failure(failure: &Failure) -> Failure {
    let shape = Failure::new(failure.kind, &excerpt(&failure.code), ERASED);
    Failure { retry_after_ms: failure.retry_after_ms, ..shape }
}

fn erase_error(payload: &Error) -> Error {
    Error { error: erase_failure(&payload.error) }
}

fn erase_ending(ending: &Ending) -> Ending {
    match ending {
        Ending::Completed(_) => Ending::Completed(erased()),
        Ending::Continued(_) => Ending::Continued(erased()),
        Ending::Failed(failure) => Ending::Failed(erase_failure(failure)),
    }
}

fn erase_child_end(end: &ChildEnd) -> ChildEnd {
    ChildEnd {
        at: end.at,
        output: end.output.as_ref().map(|_| erased()),
        error: end.error.as_ref().map(erase_failure),
    }
}

fn erase_call(call: &UnstartedCall) -> UnstartedCall {
    UnstartedCall {
        kind: call.kind,
        target: call.target.clone(),
        excerpt: ERASED.into(),
        error: call.error.as_ref().map(erase_failure),
    }
}

impl Body {
    /// Returns a copy that keeps only names, codes and times. Returns `None` if an event of this type holds
    /// nothing else, and so needs no sealing.
    pub fn shape(&self) -> Option<Self> {
        Some(match self {
            Self::Started(payload) => Self::Started(Box::new(Start {
                input: erased(),
                seed: Digest(0),
                subject: None,
                surfaces: None,
                places: None,
                attributes: None,
                ..(**payload).clone()
            })),
            Self::Forked(payload) => Self::Forked(Fork { seed: Digest(0), ..payload.clone() }),
            Self::Admitted(Admission { deadline, place: Some(_) }) => {
                Self::Admitted(Admission { deadline: *deadline, place: None })
            }
            Self::Blocked(payload) => Self::Blocked(Blocked {
                on: payload.on.clone(),
                message: ERASED.into(),
                expected: None,
                actual: None,
            }),
            Self::Returned(payload) => Self::Returned(erase_ending(payload)),
            Self::Completed(_) => Self::Completed(Output { output: erased() }),
            Self::Failed(payload) => Self::Failed(erase_error(payload)),
            Self::Cancelled(payload) => Self::Cancelled(Cancellation {
                reason: ERASED.into(),
                forced: payload.forced,
                returned: payload.returned.as_ref().map(erase_ending),
            }),
            Self::CancelRequested(payload) => {
                Self::CancelRequested(CancelRequest { reason: ERASED.into(), ..*payload })
            }
            Self::StepStarted(payload) => Self::StepStarted(Task { input: erased(), ..payload.clone() }),
            Self::StepParked(payload) => Self::StepParked(erase_error(payload)),
            Self::StepRetrying(payload) => {
                Self::StepRetrying(Backoff { failure: erase_failure(&payload.failure), ..*payload })
            }
            Self::StepCompleted(_) => Self::StepCompleted(Output { output: erased() }),
            Self::StepFailed(payload) => Self::StepFailed(erase_error(payload)),
            Self::EgressDenied(_) => {
                Self::EgressDenied(EgressDenial { target: ERASED.into(), message: ERASED.into() })
            }
            Self::QuotaExceeded(payload) => Self::QuotaExceeded(erase_error(payload)),
            Self::SafetyBlocked(payload) => Self::SafetyBlocked(erase_error(payload)),
            Self::EffectDenied(payload) => Self::EffectDenied(erase_call(payload)),
            Self::EffectInDoubt(payload) => Self::EffectInDoubt(erase_error(payload)),
            Self::EffectResolved(Verdict::Output(_)) => Self::EffectResolved(Verdict::Output(erased())),
            Self::EffectResolved(Verdict::Error(payload)) => {
                Self::EffectResolved(Verdict::Error(erase_failure(payload)))
            }
            Self::GateOpened(payload) => Self::GateOpened(Gate {
                on: payload.on.clone(),
                deadline: payload.deadline,
                correlation_key: None,
                view: payload.view.as_ref().map(|_| erased()),
                answer_schema: None,
            }),
            Self::Resumed(_) => Self::Resumed(Answer { payload: erased() }),
            Self::GateTimedOut(payload) => Self::GateTimedOut(erase_error(payload)),
            Self::MessageConsumed(payload) => Self::MessageConsumed(Message {
                message_id: ERASED.into(),
                sent_at: payload.sent_at,
                payload: erased(),
            }),
            Self::HandlerRegistered(payload) => {
                Self::HandlerRegistered(Handler { name: payload.name.clone(), schema: None })
            }
            Self::HandlerStarted(payload) => Self::HandlerStarted(Box::new(HandlerStart {
                request_id: ERASED.into(),
                payload: erased(),
                ..(**payload).clone()
            })),
            Self::HandlerReturned(payload) => Self::HandlerReturned(Box::new(HandlerEnd {
                output: payload.output.as_ref().map(|_| erased()),
                error: payload.error.as_ref().map(erase_failure),
                state: payload.state.as_ref().map(|_| erased()),
                ..**payload
            })),
            Self::ChildStarted(payload) => {
                Self::ChildStarted(Child { excerpt: ERASED.into(), ..payload.clone() })
            }
            Self::ChildDone(payload) => Self::ChildDone(erase_child_end(payload)),
            Self::ChildFailed(payload) => Self::ChildFailed(erase_child_end(payload)),
            Self::ChildCancelled(payload) => Self::ChildCancelled(erase_child_end(payload)),
            Self::DecisionRecorded(_) => Self::DecisionRecorded(Decision { choice: erased(), details: None }),
            Self::CallRefused(payload) => Self::CallRefused(erase_call(payload)),
            Self::CallHeld(payload) => Self::CallHeld(erase_call(payload)),
            Self::Domain(event_type, _) => Self::Domain(event_type.clone(), erased()),
            // There is no wildcard, so that whoever adds an event type must decide whether it is sealed.
            Self::Suspended(_)
            | Self::Recovered(_)
            | Self::ProbationBegan(_)
            | Self::ProbationEnded(_)
            | Self::Unpaused(_)
            | Self::Queued(_)
            | Self::Admitted(_)
            | Self::Retried(_)
            | Self::Migrated(_)
            | Self::Imported(_)
            | Self::Shredded(_)
            | Self::Continued(_)
            | Self::CancelDelivered(_)
            | Self::StepAttempted(_)
            | Self::StepWithdrawn(_)
            | Self::StepInterrupted(_)
            | Self::EffectResolved(Verdict::Retry {})
            | Self::TimerSet(_)
            | Self::TimerFired(_)
            | Self::MessageAwaited(_)
            | Self::HandlerAwaited(_)
            | Self::PatchRecorded(_)
            | Self::HandleAbandoned(_)
            | Self::OutcomeDelivered(_) => return None,
        })
    }
}
