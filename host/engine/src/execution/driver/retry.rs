//! Deciding whether a step is retried, and when. The functions here read only their arguments, and write nothing.
//!
//! [`decide`] runs when an attempt ends. `outcomes.rs` calls it, and records the event that it returns.
//!
//! | The attempt ended with | The step |
//! |---|---|
//! | an output | completes |
//! | a permanent failure | fails, or is in doubt if an earlier attempt may have taken effect |
//! | a transient failure | is retried. When its attempts run out, it fails or waits for an operator |
//! | an unknown result | is retried if its tool is pure or idempotent. Otherwise it is in doubt |
//! | a result that cannot be used | fails, or is in doubt if the attempt may have taken effect |
//!
//! A step that the flow no longer awaits is never retried.
//!
//! | Also involved | Decides |
//! |---|---|
//! | `loom_egress::answer` | which kind of failure an HTTP status is |
//! | `attempt/effects.rs` | whether what the attempt sent changes that kind to unknown |
//! | `steps.rs` | what becomes of an attempt that a crash cut off, and of retries that a cancellation stops |
//! | [`reason_not_to_repeat`] | just before the next attempt, whether repeating the step is still safe |

use loom_journal::{
    Body, Digest, Failure, FailureKind, Millis, Phase, Step, code,
    payload::{Attempt, Backoff, Error, Output, Retry},
};
use loom_manifest::{OnExhausted, ToolSpec};

use crate::{
    attempt::{FailureSource, Report},
    clock::after,
};

/// Why a step is in doubt after a crash.
pub(super) const HOST_STOPPED: &str = "the host stopped during the attempt";

/// What [`decide`] must know about a step whose attempt has just ended.
pub(super) struct RetryInputs<'a> {
    /// The step. Its phase still shows that attempt as running.
    pub(super) step: &'a Step,
    pub(super) policy: Retry,
    pub(super) on_exhausted: OnExhausted,
    /// False if the flow can no longer be handed the step's outcome, as when it has abandoned the step.
    pub(super) is_awaited: bool,
    /// The jitter of the backoff is derived from this key.
    pub(super) idempotency_key: Digest,
}

/// A step's own retry policy, or else its tool's.
pub(super) fn policy(step: &Step, tool: &ToolSpec) -> Retry {
    step.retry.unwrap_or(tool.policy.retry.into())
}

/// Returns the event that ends an attempt. `now` gives the time, and is called only for a retry.
pub(super) fn decide(inputs: &RetryInputs<'_>, report: Report, now: impl FnOnce() -> Millis) -> Body {
    let step = inputs.step;
    let Phase::Running(attempt) = &step.phase else { unreachable!("the step's attempt was running") };
    let was_interrupted = matches!(report, Report::Interrupted(_));
    let error = match report {
        Report::Output(output) => return Body::StepCompleted(Output { output }),
        Report::Unusable(error) => return unusable_event(attempt, error),
        Report::Failed(error) | Report::Interrupted(error) => error,
    };
    let may_repeat_this_failure = attempt.idempotent || error.kind == FailureKind::Transient;
    // All attempts share one idempotency key, so a failure that the tool returns also settles an earlier attempt
    // whose result is unknown. An interruption says nothing about that attempt.
    let leaves_no_unknown_result = !was_interrupted || !step.has_unknown_result;
    let may_retry = may_repeat_this_failure && inputs.is_awaited && has_attempts_left(step, &inputs.policy);
    match error.kind {
        // A server accepted a write from an earlier attempt. A later 409 or 401 does not undo that write, so only
        // a failure with a code that the tool itself chose can end the step.
        FailureKind::Permanent if step.took_effect && FailureSource::of(&error) != FailureSource::Tool => {
            Body::EffectInDoubt(Error { error: Failure { kind: FailureKind::Unknown, ..error } })
        }
        FailureKind::Permanent if leaves_no_unknown_result => failure_event(error),
        FailureKind::Transient | FailureKind::Unknown if may_retry => {
            let wait = wait_before_retry(inputs, &error);
            Body::StepRetrying(Backoff { failure: error, retry_at: after(now(), wait) })
        }
        // There is no retry, and this attempt or an earlier one may have taken effect.
        kind if kind == FailureKind::Unknown || step.has_unknown_result => {
            Body::EffectInDoubt(Error { error })
        }
        _ if inputs.is_awaited && inputs.on_exhausted == OnExhausted::Park => {
            Body::StepParked(Error { error })
        }
        _ => failure_event(error),
    }
}

