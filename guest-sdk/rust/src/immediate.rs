//! The flow calls that return without waiting.
//!
//! They return no `Result`. A call with an invalid argument does nothing, and the next operation fails.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::syscalls;
use crate::{Failure, Result, deferred, json};

/// Records `choice` in the log and returns it.
///
/// A replay returns the recorded choice, even if newer code passes a different one.
///
/// # Panics
///
/// Panics if the recorded choice is not a valid `T`.
pub fn decide<T: Serialize + DeserializeOwned>(id: &str, choice: T) -> T {
    record(id, choice, Ok(None))
}

/// Like [`decide`], but also records `details` for people who read the log.
pub fn decide_with<T: Serialize + DeserializeOwned>(
    id: &str,
    choice: T,
    details: &(impl Serialize + ?Sized),
) -> T {
    record(id, choice, json::try_encode(details).map(Some))
}

fn record<T: Serialize + DeserializeOwned>(id: &str, choice: T, details: Result<Option<String>>) -> T {
    let recorded = deferred::catch(|| {
        let choice = json::try_encode(&choice)?;
        Ok(syscalls::decide(id, &choice, details?.as_deref()))
    });
    let Some(recorded) = recorded else { return choice };
    json::decode(&recorded)
        .unwrap_or_else(|error| panic!("the recorded decision `{id}` does not match its type: {error}"))
}

/// Appends a domain event to the log. In a tool, use [`tool::emit`](crate::tool::emit).
///
/// If an argument is invalid, this does nothing, and the flow's next operation fails with `loom.invalid`.
pub fn emit(event_type: &str, payload: &(impl Serialize + ?Sized)) {
    deferred::catch(|| {
        syscalls::try_emit(event_type, &json::try_encode(payload)?)
            .map_err(|failure| Failure::invalid(failure.message))
    });
}

/// Sets the attributes by which `loom ls --attribute` finds this execution. Other attributes keep their
/// values.
///
/// `attributes` must serialize to a JSON object of strings, numbers and booleans. A `null` removes an
/// attribute.
pub fn set_attributes(attributes: &(impl Serialize + ?Sized)) {
    emit("loom.attributes", attributes);
}

/// Guards a code change, so that executions that started before the change still replay.
///
/// Returns false while the flow replays history that was recorded without this call, and true otherwise.
pub fn patched(id: &str) -> bool {
    syscalls::patched(id)
}

/// Returns the id of this execution.
///
/// A fork gets the id of the execution that it was forked from until it passes the fork point.
pub fn execution_id() -> String {
    syscalls::execution_id()
}
