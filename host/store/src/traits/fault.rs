//! The error of a store call, which says whether repeating the call can help.

/// The result of a store call.
pub type Result<T> = std::result::Result<T, Fault>;

/// The store could not answer a call. A fault is never a flow's outcome.
///
/// A *passing* fault is a condition of the whole store: it is busy, full, read-only or unreachable.
/// A write may or may not have taken effect. The caller repeats the call until it gets an answer.
///
/// A *permanent* fault belongs to one call, which met a damaged row, violated a constraint or held
/// too large a value. The same call fails again until a person fixes the cause. Other calls still work.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the store failed: {message}")]
pub struct Fault {
    kind: Kind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Passing,
    Permanent,
}

impl Fault {
    /// Makes a fault that may clear by itself.
    pub fn passing(message: impl ToString) -> Self {
        Self { kind: Kind::Passing, message: message.to_string() }
    }

    /// Makes a fault that the same call would cause again.
    pub fn permanent(message: impl ToString) -> Self {
        Self { kind: Kind::Permanent, message: message.to_string() }
    }

    /// True if repeating the call cannot help.
    pub fn is_permanent(&self) -> bool {
        self.kind == Kind::Permanent
    }

    /// The cause, without the prefix that `Display` adds.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::passing(error)
    }
}
