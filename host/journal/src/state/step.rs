//! The progress of a step, which is a call of a tool, through its attempts.

use serde::{Deserialize, Serialize};

use crate::{
    event::payload::{Attempt, Backoff, Dispatch, Retry, Task},
    values::{Failure, FailureKind, Json, Millis, present},
};

/// The progress of a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The tool's input. It is dropped when the step succeeds, because no further attempt will need it.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub input: Option<Json>,
    /// The retry policy that the flow gave.
    pub retry: Option<Retry>,
    /// The timeout that the flow gave.
    pub timeout_ms: Option<u64>,
    /// The number of the latest attempt.
    pub attempts: u32,
    /// How many attempts had been made when the step was last reset, as when an operator asks for a retry.
    /// Those attempts do not count against the retry policy.
    #[serde(rename = "forgiven")]
    pub attempts_before_reset: u32,
    /// True if an attempt that is over may have taken effect, and its result is unknown.
    #[serde(rename = "doubtful")]
    pub has_unknown_result: bool,
    /// True if a failed attempt may have changed something. `loom retry` must then not repeat the step.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub took_effect: bool,
    /// When the first attempt with side effects began.
    pub first_effect_at: Option<Millis>,
    /// The shortest [`Attempt::idempotent_for_ms`] among the step's attempts.
    pub idempotent_for_ms: Option<u64>,
    /// True if any attempt was dispatched to a worker or to another execution.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_dispatched: bool,
    /// The step's current phase.
    pub phase: Phase,
}

/// What a step is currently doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// The step waits for capacity to run.
    Queued,
    /// An operator asked for another attempt. The attempt runs even if the flow no longer waits for the step.
    #[serde(rename = "Ordered")]
    RetryOrdered,
    /// An attempt has begun.
    Running(Attempt),
    /// The next attempt is due at this time.
    Backoff(Millis),
    /// The step may have taken effect, and only an operator can say whether it did.
    InDoubt(Box<Failure>),
    /// The step has run out of attempts. It waits for an operator instead of failing.
    Exhausted(Box<Failure>),
    /// The step has its outcome.
    Done,
}

impl Step {
    pub(super) fn new(task: &Task, now: Millis) -> Box<Self> {
        let mut step = Box::new(Self {
            input: Some(task.input.clone()),
            retry: task.retry,
            timeout_ms: task.timeout_ms,
            attempts: 0,
            attempts_before_reset: 0,
            has_unknown_result: false,
            took_effect: false,
            first_effect_at: None,
            idempotent_for_ms: None,
            was_dispatched: false,
            phase: Phase::Queued,
        });
        if let Some(attempt) = &task.attempt {
            step.begin_attempt(attempt, now);
        }
        step
    }

    /// Returns true if an attempt with side effects has begun and has not ended.
    pub fn is_running_with_effects(&self) -> bool {
        matches!(&self.phase, Phase::Running(attempt) if attempt.effects)
    }

    /// Returns who makes the running attempt, if the execution's own node does not.
    pub fn dispatched_to(&self) -> Option<Dispatch> {
        match &self.phase {
            Phase::Running(attempt) => attempt.dispatched_to,
            _ => None,
        }
    }

    /// Returns true if any attempt, running or over, may have taken effect without a known result.
    pub fn is_uncertain(&self) -> bool {
        self.has_unknown_result || self.is_running_with_effects()
    }

    /// Returns true if the step cannot go on until an operator decides.
    pub fn awaits_verdict(&self) -> bool {
        self.parked_failure().is_some()
    }

    /// If the step waits for an operator, returns the failure that caused the wait.
    pub fn parked_failure(&self) -> Option<&Failure> {
        match &self.phase {
            Phase::InDoubt(failure) | Phase::Exhausted(failure) => Some(failure),
            _ => None,
        }
    }

    pub(super) fn begin_attempt(&mut self, attempt: &Attempt, now: Millis) {
        // If the log has no end for the previous attempt, a crash interrupted that attempt.
        self.has_unknown_result |= self.is_running_with_effects();
        self.attempts = attempt.number;
        self.was_dispatched |= attempt.dispatched_to.is_some();
        if attempt.effects {
            self.first_effect_at.get_or_insert(now);
        }
        if let Some(period) = attempt.idempotent_for_ms {
            self.idempotent_for_ms = Some(self.idempotent_for_ms.unwrap_or(period).min(period));
        }
        self.phase = Phase::Running(attempt.clone());
    }

    /// Undoes the start of an attempt that was recorded but never ran.
    pub(super) fn withdraw_attempt(&mut self) {
        self.attempts = self.attempts.saturating_sub(1);
        self.phase = Phase::Queued;
    }

    /// Ends a failed attempt that will be retried.
    pub(super) fn back_off(&mut self, backoff: &Backoff) {
        self.has_unknown_result |=
            backoff.failure.kind == FailureKind::Unknown && self.is_running_with_effects();
        self.phase = Phase::Backoff(backoff.retry_at);
    }

    /// Moves the step to `phase`. Its earlier attempts stop counting against the retry policy, and their
    /// possible effects are forgotten.
    pub(super) fn reset(&mut self, phase: Phase) {
        self.attempts_before_reset = self.attempts;
        self.has_unknown_result = false;
        self.took_effect = false;
        self.first_effect_at = None;
        self.idempotent_for_ms = None;
        self.phase = phase;
    }
}
