//! Why a store gave no answer, and whether asking again can help.

/// The store could not answer. This is never a flow's outcome.
///
/// A *passing* fault is a condition of the store as a whole: it is busy, full, read-only or out of
/// reach. A write may or may not have happened, and the caller repeats the call until it is answered.
///
/// A *permanent* fault belongs to one call: it met a damaged row, broke a constraint or held too
/// large a value. The same call would fail again until a person mends the cause, and other calls go on.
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
    /// A fault that may end by itself.
    pub fn passing(message: impl ToString) -> Self {
        Self { kind: Kind::Passing, message: message.to_string() }
    }

    /// A fault that the same call would meet again.
    pub fn permanent(message: impl ToString) -> Self {
        Self { kind: Kind::Permanent, message: message.to_string() }
    }

    /// True if repeating the call cannot help.
    pub fn is_permanent(&self) -> bool {
        self.kind == Kind::Permanent
    }

    /// The cause alone.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::passing(error)
    }
}
