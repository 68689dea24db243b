//! Deciding whether one failed attempt may have taken effect.
//!
//! The host collects [`Evidence`] of what an attempt has sent. A failure keeps the kind that it came with only
//! if the evidence does not contradict that kind. `driver/retry.rs` then weighs that kind and the step's
//! earlier attempts.

use loom_journal::{Failure, FailureKind, code};

/// What an unsuccessful answer says about trying again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Whether another request could succeed, and whether this one may have been carried out.
    pub kind: FailureKind,
    /// How long the server asks the client to wait before the next request.
    pub retry_after_ms: Option<u64>,
}

/// How one request of an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exchange {
    /// The server answered with 2xx or 3xx.
    Accepted,
    /// The server answered with anything else, or could not be reached.
    Failed(Refusal),
}

/// Who made a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureSource {
    /// The tool's own code chose the failure's code and kind.
    Tool,
    /// The failure has a generic code. An SDK or a provider made it from an HTTP response or an unhandled error.
    Generic,
    /// A guard or a limit made the host refuse what the tool returned.
    Guard,
    /// A timeout or a trap made the host cut the attempt off.
    Interruption,
}

impl FailureSource {
    /// The source of a failure that a tool returned.
    pub(crate) fn of(failure: &Failure) -> Self {
        let is_generic = failure.code == code::UNHANDLED_ERROR
            || failure.code.starts_with("http.")
            || failure.code.starts_with("loom.");
        if is_generic { Self::Generic } else { Self::Tool }
    }
}

/// What the host saw an attempt do.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Evidence {
    /// The attempt has sent something, or was about to.
    pub(crate) has_sent: bool,
    /// The attempt has asked for a folder that it may write to.
    pub(crate) has_folder: bool,
    /// How many requests were sent and have had no complete answer.
    pub(crate) unanswered: u32,
    /// A server has accepted a write, or has failed while it handled one.
    has_written: bool,
    /// How the latest request ended, if it was refused.
    last_refusal: Option<Refusal>,
}

impl Evidence {
    /// Notes how one request ended.
    pub(crate) fn note(&mut self, is_write: bool, exchange: Exchange) {
        self.last_refusal = match exchange {
            Exchange::Accepted => None,
            Exchange::Failed(refusal) => Some(refusal),
        };
        let may_have_been_carried_out =
            self.last_refusal.is_none_or(|refusal| refusal.kind == FailureKind::Unknown);
        self.has_written |= is_write && may_have_been_carried_out;
    }

    /// True if running the step again could repeat something that this attempt did.
    pub(crate) fn may_have_changed_something(&self) -> bool {
        self.has_written || self.has_folder
    }

    /// Gives `failure` the kind that the evidence supports.
    pub(crate) fn classify(&self, mut failure: Failure, source: FailureSource) -> Failure {
        if let Some(refusal) = self.last_refusal
            && refusal.kind != FailureKind::Permanent
        {
            // An HTTP library throws its own error on a 503. The SDK does not recognise that error, so it
            // reports a permanent failure.
            if source == FailureSource::Generic && failure.code == code::UNHANDLED_ERROR {
                failure.kind = FailureKind::Transient;
            }
            if failure.kind != FailureKind::Permanent {
                failure.retry_after_ms = failure.retry_after_ms.or(refusal.retry_after_ms);
            }
        }
        let is_unknown = match source {
            _ if self.unanswered > 0 => true,
            // A tool may know that its write was declined, so its permanent failure stands. A transient failure
            // would claim that an accepted write never happened, which the tool cannot know.
            FailureSource::Tool => self.has_written && failure.kind == FailureKind::Transient,
            FailureSource::Generic | FailureSource::Guard => self.may_have_changed_something(),
            FailureSource::Interruption => self.has_sent || self.may_have_changed_something(),
        };
        if is_unknown {
            failure.kind = FailureKind::Unknown;
        }
        failure
    }
}

#[cfg(test)]
mod tests {
    use FailureKind::{Permanent, Transient, Unknown};

    use super::*;

    const SOURCES: [FailureSource; 4] =
        [FailureSource::Tool, FailureSource::Generic, FailureSource::Guard, FailureSource::Interruption];

    fn refused(kind: FailureKind) -> Exchange {
        Exchange::Failed(Refusal { kind, retry_after_ms: Some(7) })
    }

    #[test]
    fn after_a_write_only_the_tools_own_permanent_failure_stands_whatever_follows() {
        for write in [Exchange::Accepted, refused(Unknown)] {
            for later in [Exchange::Accepted, refused(Permanent), refused(Transient), refused(Unknown)] {
                let mut evidence = Evidence::default();
                evidence.note(true, write);
                evidence.note(false, later);
                for source in SOURCES {
                    for kind in [Permanent, Transient, Unknown] {
                        let classified =
                            evidence.classify(Failure::new(kind, code::UNHANDLED_ERROR, ""), source);
                        let stands = source == FailureSource::Tool && kind == Permanent;
                        assert_eq!(classified.kind, if stands { Permanent } else { Unknown });
                    }
                }
            }
        }
    }

    #[test]
    fn an_unforeseen_error_takes_its_kind_from_the_last_answer() {
        for (last, kind, wait) in [
            (refused(Transient), Transient, Some(7)),
            (refused(Unknown), Transient, Some(7)),
            (refused(Permanent), Permanent, None),
            (Exchange::Accepted, Permanent, None),
        ] {
            let mut evidence = Evidence::default();
            evidence.note(true, refused(Transient));
            evidence.note(false, last);
            let classified =
                evidence.classify(Failure::permanent(code::UNHANDLED_ERROR, ""), FailureSource::Generic);
            assert_eq!((classified.kind, classified.retry_after_ms), (kind, wait));
        }
    }
}
