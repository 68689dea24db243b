//! A flow's calls that never wait and never fail.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::syscalls;
use crate::json;

/// Records `choice` and returns it. A replay returns the recorded choice, even if new code chooses otherwise.
///
/// # Panics
///
/// If the recorded choice is no longer a `T`.
pub fn decide<T: Serialize + DeserializeOwned>(id: &str, choice: T) -> T {
    record(id, &choice, None)
}

/// Like [`decide`], and also records `details` for whoever reads the log.
pub fn decide_with<T: Serialize + DeserializeOwned>(
    id: &str,
    choice: T,
    details: &(impl Serialize + ?Sized),
) -> T {
    record(id, &choice, Some(&json::encode(details)))
}

fn record<T: Serialize + DeserializeOwned>(id: &str, choice: &T, details: Option<&str>) -> T {
    json::decode(&syscalls::decide(id, &json::encode(choice), details))
        .unwrap_or_else(|error| panic!("the recorded decision `{id}` no longer fits its type: {error}"))
}

/// Appends a domain event to the log. In a tool, use [`tool::emit`](crate::tool::emit).
pub fn emit(event_type: &str, payload: &(impl Serialize + ?Sized)) {
    syscalls::emit(event_type, &json::encode(payload));
}

/// Guards a code change: false while replaying history that was recorded without it.
pub fn patched(id: &str) -> bool {
    syscalls::patched(id)
}

/// This execution's id. A fork sees its parent's until the fork point.
pub fn execution_id() -> String {
    syscalls::execution_id()
}