/// Says why a step must be put in doubt instead of making the attempt `next`. Returns `None` if the attempt may run.
/// `now` gives the time, and is called only if an `idempotent-for` applies.
pub(super) fn reason_not_to_repeat(
    step: &Step,
    next: &Attempt,
    policy: &Retry,
    now: impl FnOnce() -> Millis,
) -> Option<&'static str> {
    let idempotent_for = [step.idempotent_for_ms, next.idempotent_for_ms].into_iter().flatten().min();
    let has_key_expired = match (step.first_effect_at, idempotent_for) {
        (Some(first_effect_at), Some(span)) => now() >= after(first_effect_at, span),
        _ => false,
    };
    if step.is_uncertain() && !next.idempotent {
        Some("an attempt's result is unknown, and the tool is no longer idempotent")
    } else if step.is_uncertain() && has_key_expired {
        Some("an attempt's result is unknown, and the tool's `idempotent-for` has passed")
    } else if step.is_running_with_effects() && !has_attempts_left(step, policy) {
        // A crash has cut off the last attempt that the policy allows.
        Some(HOST_STOPPED)
    } else {
        None
    }
}

/// The event that ends a step with `error`.
pub(super) fn failure_event(error: Failure) -> Body {
    if error.code == code::BLOCKED {
        Body::SafetyBlocked(Error { error })
    } else {
        Body::StepFailed(Error { error })
    }
}

/// The event for a tool that finished, but whose result cannot be used. Such a step is never retried.
fn unusable_event(attempt: &Attempt, error: Failure) -> Body {
    if error.kind == FailureKind::Unknown {
        Body::EffectInDoubt(Error { error })
    } else if attempt.effects {
        // The evidence shows no change, so no operator is needed. But the tool has run to its end, so the failure
        // must not tell the flow that nothing happened.
        failure_event(Failure { kind: FailureKind::Unknown, ..error })
    } else {
        failure_event(error)
    }
}

/// How many attempts count against the step's policy. The count restarts when an operator asks for more attempts.
fn counted_attempts(step: &Step) -> u32 {
    step.attempts - step.attempts_before_reset
}

fn has_attempts_left(step: &Step, policy: &Retry) -> bool {
    counted_attempts(step) < policy.max_attempts
}

/// The backoff, or the wait that the failure asks for if that is longer.
fn wait_before_retry(inputs: &RetryInputs<'_>, failure: &Failure) -> u64 {
    let jitter = inputs.idempotency_key.derive("jitter", &inputs.step.attempts.to_string()).0 as u64;
    let wait = backoff(&inputs.policy, counted_attempts(inputs.step), jitter);
    wait.max(failure.retry_after_ms.unwrap_or(0))
}

/// The wait after `failures` failures in a row. `jitter` shortens the wait by up to half.
fn backoff(policy: &Retry, failures: u32, jitter: u64) -> u64 {
    let uncapped = policy.backoff_ms as f64 * policy.backoff_multiplier.powf(f64::from(failures) - 1.0);
    let capped = (uncapped as u64).min(policy.max_backoff_ms);
    capped - jitter % (capped / 2 + 1)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn backoff_grows_to_its_cap_and_jitters_by_half() {
        let retry = Retry { max_attempts: 9, backoff_ms: 100, backoff_multiplier: 3.0, max_backoff_ms: 1000 };
        assert_eq!(
            [1, 2, 3, 4, u32::MAX].map(|tried| backoff(&retry, tried, 0)),
            [100, 300, 900, 1000, 1000]
        );
        let waits: BTreeSet<_> = (0..999).map(|jitter| backoff(&retry, 1, jitter)).collect();
        assert!(waits.into_iter().eq(50..=100));
    }
}
