//! The one error type of flows and tools.

use std::fmt;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::bindings::types;
use crate::{json, time};

pub(crate) const TIMEOUT: &str = "loom.timeout";
/// The code of a failure that was made from an ordinary error.
pub(crate) const ERROR: &str = "error";
const CANCELLED: &str = "loom.cancelled";
const INVALID: &str = "loom.invalid";
const WRAPPED: &str = "loom.failed";

/// What flows, tools and operations return.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Tells the host whether to try a tool again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FailureKind {
    /// Another attempt would fail too.
    Permanent,
    /// The work did not take effect, and another attempt may succeed.
    Transient,
    /// The work may have taken effect. Only a pure or idempotent tool is tried again.
    Unknown,
}

/// Why a flow, a tool or an operation failed.
///
/// `?` turns any [`std::error::Error`] into a permanent failure with the code `error`, which is why
/// this type cannot implement that trait itself.
#[derive(Clone, Debug, Deserialize)]
pub struct Failure {
    /// Stable and machine-readable. Codes that start with `loom.` are the host's.
    pub code: String,
    /// For people.
    pub message: String,
    /// For programs: see [`with_data`](Self::with_data) and [`data_as`](Self::data_as).
    pub data: Option<Box<RawValue>>,
    /// Whether another attempt makes sense.
    pub kind: FailureKind,
    /// How long the host should wait before another attempt.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    /// The compensators that failed while a saga unwound from this failure, in the order they ran.
    #[serde(skip)]
    pub failed_compensations: Vec<Failure>,
    #[serde(skip)]
    hides_cancellation: bool,
}

impl Failure {
    fn new(kind: FailureKind, code: String, message: String) -> Self {
        Self {
            code,
            message,
            data: None,
            kind,
            retry_after: None,
            failed_compensations: Vec::new(),
            hides_cancellation: false,
        }
    }

    /// A failure that another attempt would repeat.
    pub fn permanent(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(FailureKind::Permanent, code.into(), message.into())
    }

    /// A failure that had no effect and is worth another attempt.
    pub fn transient(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(FailureKind::Transient, code.into(), message.into())
    }

    /// A failure after which the work may or may not have taken effect.
    pub fn unknown(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(FailureKind::Unknown, code.into(), message.into())
    }

    /// A call that the SDK refuses, as the host would.
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::permanent(INVALID, message)
    }

    /// Attaches a value, such as your own error enum, for [`data_as`](Self::data_as) to recover.
    ///
    /// If JSON cannot hold the value, the message says so instead.
    #[must_use]
    pub fn with_data(self, data: &(impl Serialize + ?Sized)) -> Self {
        match json::try_raw(data) {
            Ok(data) => Self { data: Some(data), ..self },
            Err(refusal) => Self { message: format!("{}; also, {}", self.message, refusal.message), ..self },
        }
    }

    /// Asks the host to wait this long before another attempt.
    #[must_use]
    pub fn with_retry_after(self, delay: Duration) -> Self {
        Self { retry_after: Some(delay), ..self }
    }

    /// The data of the [`root`](Self::root) failure, if it has any and that is a `T`.
    pub fn data_as<T: DeserializeOwned>(&self) -> Option<T> {
        json::decode(self.root().data?.get()).ok()
    }

    /// The failure as it was first raised, inside any number of `loom.failed` wrappers.
    pub fn root(&self) -> Failure {
        let wrapped = self.data.as_ref().filter(|_| self.code == WRAPPED);
        match wrapped.and_then(|data| json::decode::<Failure>(data.get()).ok()) {
            Some(inner) => inner.root(),
            None => self.clone(),
        }
    }

    /// Whether this operation ran out of time. A timeout inside a tool or child does not count.
    pub fn is_timeout(&self) -> bool {
        self.code == TIMEOUT
    }

    /// Whether this execution was cancelled, either as this failure or while [`saga`](crate::saga) or
    /// [`parallel`](crate::parallel) was unwinding from it.
    pub fn is_cancelled(&self) -> bool {
        self.code == CANCELLED || self.hides_cancellation
    }

    /// Drops a later failure in favour of this one, but remembers a cancellation: that comes only once.
    pub(crate) fn supersede(&mut self, later: &Failure) {
        self.hides_cancellation |= later.is_cancelled();
    }

    pub(crate) fn add_compensations(&mut self, failed: Vec<(String, Failure)>) {
        for (sentence, failure) in failed {
            self.message += &format!("; {sentence}");
            self.failed_compensations.push(failure);
        }
    }

    pub(crate) fn from_host(failure: types::Failure) -> Self {
        let kind = match failure.kind {
            types::FailureKind::Permanent => FailureKind::Permanent,
            types::FailureKind::Transient => FailureKind::Transient,
            types::FailureKind::Unknown => FailureKind::Unknown,
        };
        Self {
            data: failure.data.map(|data| RawValue::from_string(data).expect("the host sends valid JSON")),
            retry_after: failure.retry_after_ms.map(Duration::from_millis),
            ..Self::new(kind, failure.code, failure.message)
        }
    }

    pub(crate) fn into_host(self) -> types::Failure {
        types::Failure {
            code: self.code,
            message: self.message,
            data: self.data.map(|data| data.get().to_owned()),
            kind: match self.kind {
                FailureKind::Permanent => types::FailureKind::Permanent,
                FailureKind::Transient => types::FailureKind::Transient,
                FailureKind::Unknown => types::FailureKind::Unknown,
            },
            retry_after_ms: self.retry_after.map(time::millis),
        }
    }
}

/// Reads JSON from outside the flow. If it is not a `T`, the failure has this `code` and names `what`.
pub(crate) fn parse<T: DeserializeOwned>(json: &str, code: &str, what: fmt::Arguments) -> Result<T> {
    json::decode(json).map_err(|error| Failure::permanent(code, format!("{what} is not valid: {error}")))
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Self::permanent(ERROR, causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_survives_nested_wrappers() {
        let inner = r#"{"code":"loom.timeout","message":"m","data":18446744073709551615,"kind":"transient"}"#;
        let outer = format!(r#"{{"code":"loom.failed","message":"m","data":{inner},"kind":"permanent"}}"#);
        let failure = Failure::permanent(WRAPPED, "m").with_data(&RawValue::from_string(outer).unwrap());

        assert_eq!(failure.data_as(), Some(u64::MAX));
        assert_eq!(failure.data_as::<String>(), None);
        assert!(failure.root().is_timeout() && !failure.is_timeout());
    }

    #[test]
    fn a_superseded_cancellation_still_shows() {
        let mut failure = Failure::permanent("declined", "m");
        failure.supersede(&Failure::permanent("other", "m"));
        assert!(!failure.is_cancelled());
        failure.supersede(&Failure::permanent(CANCELLED, "m"));
        assert!(failure.is_cancelled());
        assert_eq!(failure.code, "declined");
    }
}
