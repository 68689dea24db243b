//! Judging how an attempt ended, and metering it.

use loom_journal::{
    Body, Failure, FailureKind, FrameNo, Meta, Millis, Phase, Usage, code,
    payload::{Attempt, Backoff, Error, Output, Retry},
};
use loom_manifest::OnExhausted;
use loom_store::Change;

use super::{
    Driver,
    log::{Lost, Urgency},
    steps::{Finished, Launched},
};
use crate::{
    attempt::{Author, Report},
    catalog::Balance,
    clock::after,
};

/// The wait after the `tried`th failure in a row, less up to half of it as `jitter` decides.
fn backoff(retry: &Retry, tried: u32, jitter: u64) -> u64 {
    let grown = retry.backoff_ms as f64 * retry.backoff_multiplier.powf(f64::from(tried) - 1.0);
    let full = (grown as u64).min(retry.max_backoff_ms);
    full - jitter % (full / 2 + 1)
}

impl Launched {
    pub(super) fn usage(&self, until: Millis) -> Usage {
        let mut usage = self.call.record().usage;
        usage += Usage { ms: until.saturating_sub(self.at), ..Usage::default() };
        usage
    }
}

/// The event that ends a step with `error`.
pub(super) fn failed(error: Failure) -> Body {
    match error.code == code::BLOCKED {
        true => Body::SafetyBlocked(Error { error }),
        false => Body::StepFailed(Error { error }),
    }
}

impl Driver {
    pub(super) fn judge(
        &mut self,
        Finished { frame: no, retry, report, ended_at }: Finished,
        launched: &Launched,
    ) {
        let (step, call) = (self.step(no), &launched.call);
        let Phase::Running(Attempt { effects, idempotent, .. }) = step.phase else {
            unreachable!("it was running")
        };
        // The input and output of a tool with an endpoint are its HTTP bodies, which are counted already.
        if call.spec.kind.endpoint().is_none() {
            call.count_bytes(
                call.input.text().len() + if let Report::Output(it) = &report { it.text().len() } else { 0 },
            );
        }
        let usage = launched.usage(ended_at);
        let record = std::mem::take(&mut *call.record());
        // The idempotency key protects an earlier attempt only for as long as the server remembers it.
        let may_be_forgotten = step.doubtful && step.idempotent_for_ms.is_some();
        let may_have_acted = record.evidence.may_have_changed_something() || may_be_forgotten;
        let is_tools_word = !matches!(report, Report::Interrupted(_));

        let body = match report {
            Report::Output(output) => Body::StepCompleted(Output { output }),
            Report::Unusable(error) if error.kind == FailureKind::Unknown => {
                Body::EffectInDoubt(Error { error })
            }
            Report::Unusable(error) if effects => failed(Failure { kind: FailureKind::Unknown, ..error }),
            Report::Unusable(error) => failed(error),
            Report::Failed(mut error) | Report::Interrupted(mut error) => {
                // The tool knows only that it was refused. The host knows the remedy.
                if let Some(denial) =
                    record.denials.last().filter(|denial| !error.message.contains(&denial.message))
                {
                    error.message += &format!("\n{}", denial.message);
                }
                let (tried, is_heard) = (step.attempts - step.forgiven, self.state().listens(no));
                let is_safe_to_repeat = idempotent || error.kind == FailureKind::Transient;
                match error.kind {
                    // A server's 409 or 401 does not undo the write that it took from an earlier attempt.
                    FailureKind::Permanent if step.took_effect && Author::of(&error) != Author::Tool => {
                        Body::EffectInDoubt(Error { error: Failure { kind: FailureKind::Unknown, ..error } })
                    }
                    // The tool has answered for this key, and so for the earlier attempts too.
                    FailureKind::Permanent if is_tools_word || !step.doubtful => failed(error),
                    FailureKind::Transient | FailureKind::Unknown
                        if is_safe_to_repeat && is_heard && tried < retry.max_attempts =>
                    {
                        let jitter =
                            call.idempotency_key.derive("jitter", &step.attempts.to_string()).0 as u64;
                        let wait = backoff(&retry, tried, jitter).max(error.retry_after_ms.unwrap_or(0));
                        Body::StepRetrying(Backoff { failure: error, retry_at: after(self.log.now(), wait) })
                    }
                    kind if kind == FailureKind::Unknown || step.doubtful => {
                        Body::EffectInDoubt(Error { error })
                    }
                    _ if is_heard && call.spec.policy.on_exhausted == OnExhausted::Park => {
                        Body::StepParked(Error { error })
                    }
                    _ => failed(error),
                }
            }
        };
        let urgency = if effects { Urgency::Soon } else { Urgency::Whenever };
        for denial in record.denials {
            self.record(no, Body::EgressDenied(denial), urgency);
        }
        if matches!(body, Body::StepCompleted(_) | Body::StepFailed(_)) {
            for (event_type, payload) in record.events {
                self.record(no, Body::Domain(event_type, payload), urgency);
            }
        }
        let took_effect = may_have_acted && !matches!(body, Body::StepCompleted(_));
        self.record_metered(no, Meta { usage: Some(usage), took_effect, ..self.meta(no) }, body, urgency);
    }

    /// Journals the end of an attempt, and charges what it used to every budget over it.
    pub(super) fn record_metered(&mut self, no: FrameNo, meta: Meta, body: Body, urgency: Urgency) {
        let usage = meta.usage;
        self.log.record(meta, body, urgency);
        for account in self.catalog.accounts(self.state(), self.state().updated_at).into_keys() {
            self.log.change(Change::Spend(account, usage.unwrap_or_default()));
        }
        self.review(no);
    }

    /// What every budget over the execution has spent.
    pub(super) async fn balance(&mut self) -> Result<Balance, Lost> {
        let accounts = self.catalog.accounts(self.state(), self.log.now());
        if accounts.is_empty() {
            return Ok(Balance(Vec::new()));
        }
        // Its own charges count too, here and for the executions that share these budgets.
        self.flush().await?;
        let spent = self
            .context
            .storage
            .retry_store(|| self.context.storage.store().spent(accounts.keys().cloned().collect()))
            .await;
        let spent = spent.map_err(Lost::Unread)?;
        Ok(Balance(accounts.into_values().zip(spent).collect()))
    }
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
