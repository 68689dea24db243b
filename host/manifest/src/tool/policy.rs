//! When a tool's attempts may run, and what happens after one fails.

use std::num::NonZeroU32;

use loom_journal::payload::Retry;
use serde::{Deserialize, Serialize};

use crate::{Breaker, Keyed, Rate, Span};

/// The settings that govern a tool's attempts, whatever its kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct AttemptPolicy {
    /// True if two attempts with one idempotency key have the effect of one.
    pub idempotent: bool,
    /// If this is set, the tool is idempotent, but only for this long after a step's first attempt.
    pub idempotent_for: Option<Span>,
    /// The longest time that an attempt may take.
    pub timeout: Option<Span>,
    /// The retry policy of steps that do not bring their own.
    pub retry: RetrySpec,
    /// What happens to a step when its attempts run out.
    pub on_exhausted: OnExhausted,
    /// True if a cancellation may cut an attempt off.
    pub interruptible: bool,
    /// How often attempts may begin.
    pub rate: Option<Keyed<Rate>>,
    /// How many attempts may run at once.
    pub concurrency: Option<Keyed<NonZeroU32>>,
    /// Stops attempts while the tool keeps failing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breaker: Option<Breaker>,
    /// True if the tool runs even when a budget is spent.
    pub unmetered: bool,
}

impl AttemptPolicy {
    /// True if the tool's attempts go through a queue.
    pub fn has_queue(&self) -> bool {
        self.rate.is_some() || self.concurrency.is_some() || self.breaker.is_some()
    }
}

/// What happens to a step whose last allowed attempt has failed transiently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnExhausted {
    /// The step fails.
    #[default]
    Fail,
    /// The step waits for an operator.
    Park,
}

/// A tool's `retry`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct RetrySpec {
    /// The most attempts that a step may have, including the first.
    pub max_attempts: u32,
    /// How long to wait after the first failure. Jitter shortens each wait by up to half.
    pub backoff: Span,
    /// Each later wait is this many times as long as the wait before it.
    pub multiplier: f64,
    /// The longest wait between two attempts, unless a server's `Retry-After` asks for more.
    /// A value below `backoff` is raised to `backoff`.
    pub max_backoff: Span,
}

impl Default for RetrySpec {
    fn default() -> Self {
        Self { max_attempts: 5, backoff: Span(100), multiplier: 2.0, max_backoff: Span(30_000) }
    }
}

impl From<RetrySpec> for Retry {
    fn from(spec: RetrySpec) -> Self {
        Self {
            max_attempts: spec.max_attempts,
            backoff_ms: spec.backoff.0,
            backoff_multiplier: spec.multiplier,
            max_backoff_ms: spec.max_backoff.0.max(spec.backoff.0),
        }
    }
}

/// Checks a retry policy, whether it comes from a manifest or from a flow.
pub fn check_retry(retry: &Retry) -> Result<(), String> {
    if retry.max_attempts == 0 {
        Err("a retry policy needs `max-attempts` of 1 or more, as the first attempt counts".into())
    } else if !(1.0..=f64::MAX).contains(&retry.backoff_multiplier) {
        Err(format!("a retry policy needs a multiplier of 1 or more, not {}", retry.backoff_multiplier))
    } else {
        Ok(())
    }
}
