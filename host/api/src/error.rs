//! Why an operation was not carried out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A refusal or a fault.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize, JsonSchema)]
#[error("{message}")]
pub struct Error {
    /// What sort.
    pub code: ErrorCode,
    /// The cause and, where there is one, the remedy.
    pub message: String,
}

/// The sorts of error. After any but `unavailable` and `damaged`, nothing was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[repr(u16)]
pub enum ErrorCode {
    /// The request is malformed, or past a limit.
    Invalid = 400,
    /// It has no valid token.
    Unauthenticated = 401,
    /// Its token does not allow it.
    Forbidden = 403,
    /// It names something that does not exist, or that its token may not see.
    NotFound = 404,
    /// Its body came too slowly.
    TooSlow = 408,
    /// It does not fit the execution's state.
    Conflict = 409,
    /// Its body is too large.
    TooLarge = 413,
    /// Its tenant has too many requests under way.
    TooMany = 429,
    /// What is stored cannot be read, or the store refuses a write for good.
    Damaged = 500,
    /// The server is full, stopping or out of reach, or its store is. The request may be repeated.
    Unavailable = 503,
}

/// An operation's result.
pub type Result<T> = std::result::Result<T, Error>;

impl ErrorCode {
    pub fn with(self, message: impl ToString) -> Error {
        Error { code: self, message: message.to_string() }
    }
}

impl From<loom_engine::Error> for Error {
    fn from(error: loom_engine::Error) -> Self {
        use loom_engine::Error as Engine;
        match error {
            Engine::Invalid(_) => ErrorCode::Invalid,
            Engine::NotFound(_) => ErrorCode::NotFound,
            Engine::Conflict(_) | Engine::Erased(_) => ErrorCode::Conflict,
            Engine::Store(_) => ErrorCode::Unavailable,
            Engine::StoreRefused(_)
            | Engine::Damaged(_)
            | Engine::Checkpoint(..)
            | Engine::Archive(..)
            | Engine::Locked(_) => ErrorCode::Damaged,
        }
        .with(error)
    }
}

impl From<loom_store::Fault> for Error {
    fn from(fault: loom_store::Fault) -> Self {
        loom_engine::Error::from(fault).into()
    }
}

impl From<loom_journal::Damaged> for Error {
    fn from(damaged: loom_journal::Damaged) -> Self {
        loom_engine::Error::from(damaged).into()
    }
}
