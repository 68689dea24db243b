//! A flow's calls that never wait.
//!
//! They return no `Result`. One with a wrong argument does nothing, and the flow's next operation fails.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::syscalls;
use crate::{Failure, Result, json, unheard};

/// Records `choice` and returns it. A replay returns the recorded choice, even if new code chooses otherwise.
///
/// # Panics
///
/// If the recorded choice is no longer a `T`.
pub fn decide<T: Serialize + DeserializeOwned>(id: &str, choice: T) -> T {
    record(id, choice, Ok(None))
}

/// Like [`decide`], and also records `details` for whoever reads the log.
pub fn decide_with<T: Serialize + DeserializeOwned>(
    id: &str,
    choice: T,
    details: &(impl Serialize + ?Sized),
) -> T {
    record(id, choice, json::try_encode(details).map(Some))
}

fn record<T: Serialize + DeserializeOwned>(id: &str, choice: T, details: Result<Option<String>>) -> T {
    let recorded = unheard::postpone(|| {
        let choice = json::try_encode(&choice)?;
        Ok(syscalls::decide(id, &choice, details?.as_deref()))
    });
    let Some(recorded) = recorded else { return choice };
    json::decode(&recorded)
        .unwrap_or_else(|error| panic!("the recorded decision `{id}` no longer fits its type: {error}"))
}

/// Appends a domain event to the log. In a tool, use [`tool::emit`](crate::tool::emit).
pub fn emit(event_type: &str, payload: &(impl Serialize + ?Sized)) {
    unheard::postpone(|| {
        syscalls::try_emit(event_type, &json::try_encode(payload)?)
            .map_err(|refusal| Failure::invalid(refusal.message))
    });
}

/// Guards a code change: false while replaying history that was recorded without it.
pub fn patched(id: &str) -> bool {
    syscalls::patched(id)
}

/// Refuses a name on which a tool's `emit` would trap.
pub(crate) fn checked_event_type(name: &str) -> Result<&str> {
    if name.is_empty() || name.starts_with("__loom") || name.contains(char::is_control) {
        let message =
            format!("the event type {name:?} is empty, holds a control character or starts with `__loom`");
        return Err(Failure::invalid(message));
    }
    Ok(name)
}

/// This execution's id. A fork sees its parent's until the fork point.
pub fn execution_id() -> String {
    syscalls::execution_id()
}
