//! [`Failure`], the error type of flows, tools and operations.

use std::fmt;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::bindings::types;
use crate::{json, time};

pub(crate) const TIMEOUT: &str = "loom.timeout";
/// The code of a failure that was converted from a [`std::error::Error`].
pub(crate) const ERROR: &str = "error";
/// The code of a wait that nothing can end.
pub(crate) const DEADLOCK: &str = "deadlock";
const CANCELLED: &str = "loom.cancelled";
const INVALID: &str = "loom.invalid";
const WRAPPED: &str = "loom.failed";

/// The result type of flows, tools and operations.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Tells the host whether it may retry a tool that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FailureKind {
    /// A retry would fail too.
    Permanent,
    /// The work did not take effect, and a retry may succeed.
    Transient,
    /// The work may have taken effect. The host retries only a pure or idempotent tool.
    Unknown,
}

/// Why a flow, a tool or an operation failed.
///
/// `?` converts any [`std::error::Error`] into a permanent failure with the code `error`. Because of that
/// conversion, `Failure` itself cannot implement `Error`.
#[derive(Clone, Debug, Deserialize)]
pub struct Failure {
    /// A stable, machine-readable code. Codes that start with `loom.` are reserved for Loom.
    pub code: String,
    /// A description for people to read.
    pub message: String,
    /// Details for programs to read. See [`with_data`](Self::with_data) and [`data_as`](Self::data_as).
    pub data: Option<Box<RawValue>>,
    /// Whether the host may retry the tool.
    pub kind: FailureKind,
    /// How long the host should wait before a retry.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    /// The compensators that failed while a saga was handling this failure, in the order that they ran.
    #[serde(skip)]
    pub failed_compensations: Vec<Failure>,
    /// True if a cancellation was discarded in favour of this failure.
    #[serde(skip)]
    hides_cancellation: bool,
}

/// A step that a saga could not undo.
pub(crate) struct FailedCompensation {
    /// The text to append to the message of the saga's failure.
    pub(crate) description: String,
    pub(crate) failure: Failure,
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

    /// Creates a failure that a retry would not fix. The host fails the step.
    pub fn permanent(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(FailureKind::Permanent, code.into(), message.into())
    }

    /// Creates a failure for work that did not take effect. The host retries the step.
    pub fn transient(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(FailureKind::Transient, code.into(), message.into())
    }

    /// Creates a failure for work that may or may not have taken effect.
    ///
    /// The host retries a pure or idempotent tool. For any other tool, the step waits for `loom resolve`.
    pub fn unknown(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(FailureKind::Unknown, code.into(), message.into())
    }

    /// Creates the failure for an invalid argument. It has the same code that the host would use.
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::permanent(INVALID, message)
    }

    /// Attaches a value, such as your own error enum. The caller reads it with [`data_as`](Self::data_as).
    ///
    /// If JSON cannot represent the value, this appends the reason to the message and attaches nothing.
    #[must_use]
    pub fn with_data(self, data: &(impl Serialize + ?Sized)) -> Self {
        match json::try_raw(data) {
            Ok(data) => Self { data: Some(data), ..self },
            Err(invalid) => Self { message: format!("{}; also, {}", self.message, invalid.message), ..self },
        }
    }

    /// Asks the host to wait at least `delay` before a retry.
    #[must_use]
    pub fn with_retry_after(self, delay: Duration) -> Self {
        Self { retry_after: Some(delay), ..self }
    }

    /// Returns the data of the [`root`](Self::root) failure as a `T`.
    ///
    /// Returns `None` if there is no data, or if the data is not a valid `T`.
    pub fn data_as<T: DeserializeOwned>(&self) -> Option<T> {
        json::decode(self.root().data?.get()).ok()
    }

    /// Returns the original failure, with every `loom.failed` wrapper removed.
    pub fn root(&self) -> Failure {
        if self.code == WRAPPED
            && let Some(data) = &self.data
            && let Ok(inner) = json::decode::<Failure>(data.get())
        {
            return inner.root();
        }
        self.clone()
    }

    /// Returns true if this operation timed out. A timeout inside a tool or a child does not count.
    pub fn is_timeout(&self) -> bool {
        self.code == TIMEOUT
    }

    /// Returns true if this execution was cancelled.
    ///
    /// Either this failure is the cancellation, or the cancellation arrived while [`saga`](crate::saga) or
    /// [`parallel`](crate::parallel) was handling this failure.
    pub fn is_cancelled(&self) -> bool {
        self.code == CANCELLED || self.hides_cancellation
    }

    /// Marks this failure as cancelled if `discarded` is a cancellation.
    ///
    /// Call it before you discard a failure in favour of this one, because the host delivers a
    /// cancellation only once.
    pub(crate) fn keep_cancellation(&mut self, discarded: &Failure) {
        self.hides_cancellation |= discarded.is_cancelled();
    }

    pub(crate) fn add_failed_compensations(&mut self, failed: Vec<FailedCompensation>) {
        for FailedCompensation { description, failure } in failed {
            self.message += &format!("; {description}");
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

/// Parses JSON that came from the host. If it is not a valid `T`, fails with `code` and a message that
/// starts with `what`.
pub(crate) fn parse<T: DeserializeOwned>(json: &str, code: &str, what: fmt::Arguments) -> Result<T> {
    json::decode(json).map_err(|error| Failure::permanent(code, format!("{what} is not valid: {error}")))
}

/// Rejects a name that would make the host trap. `what` says what kind of name it is.
pub(crate) fn checked_name<'a>(what: &str, name: &'a str) -> Result<&'a str> {
    if name.is_empty() || name.starts_with("__loom") || name.contains(char::is_control) {
        let message =
            format!("the {what} {name:?} is empty, contains a control character or starts with `__loom`");
        return Err(Failure::invalid(message));
    }
    Ok(name)
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        let mut source = error.source();
        while let Some(cause) = source {
            message = format!("{message}: {cause}");
            source = cause.source();
        }
        Self::permanent(ERROR, message)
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
    fn a_discarded_cancellation_is_still_reported() {
        let mut failure = Failure::permanent("declined", "m");
        failure.keep_cancellation(&Failure::permanent("other", "m"));
        assert!(!failure.is_cancelled());
        failure.keep_cancellation(&Failure::permanent(CANCELLED, "m"));
        assert!(failure.is_cancelled());
        assert_eq!(failure.code, "declined");
    }
}
