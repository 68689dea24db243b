//! Receives the messages that are sent to an execution's inbox.

use std::marker::PhantomData;

use crate::executor::{self, Operation, impl_future};
use crate::failure;

pub(crate) const INVALID_MESSAGE: &str = "invalid_message";

/// Takes the oldest unread message of `topic`. If there is none, waits until `loom send ID TOPIC` sends one.
///
/// If the message is not a valid `T`, the call still consumes it, and fails with `invalid_message`. To have
/// the host refuse such messages, declare a [`Topic`](crate::Topic).
pub fn receive<T>(topic: &str) -> Receive<T> {
    Receive { topic: topic.into(), operation: Operation::default(), message: PhantomData }
}

/// A future that waits for one message.
///
/// It consumes a message only while the flow is awaiting it. Dropping it, or keeping it in a variable while
/// the flow awaits something else, loses no message.
#[must_use = "a message is received only when awaited"]
pub struct Receive<T> {
    pub(crate) topic: String,
    operation: Operation,
    message: PhantomData<fn() -> T>,
}

impl_future!(
    Receive<T> -> T,
    |receive| executor::open_receive(&receive.topic),
    |receive, json| failure::parse(json, INVALID_MESSAGE, format_args!("a message on `{}`", receive.topic)),
);
