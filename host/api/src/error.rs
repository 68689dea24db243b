//! The error that every operation returns.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The reason why a request was refused or failed.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize, JsonSchema)]
#[error("{message}")]
pub struct Error {
    /// The kind of error.
    pub code: ErrorCode,
    /// The cause, followed by the remedy if there is one.
    pub message: String,
}

/// The kind of an error. Unless the code is `unavailable` or `damaged`, the request stored nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[repr(u16)]
pub enum ErrorCode {
    /// The request is malformed or exceeds a limit.
    Invalid = 400,
    /// The request has no valid token.
    Unauthenticated = 401,
    /// The token does not allow the request.
    Forbidden = 403,
    /// The request names something that does not exist, or that the token may not see.
    NotFound = 404,
    /// The request's body arrived too slowly.
    TooSlow = 408,
    /// The request conflicts with the execution's state.
    Conflict = 409,
    /// The request's body is too large.
    TooLarge = 413,
    /// The tenant has too many requests in progress.
    TooMany = 429,
    /// Stored data cannot be read, or the store permanently refuses a write.
    Damaged = 500,
    /// The server or its store is overloaded, stopping or unreachable. You may repeat the request.
    Unavailable = 503,
}

/// The result of an operation.
pub type Result<T> = std::result::Result<T, Error>;

impl ErrorCode {
    /// Returns an error with this code and `message`.
    pub fn with(self, message: impl ToString) -> Error {
        Error { code: self, message: message.to_string() }
    }
}

impl From<loom_engine::Error> for Error {
    fn from(error: loom_engine::Error) -> Self {
        use loom_engine::Error as Engine;
        let code = match error {
            Engine::Invalid(_) => ErrorCode::Invalid,
            Engine::NotFound(_) => ErrorCode::NotFound,
            Engine::Conflict(_) | Engine::Erased(_) => ErrorCode::Conflict,
            Engine::Store(_) => ErrorCode::Unavailable,
            Engine::StoreRefused(_)
            | Engine::Damaged(_)
            | Engine::Checkpoint(..)
            | Engine::Archive(..)
            | Engine::Locked(_) => ErrorCode::Damaged,
        };
        code.with(error)
    }
}

impl From<loom_store::Fault> for Error {
    fn from(fault: loom_store::Fault) -> Self {
        loom_engine::Error::from(fault).into()
    }
}

impl From<loom_journal::DamagedEvent> for Error {
    fn from(damaged: loom_journal::DamagedEvent) -> Self {
        loom_engine::Error::from(damaged).into()
    }
}
