//! Mail that has come before there was anything to give it to.

use loom_journal::{ExecutionId, Millis};

/// An answer or a message, kept until its recipient exists.
#[derive(Clone, Debug)]
pub struct EarlyMail {
    /// The same for each repeat of it.
    pub id: String,
    /// What it waits for.
    pub recipient: Recipient,
    /// When it came.
    pub at: Millis,
    /// When it is to be dropped.
    pub expires_at: Millis,
    /// What to deliver.
    pub body: String,
}

/// What [`EarlyMail`] waits for.
#[derive(Clone, Debug)]
pub enum Recipient {
    /// An unanswered question.
    Gate {
        /// Whose it is.
        tenant: Option<String>,
        /// Its [`Question::correlation_key`](crate::Question::correlation_key).
        correlation_key: String,
    },
    /// An execution.
    Execution(ExecutionId),
}

/// [`EarlyMail`] whose recipient exists, or whose time has run out.
#[derive(Clone, Debug)]
pub struct RipeMail {
    /// See [`EarlyMail::id`].
    pub id: String,
    /// See [`EarlyMail::body`]. It is `None` if the time has run out, or if a gate with its key has closed.
    pub body: Option<String>,
}
