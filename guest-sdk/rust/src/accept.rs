//! Takes a request from the host, and replies to it. Flows with handlers and entities both use this.

use std::task::{Context, Poll};

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::bindings::concurrent::Handle;
use crate::bindings::requests;
use crate::executor::Operation;
use crate::{Failure, Result, deferred, json};

/// A wait for the oldest request. The first poll opens it, and dropping it takes no request.
#[derive(Default)]
pub(crate) struct Accept {
    operation: Operation,
    handle: Handle,
}

/// A request that has been taken, and needs a reply.
#[derive(Deserialize)]
pub(crate) struct Accepted {
    #[serde(skip)]
    handle: Handle,
    pub(crate) name: String,
    pub(crate) payload: Box<RawValue>,
}

impl Accept {
    /// Fails only if the execution is cancelled.
    pub(crate) fn poll(&mut self, cx: &Context) -> Poll<Result<Accepted>> {
        let open = || {
            self.handle = requests::accept();
            self.handle
        };
        // This is not the flow's own operation. It must neither report the flow's deferred failure, nor count
        // as the flow having seen the cancellation.
        let outcome = deferred::Scope::that_reports_nothing().enter(|| self.operation.poll(cx, open));
        outcome.map_ok(|json| Accepted {
            handle: self.handle,
            ..json::decode(&json).expect("the host sends a valid request")
        })
    }

    /// Returns true if the next poll is ready.
    pub(crate) fn is_completed(&self) -> bool {
        self.operation.is_completed()
    }
}

impl Accepted {
    /// Replies with `output`, and with an entity's new `state`. Returns true if the caller gets a success.
    ///
    /// The caller gets a failure from the host if a value is too large.
    pub(crate) fn reply(&self, output: Result<String>, state: Option<&str>) -> bool {
        let outcome = output.map_err(Failure::into_host);
        let is_recorded = requests::reply(self.handle, &outcome, state).is_ok();
        is_recorded && outcome.is_ok()
    }
}
