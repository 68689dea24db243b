//! Messages sent to a running flow.

use std::marker::PhantomData;

use crate::executor::{self, Wait, operation};
use crate::failure;

/// Takes the oldest unread message of `topic`, waiting for `loom send ID TOPIC` if there is none.
///
/// A message that is not a `T` is consumed, and fails with `invalid_message`.
pub fn receive<T>(topic: &str) -> Receive<T> {
    Receive { topic: topic.into(), wait: Wait::default(), message: PhantomData }
}

/// A wait for one message. It consumes nothing once dropped, or while the flow awaits something else.
#[must_use = "a message is received only when awaited"]
pub struct Receive<T> {
    topic: String,
    wait: Wait,
    message: PhantomData<fn() -> T>,
}

operation!(
    Receive<T> -> T,
    |receive| executor::open_receive(&receive.topic),
    |receive, json| failure::parse(json, "invalid_message", format_args!("a message on `{}`", receive.topic)),
);
