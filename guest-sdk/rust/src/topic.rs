//! Declared topics, whose messages have a type.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::FusedFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::inbox::INVALID_MESSAGE;
use crate::{Receive, Result, emit, receive};

/// A reason can quote the message, which may be as large as an event can be.
const MAX_REASON_BYTES: usize = 1000;

/// A topic whose messages are `T`s.
///
/// List it in `#[loom::flow(topics = […])]`. The host then refuses to send a message that does not match the
/// schema of `T`.
pub struct Topic<T> {
    name: &'static str,
    message: PhantomData<fn() -> T>,
}

impl<T> Topic<T> {
    /// Names a topic: `const NOTES: Topic<String> = Topic::new("notes");`.
    pub const fn new(name: &'static str) -> Self {
        Self { name, message: PhantomData }
    }

    /// Returns the topic's name.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Like [`receive`], but skips each message that is not a valid `T`, and records the domain event
    /// `message.refused` for it. A type can reject a message that its schema allows.
    pub fn receive(&self) -> NextMessage<T> {
        NextMessage(receive(self.name))
    }
}

/// The future that [`Topic::receive`] returns. Like a [`Receive`], it consumes a message only while awaited.
#[must_use = "a message is received only when awaited"]
pub struct NextMessage<T>(Receive<T>);

#[derive(Serialize)]
struct Refusal<'a> {
    topic: &'a str,
    reason: &'a str,
}

impl<T: DeserializeOwned> Future for NextMessage<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        loop {
            let reason = match ready!(self.0.poll_unpin(cx)) {
                Err(failure) if failure.code == INVALID_MESSAGE => failure.message,
                result => return Poll::Ready(result),
            };
            let topic = &self.0.topic;
            emit(
                "message.refused",
                &Refusal { topic, reason: &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)] },
            );
            self.0 = receive(topic);
        }
    }
}

impl<T: DeserializeOwned> FusedFuture for NextMessage<T> {
    fn is_terminated(&self) -> bool {
        self.0.is_terminated()
    }
}
