//! Turns a provider's errors into failures. `docs/models.md` lists their codes.

use loom::{Failure, FailureKind};
use serde_json::Value;

const MAX_QUOTED_CHARS: usize = 500;

/// Extracts the message from the JSON error of any provider. If there is none, returns the start of `text`.
pub fn error_message(text: &str) -> String {
    let parsed: Value = serde_json::from_str(text).unwrap_or_default();
    // The error may be the first item of an array.
    let error = &parsed.get(0).unwrap_or(&parsed)["error"];
    let message = error["message"].as_str().or(error.as_str()).unwrap_or(text);
    message.trim().chars().take(MAX_QUOTED_CHARS).collect()
}

/// Adapts the generic failure `http.<status>` to a model call.
pub fn from_status(status: u16, mut failure: Failure) -> Failure {
    if let Some(data) = &failure.data {
        failure.message = format!("the provider answered {status}: {}", error_message(data.get()));
    }
    // Repeating a model call costs only money, so a server error never leaves the step in doubt. Providers
    // answer 409 when a lock is busy.
    if failure.kind == FailureKind::Unknown || status == 409 {
        failure.kind = FailureKind::Transient;
    }
    failure
}

/// The provider reported an error in the middle of its stream.
pub fn stream_error(cause: &str) -> Failure {
    Failure::transient("model.error", format!("the provider broke off: {cause}"))
}

/// The stream ended before the provider gave a stop reason.
pub fn truncated() -> Failure {
    Failure::transient("model.truncated", "the answer broke off before its end")
}

/// The response is not in the provider's format.
pub fn malformed(cause: impl std::fmt::Display) -> Failure {
    Failure::permanent(
        "model.malformed",
        format!("the answer is not this provider's stream ({cause}); check `provider` and `url`"),
    )
}
