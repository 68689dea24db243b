//! What is left of an event without its values. It stays in the clear, so that a log still folds
//! once its key is gone.

use crate::{Body, Digest, Failure, Json, excerpt, payload::*};

/// Stands for each value.
pub const ERASED: &str = "[erased]";

fn gone() -> Json {
    Json::of(&ERASED)
}

fn failure(it: &Failure) -> Failure {
    Failure { retry_after_ms: it.retry_after_ms, ..Failure::new(it.kind, &excerpt(&it.code), ERASED) }
}

fn ending(it: &Ending) -> Ending {
    match it {
        Ending::Completed(_) => Ending::Completed(gone()),
        Ending::Continued(_) => Ending::Continued(gone()),
        Ending::Failed(it) => Ending::Failed(failure(it)),
    }
}

impl Body {
    /// It with names, codes and times alone, or `None` if its type has no more than those.
    pub fn shape(&self) -> Option<Self> {
        let error = |it: &Error| Error { error: failure(&it.error) };
        let end = |it: &ChildEnd| ChildEnd {
            at: it.at,
            output: it.output.as_ref().map(|_| gone()),
            error: it.error.as_ref().map(failure),
        };
        let unstarted = |it: &Unstarted| Unstarted {
            kind: it.kind,
            target: it.target.clone(),
            excerpt: ERASED.into(),
            error: it.error.as_ref().map(failure),
        };
        Some(match self {
            Self::Started(it) => Self::Started(Box::new(Start {
                input: gone(),
                seed: Digest(0),
                subject: None,
                surfaces: None,
                ..(**it).clone()
            })),
            Self::Forked(it) => Self::Forked(Fork { seed: Digest(0), ..it.clone() }),
            Self::Blocked(it) => Self::Blocked(Blocked {
                on: it.on.clone(),
                message: ERASED.into(),
                expected: None,
                actual: None,
            }),
            Self::Returned(it) => Self::Returned(ending(it)),
            Self::Completed(_) => Self::Completed(Output { output: gone() }),
            Self::Failed(it) => Self::Failed(error(it)),
            Self::Cancelled(it) => Self::Cancelled(Cancellation {
                reason: ERASED.into(),
                forced: it.forced,
                returned: it.returned.as_ref().map(ending),
            }),
            Self::CancelRequested(it) => {
                Self::CancelRequested(CancelRequest { reason: ERASED.into(), ..*it })
            }
            Self::StepStarted(it) => Self::StepStarted(Task { input: gone(), ..it.clone() }),
            Self::StepParked(it) => Self::StepParked(error(it)),
            Self::StepRetrying(it) => Self::StepRetrying(Backoff { failure: failure(&it.failure), ..*it }),
            Self::StepCompleted(_) => Self::StepCompleted(Output { output: gone() }),
            Self::StepFailed(it) => Self::StepFailed(error(it)),
            Self::EgressDenied(_) => {
                Self::EgressDenied(EgressDenial { target: ERASED.into(), message: ERASED.into() })
            }
            Self::QuotaExceeded(it) => Self::QuotaExceeded(error(it)),
            Self::SafetyBlocked(it) => Self::SafetyBlocked(error(it)),
            Self::EffectDenied(it) => Self::EffectDenied(unstarted(it)),
            Self::EffectInDoubt(it) => Self::EffectInDoubt(error(it)),
            Self::EffectResolved(Verdict::Output(_)) => Self::EffectResolved(Verdict::Output(gone())),
            Self::EffectResolved(Verdict::Error(it)) => Self::EffectResolved(Verdict::Error(failure(it))),
            Self::GateOpened(it) => Self::GateOpened(Gate {
                on: it.on.clone(),
                deadline: it.deadline,
                correlation_key: None,
                view: it.view.as_ref().map(|_| gone()),
                answer_schema: None,
            }),
            Self::Resumed(_) => Self::Resumed(Answer { payload: gone() }),
            Self::GateTimedOut(it) => Self::GateTimedOut(error(it)),
            Self::MessageConsumed(it) => Self::MessageConsumed(Message {
                message_id: ERASED.into(),
                sent_at: it.sent_at,
                payload: gone(),
            }),
            Self::ChildStarted(it) => Self::ChildStarted(Child { excerpt: ERASED.into(), ..it.clone() }),
            Self::ChildDone(it) => Self::ChildDone(end(it)),
            Self::ChildFailed(it) => Self::ChildFailed(end(it)),
            Self::ChildCancelled(it) => Self::ChildCancelled(end(it)),
            Self::DecisionRecorded(_) => Self::DecisionRecorded(Decision { choice: gone(), details: None }),
            Self::CallRefused(it) => Self::CallRefused(unstarted(it)),
            Self::CallHeld(it) => Self::CallHeld(unstarted(it)),
            Self::Domain(event_type, _) => Self::Domain(event_type.clone(), gone()),
            // Spelt out, so that a new type must be put on one side or the other.
            Self::Suspended(_)
            | Self::Recovered(_)
            | Self::ProbationBegan(_)
            | Self::ProbationEnded(_)
            | Self::Unpaused(_)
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
            | Self::PatchRecorded(_)
            | Self::HandleAbandoned(_)
            | Self::OutcomeDelivered(_) => return None,
        })
    }
}
