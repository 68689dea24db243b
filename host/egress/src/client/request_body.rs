//! A request's body, shared between the client and hyper.
//!
//! hyper's client drops a request that it could not send, and does not say how far the request got. So it is given
//! only a handle on the body. The body survives a failed dial, and shows whether hyper has started the request:
//! hyper cannot write a request's head without first asking the body for its length, or whether it is empty.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{Method, request::Parts};
use hyper::body::{Frame, SizeHint};
use parking_lot::{Mutex, MutexGuard};

use crate::{
    body::{Body, content_length},
    error::Error,
};

/// The client's side of a request's body.
pub(super) struct SharedBody(Arc<Mutex<State>>);

/// hyper's side of a request's body.
pub(super) struct BodyHandle(Arc<Mutex<State>>);

struct State {
    body: Body,
    /// How much of the `Content-Length` has yet to be sent. The body ends there, because a tool that has written
    /// all that it announced may wait for the response before it finishes the body.
    remaining: Option<u64>,
    /// True for a GET or HEAD that announces no body. A tool need never finish the body of such a request.
    is_omitted: bool,
    is_started: bool,
    error: Option<Error>,
}

impl SharedBody {
    pub(super) fn new(head: &Parts, body: Body) -> Self {
        let length = content_length(&head.headers);
        Self(Arc::new(Mutex::new(State {
            body,
            remaining: length,
            is_omitted: matches!(head.method, Method::GET | Method::HEAD) && length.unwrap_or(0) == 0,
            is_started: false,
            error: None,
        })))
    }

    pub(super) fn handle(&self) -> BodyHandle {
        BodyHandle(self.0.clone())
    }

    /// False if hyper has not written any part of the request.
    pub(super) fn is_started(&self) -> bool {
        self.0.lock().is_started
    }

    /// True if hyper may still take more of the body.
    pub(super) fn is_uploading(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// The error with which the body broke off, if it did.
    pub(super) fn error(&self) -> Option<Error> {
        self.0.lock().error.clone()
    }
}

impl BodyHandle {
    fn start(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.lock();
        state.is_started = true;
        state
    }
}

impl hyper::body::Body for BodyHandle {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let state = &mut *self.start();
        if state.remaining == Some(0) {
            return Poll::Ready(None);
        }
        let next = ready!(Pin::new(&mut state.body).poll_frame(context));
        match &next {
            Some(Ok(frame)) => {
                let length = frame.data_ref().map_or(0, Bytes::len) as u64;
                state.remaining = state.remaining.map(|remaining| remaining.saturating_sub(length));
            }
            Some(Err(error)) => state.error = Some(error.clone()),
            None => {}
        }
        Poll::Ready(next)
    }

    fn is_end_stream(&self) -> bool {
        let state = self.start();
        state.is_omitted || state.remaining == Some(0)
    }

    /// The length is left unknown, so hyper goes by the request's own `Content-Length`.
    fn size_hint(&self) -> SizeHint {
        drop(self.start());
        SizeHint::default()
    }
}
